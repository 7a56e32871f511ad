"""Running a Hadoop Streaming job."""

import click

from mrclient.jobs import upward
from mrclient.streaming.options import parse
from mrclient.submit.runner import run_program


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def stream(arguments: tuple[str, ...]) -> None:
    """Run a Hadoop Streaming job, in any language."""
    program, options = parse(arguments, bare_paths_in_dfs=False)
    run_program(program, options, upward.run_on_spark, upward.rehearse)
