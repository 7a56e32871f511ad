"""One job on Spark, from its submitter's side: where its input comes from and its output goes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DfsError, JobError
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.jobs import CreateJob, JobReport, JobState, PinFiles, ReleaseJob
from dfswire.messages.tasks import InputFile, TaskFailure
from dfswire.paths import SUCCESS_FILE
from mrclient.engine.program import Program
from mrclient.engine.schedule import own_progress
from mrclient.engine.settings import note_no_effect
from mrclient.spark import session
from mrclient.spark.blocks import CameOutDifferently, download
from mrclient.spark.hadoop import Hadoop
from mrclient.spark.job import JOB_NAME, Files, SparkJob
from mrclient.spark.task import failure_in
from mrclient.submit.committer import LocalOutput, draft_of
from mrclient.submit.inputs import (
    STDIN,
    Dfs,
    InlineInputs,
    Input,
    is_hadoop_url,
    local_size,
    open_input,
    resolve_inputs,
)
from mrclient.submit.runner import Finished, Observer

_LEFT_TO_SPARK = ("mapreduce.task.timeout", ".memory.mb", ".speculative")
MAX_RUNS = 3
"""A job starts again if Spark lost some of its data, and could not compute the same again."""


@contextmanager
def run_on_spark(
    master: str,
    program: Program,
    arguments: Sequence[str],
    output: str | None,
    observer: Observer,
    dfs: Dfs,
) -> Iterator[Finished]:
    for name in (name for settings in program.settings for name in settings):
        if name.endswith(_LEFT_TO_SPARK):
            note_no_effect(f"with -r spark, the setting {name}")
    started = time.time()
    job: SparkJob = SparkJob(
        program, lambda at: observer.progressed(own_progress(at, job.schedule))
    )
    url = output if output and is_hadoop_url(output) else None

    def report(state: JobState, error: str = "") -> JobReport:
        counters = tuple(job.counters)
        return JobReport(JOB_NAME, program.name, state, started, time.time(), counters, error=error)

    with TemporaryDirectory(prefix="minidfs-") as scratch, ExitStack() as cleanup:
        local = LocalOutput(None if url else output, dfs, Path(scratch))
        inputs = _Inputs(arguments or [STDIN], master, dfs, Path(scratch), cleanup)
        session.require_spark()
        try:
            with _running(job, program, master, dfs) as spark:
                _run(job, spark, inputs, url or local.folder)
        except JobError as error:
            observer.ended(report("failed", str(error)))
            raise
        local.publish()
        succeeded = report("succeeded")
        observer.ended(succeeded)
        yield Finished(succeeded, output, local.parts())


class _Inputs:
    """URLs that Hadoop must look up, and files that tasks can open for themselves."""

    def __init__(
        self, arguments: Sequence[str], master: str, dfs: Dfs, scratch: Path, cleanup: ExitStack
    ) -> None:
        self._sources: list[str | Input] = []
        for argument in arguments:
            self._sources += (
                [argument] if is_hadoop_url(argument) else resolve_inputs([argument], dfs)
            )
        found = [source for source in dict.fromkeys(self._sources) if isinstance(source, Input)]
        local = [source for source in found if source.is_local]
        if not session.is_local(master) and any(local_size(path) is None for path, _ in local):
            raise JobError(f"the executors of {master} cannot read stdin or a pipe; name a file")
        self._local = InlineInputs(local, dfs, scratch)
        self._files = dict(zip(local, self._local.files, strict=True))
        if remote := [source for source in found if not source.is_local]:
            pinned = cleanup.enter_context(_pinned([path for path, _ in remote], dfs))
            self._files.update(zip(remote, pinned, strict=True))

    def read(self, hadoop: Hadoop) -> Files:
        """All the input, in the order given."""
        listed = {url: hadoop.list_input(url) for url in self._sources if isinstance(url, str)}
        held = hadoop.read([file for files in listed.values() for file in files])
        as_held = {file.path: (file, sizes) for file, sizes in held.sized}
        sized: list[tuple[InputFile, Sequence[int]]] = []
        for source in self._sources:
            if isinstance(source, str):
                sized += [as_held[file.path] for file in listed[source]]
            else:
                sized.append(self._files[source])
        return Files(sized, held.blocks)

    def require_unchanged(self) -> None:
        """Local files cannot be pinned."""
        for file, _ in self._local.files:
            self._local.open(file).close()


@contextmanager
def _pinned(paths: list[str], dfs: Dfs) -> Iterator[list[tuple[InputFile, list[int]]]]:
    """Files in the DFS as they are now, in a staging folder such as a job on the cluster has."""
    fs = dfs.fs
    staging = fs.ask(CreateJob(fs.user))
    fs.leases.keep(staging)
    try:
        pages = (paths[start : start + PAGE_ITEMS] for start in range(0, len(paths), PAGE_ITEMS))
        yield [
            (replace(pin, path=f"dfs://{pin.path}"), [chunk.size for chunk in fs.chunks(pin.path)])
            for page in pages
            for pin in fs.ask(PinFiles(staging, page))
        ]
    finally:
        fs.leases.drop(staging)
        with suppress(DfsError):  # Failing that, the lease runs out, and frees the staging.
            fs.caller.ask(NAMENODE, ReleaseJob(staging), retry_s=fs.caller.home.timers.stale_s)


def _run(job: SparkJob, spark: Any, inputs: _Inputs, output: str | Path) -> None:
    hadoop = Hadoop(spark)
    if isinstance(output, str):
        hadoop.require_absent(output)
    for _ in range(MAX_RUNS):
        try:
            parts = job.run(spark, inputs.read(hadoop))
            inputs.require_unchanged()
            return _save(parts, hadoop, output)
        except session.spark_errors() as error:
            if f"{CameOutDifferently.__name__}: " not in str(error):
                raise
    raise JobError(
        f"in each of {MAX_RUNS} runs Spark lost some of the job's data, which came out differently "
        "when it was computed again; if the job uses chance, seed it"
    )


def _save(parts: Files, hadoop: Hadoop, output: str | Path) -> None:
    if isinstance(output, str):
        hadoop.publish(parts, output)
        return
    with draft_of(output) as draft:
        draft.mkdir()
        files = [file for file, _ in parts.sized]
        download(parts.blocks, files, [draft / f"part-{index:05}" for index in range(len(files))])
        (draft / SUCCESS_FILE).touch()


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
