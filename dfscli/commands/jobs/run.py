"""`dfs run` and `dfs stream`. Each imports its code late, so that it loads none of the other's."""

from pathlib import Path

import click


@click.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@click.argument("script", type=click.Path(path_type=Path, readable=False), metavar="JOB.py")
@click.argument("arguments", nargs=-1, type=click.Path(readable=False), metavar="[INPUT]...")
def run(script: Path, arguments: tuple[str, ...]) -> None:
    """Run a job on the cluster.

    An INPUT is a file, a folder or a glob: in the DFS with dfs://, local with file://, or else
    whichever of the two exists. Options come after JOB.py, and `dfs run JOB.py --help` lists them
    all, the job's own too. The usual ones:

    \b
      -o DIR          publish the results in this new folder, not on stdout
      --maps N        map tasks (default: by the input's size)
      --reducers N    reduce tasks (default: 1)
      --total-order   make the parts sorted from first to last
      --skip-header   leave out the first line of each input file
      --trace         show a small input at each stage
      --check         see whether the answer depends on how the job is run
      -r inline       run in this process, with no cluster
      -r local        the same, but with a process for each task
      --report FILE   save the counters and attempts as JSON
    """
    from mrclient.jobs.launch import run_job
    from mrclient.jobs.script import with_job_of

    if str(script).startswith("-") and not script.exists():
        raise click.UsageError(f"Options come after the job, as in `dfs run JOB.py {script} ...`.")
    with_job_of(script, arguments, lambda job: run_job(job, default_runner="dfs"))


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def stream(arguments: tuple[str, ...]) -> None:
    """Run a Hadoop Streaming job, in any language."""
    from mrclient.jobs import upward
    from mrclient.streaming.options import parse, quiet_if_asked
    from mrclient.submit.runner import run_program

    program, options = parse(arguments, bare_paths_in_dfs=False)
    with quiet_if_asked(options):
        run_program(program, options, upward.run_on_spark, upward.rehearse)
