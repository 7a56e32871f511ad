"""The entry point, and the table of commands."""

import pkgutil
import sys

import click
from click.shell_completion import add_completion_class

from dfscli.bash import Bash
from dfscli.printing import tolerate_any_locale
from dfswire.text import printable
from mrclient.terminal import run_command

# Section, then module, then the commands in it.
SECTIONS = {
    "Clusters": {
        "cluster": ["demo", "cluster"],
        "web": ["web"],
        "admin": ["admin"],
        "machines": ["serve"],
    },
    "Files": {
        "copying": ["put", "get", "getmerge", "append", "cp"],
        "content": ["cat", "head", "tail", "checksum"],
        "listing": ["ls", "stat", "test", "du", "df"],
        "changing": ["mkdir", "touch", "mv", "setrep", "rm", "restore", "trash"],
        "fsck": ["fsck"],
    },
    "Jobs": {"jobs": ["run", "job"], "stream": ["stream"], "sample": ["sample"]},
    "Asking why": {"explain": ["explain", "events"]},
    "Breaking it": {"drill": ["drill"], "experiment": ["experiment"], "sim": ["sim"]},
    "Your shell": {"shell": ["env", "token", "completion"]},
}
_MODULE_OF = {
    command: module
    for modules in SECTIONS.values()
    for module, commands in modules.items()
    for command in commands
}


class _LazyGroup(click.Group):
    """Imports only the command that is run, which keeps quick commands quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        command: click.Command = pkgutil.resolve_name(
            f"dfscli.commands.{_MODULE_OF[cmd_name]}:{cmd_name}"
        )
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise BrokenPipeError from None  # With its errno, click would call it a failure.

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, modules in SECTIONS.items():
            names = [name for commands in modules.values() for name in commands]
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(section):
                formatter.write_dl([(f"{c.name:<10}", c.get_short_help_str(66)) for c in commands])


@click.group(cls=_LazyGroup)
@click.version_option(package_name="minidfs", prog_name="minidfs")
def dfs() -> None:
    """minidfs: a small HDFS and MapReduce. Try `dfs demo`.

    The cluster lives in the folder that DFS_HOME names. Relative paths start at /user/$USER.
    """


@dfs.result_callback()
@click.pass_context
def _exit_status(context: click.Context, result: object) -> int:
    """See `arguments.going_on_after_errors`."""
    return 1 if context.meta.get("failed") else 0


def main() -> None:
    add_completion_class(Bash)
    tolerate_any_locale()
    run_command("dfs", _dispatch)


def _dispatch() -> None:
    try:
        status = dfs.main(prog_name="dfs", standalone_mode=False)
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.message = printable(error.message)  # type: ignore[misc]
        error.show()
        status = error.exit_code
    if status:
        sys.exit(status)
