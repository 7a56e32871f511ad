"""How a job's options ask for it to be run."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from dfswire.errors import BadRequest
from mrclient.engine.program import Program
from mrclient.engine.total_order import in_total_order
from mrclient.submit.inputs import Dfs
from mrclient.submit.runner import Finished, Observer, run_in_process, run_on_cluster

Run = Callable[
    [Program, Sequence[str], str | None, Observer, Dfs], AbstractContextManager[Finished]
]


def arranged(program: Program, options: Namespace) -> Program:
    return program.with_steps(in_total_order(program.steps)) if options.total_order else program


def runner_of(options: Namespace, default_runner: str) -> str:
    """`options.runner` is what the user typed, and mrjob's name for the cluster is `hadoop`."""
    return "dfs" if options.runner == "hadoop" else options.runner or default_runner


def choose_run(options: Namespace, default_runner: str) -> Run:
    runner = runner_of(options, default_runner)
    if runner == "spark":
        # Imported late, so that the other runners do not pay for it.
        from mrclient.spark.runner import run_on_spark
        from mrclient.spark.session import DEFAULT_MASTER

        return partial(run_on_spark, options.master or DEFAULT_MASTER)
    if options.master:
        raise BadRequest("--master is for Spark; add -r spark")
    if runner == "dfs":
        return run_on_cluster
    return partial(run_in_process, has_task_processes=runner == "local")
