"""Running a Hadoop Streaming job."""

import click

from mrclient.streaming.options import parse
from mrclient.submit.command import run_program


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def stream(arguments: tuple[str, ...]) -> None:
    """Run a Hadoop Streaming job, in any language."""
    run_program(*parse(arguments, bare_paths_in_dfs=False), default_runner="dfs")
