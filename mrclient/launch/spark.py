"""One job on Spark, from its submitter's side: where its input comes from and its output goes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dfswire.errors import JobError
from dfswire.messages.jobs import JobReport, JobState
from dfswire.messages.tasks import InputFile, TaskFailure
from dfswire.paths import SUCCESS_FILE
from mrclient.engine.input.splits import SizedFiles
from mrclient.engine.program import Program
from mrclient.launch.data.inputs import STDIN, Dfs, is_hadoop_url, local_size, resolve_inputs
from mrclient.launch.data.outputs import LocalOutput, draft_of
from mrclient.launch.inline import InlineInputs, open_input
from mrclient.launch.numbering import own_progress
from mrclient.launch.runs import Finished, Observer
from mrclient.spark import session
from mrclient.spark.blocks import download
from mrclient.spark.hadoop import Hadoop
from mrclient.spark.job import JOB_NAME, Files, SparkJob
from mrclient.spark.task import failure_in


@contextmanager
def run_on_spark(
    master: str,
    program: Program,
    arguments: Sequence[str],
    output: str | None,
    observer: Observer,
    dfs: Dfs,
) -> Iterator[Finished]:
    started = time.time()
    job: SparkJob = SparkJob(
        program, lambda at: observer.progressed(own_progress(at, job.schedule))
    )
    url = output if output and is_hadoop_url(output) else None

    def report(state: JobState, error: str = "") -> JobReport:
        counters = tuple(job.counters)
        return JobReport(JOB_NAME, program.name, state, started, time.time(), counters, error=error)

    with TemporaryDirectory(prefix="minidfs-") as scratch:
        local = LocalOutput(None if url else output, dfs, Path(scratch))
        sources = [_source(text, master, dfs, Path(scratch)) for text in arguments or [STDIN]]
        session.require_spark()
        try:
            with _running(job, program, master, dfs) as spark:
                _run(job, spark, sources, url or local.folder)
        except JobError as error:
            observer.ended(report("failed", str(error)))
            raise
        local.publish()
        succeeded = report("succeeded")
        observer.ended(succeeded)
        yield Finished(succeeded, output, local.parts())


def _source(argument: str, master: str, dfs: Dfs, scratch: Path) -> str | SizedFiles:
    """A URL for Hadoop to look up, or files that tasks can open for themselves."""
    if is_hadoop_url(argument):
        return argument
    inputs = resolve_inputs([argument], dfs)
    has_pipe = any(is_local and local_size(path) is None for path, is_local in inputs)
    if has_pipe and not session.is_local(master):
        raise JobError(f"the executors of {master} cannot read stdin or a pipe; name a file")
    return InlineInputs(inputs, dfs, scratch).files


def _run(job: SparkJob, spark: Any, sources: list[str | SizedFiles], output: str | Path) -> None:
    hadoop = Hadoop(spark)
    if isinstance(output, str):
        hadoop.require_absent(output)
    parts = job.run(spark, _read(hadoop, sources))
    if isinstance(output, str):
        hadoop.publish(parts, output)
        return
    with draft_of(output) as draft:
        draft.mkdir()
        files = [file for file, _ in parts.sized]
        download(parts.blocks, files, [draft / f"part-{index:05}" for index in range(len(files))])
        (draft / SUCCESS_FILE).touch()


def _read(hadoop: Hadoop, sources: list[str | SizedFiles]) -> Files:
    """All the input, in the order given."""
    listed = {url: hadoop.list_input(url) for url in sources if isinstance(url, str)}
    held = hadoop.read([file for files in listed.values() for file in files])
    as_held = {file.path: (file, sizes) for file, sizes in held.sized}
    sized: list[tuple[InputFile, Sequence[int]]] = []
    for source in sources:
        sized += [as_held[f.path] for f in listed[source]] if isinstance(source, str) else source
    return Files(sized, held.blocks)


@contextmanager
def _running(job: SparkJob, program: Program, master: str, dfs: Dfs) -> Iterator[Any]:
    """A SparkContext, whose every fault becomes a `JobError` without Java's trace."""
    limits = [limit for step in program.steps for limit in (step.map_limits, step.reduce_limits)]
    attempts = max(limit.attempts for limit in limits)
    try:
        with session.spark_context(master, program.name, attempts) as spark:
            try:
                yield spark
            except session.spark_errors() as error:
                if failed := failure_in(str(error)):
                    raise JobError(_story(job, *failed, dfs)) from None
                raise
    except session.spark_errors() as error:
        raise JobError(f"Spark failed: {session.reason_in(str(error))}") from None


def _story(job: SparkJob, task: str, failure: TaskFailure, dfs: Dfs) -> str:
    step = f" of step {job.own_step + 1}" if len(job.counters) > 1 else ""
    story = job.describe(failure, lambda file: open_input(file, dfs))
    return f"{task}{step} failed on Spark\n{story}"
