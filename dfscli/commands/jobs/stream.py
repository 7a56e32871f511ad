"""Running a Hadoop Streaming job."""

import click

from mrclient.launch.terminal.command import run_program
from mrclient.streaming.options import parse


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def stream(arguments: tuple[str, ...]) -> None:
    """Run a Hadoop Streaming job, in any language."""
    run_program(*parse(arguments, bare_paths_in_dfs=False), default_runner="dfs")
