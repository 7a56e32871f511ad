"""Setting up the user's shell."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that makes Tab complete commands and DFS paths.

    For bash, add this to ~/.bashrc: eval "$(dfs completion bash)"
    """
    if completer := get_completion_class(shell):
        print(completer(context.find_root().command, {}, "dfs", "_DFS_COMPLETE").source())
