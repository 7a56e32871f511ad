"""Setting up the user's shell."""

import shlex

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


@click.command()
def env() -> None:
    """Print shell commands that provide hadoop, hdfs, mapred and mrjob.

    For sh, bash and zsh: eval "$(dfs env)"
    """
    from dfslab.local.hadoop_home import make_hadoop_home
    from mrclient.compat import fallback_path

    home = make_hadoop_home()
    programs, modules = shlex.quote(str(home / "bin")), shlex.quote(str(fallback_path()))
    print(f"export HADOOP_HOME={shlex.quote(str(home))}")
    print(f'case "$PATH:" in {programs}:*) ;; *) export PATH={programs}:"$PATH" ;; esac')
    print(
        f'case ":${{PYTHONPATH-}}:" in *:{modules}:*) ;; '
        f'*) export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{modules} ;; esac'
    )
