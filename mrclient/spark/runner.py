"""`-r spark`: a job on Spark, from its submitter's side."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.messages.jobs import JobProgress, JobReport, JobState
from dfswire.messages.tasks import Counters, InputFile, MapOutput, Step, Task, TaskFailure
from mrclient.engine.counters import add_counters
from mrclient.engine.failures import describe_failure
from mrclient.engine.input.splits import SizedFiles, Split
from mrclient.engine.program import BaseProgram, Program, pack
from mrclient.engine.schedule import (
    own_number,
    own_progress,
    part_as_input,
    schedule_of,
    splits_of,
    with_split_ends,
)
from mrclient.engine.settings import note_no_effect
from mrclient.spark import blocks, session
from mrclient.spark.blocks import RDD, Block, Files
from mrclient.spark.hadoop import Hadoop, HadoopCommitter
from mrclient.spark.task import Done, failure_in, output_path, work
from mrclient.submit.cluster import Staging
from mrclient.submit.committer import ClientCommitter, Finished, committer_for, scratch_folder
from mrclient.submit.inputs import (
    STDIN,
    Dfs,
    InlineInputs,
    Input,
    Opener,
    is_hadoop_url,
    local_size,
    open_input,
    resolve_inputs,
    staged_chunk_sizes,
)
from mrclient.submit.progress import Observer, Show

JOB_NAME = "spark"
_LEFT_TO_SPARK = ("mapreduce.task.timeout", ".memory.mb", ".speculative")
MAX_RUNS = 3
"""A job starts again if Spark lost some of its data, and could not compute the same again."""

_AnyCommitter = ClientCommitter | HadoopCommitter


@contextmanager
def run_on_spark(
    program: Program,
    arguments: Sequence[str],
    output: str | None,
    observer: Observer,
    dfs: Dfs,
    master: str | None,
) -> Iterator[Finished]:
    master = master or session.DEFAULT_MASTER
    _note_idle_settings(program)
    started = time.time()
    job = SparkJob(program, observer.progressed)

    def report(state: JobState, error: str = "") -> JobReport:
        counters = tuple(job.counters)
        return JobReport(JOB_NAME, program.name, state, started, time.time(), counters, error=error)

    with scratch_folder() as scratch, ExitStack() as cleanup:
        folder = str(scratch / "output") if output is None else output
        ours = None if is_hadoop_url(folder) else committer_for(folder, dfs, local_by_default=True)
        inputs = _Inputs(arguments or [STDIN], master, dfs, scratch, cleanup)
        session.require_spark()
        try:
            with _running(job, program, master, dfs) as spark:
                read = partial(inputs.read, Hadoop(spark))
                committer = ours or HadoopCommitter(spark, folder)
                _run(job, spark, read, inputs.require_unchanged, committer)
        except JobError as error:
            observer.ended(report("failed", str(error)))
            raise
        succeeded = report("succeeded")
        observer.ended(succeeded)
        yield Finished(succeeded, output, ours.parts() if ours else [])


def run_planned_on_spark(
    program: BaseProgram,
    inputs: SizedFiles,
    opener: Opener,
    committer: ClientCommitter,
    show: Show,
    dfs: Dfs,
    master: str,
) -> list[Counters]:
    """`run_inline` on Spark, for files that have been found already. `opener` fails on a change."""
    _note_idle_settings(program)
    session.require_spark()
    job = SparkJob(program, show)

    def require_unchanged() -> None:
        for file, _ in inputs:
            opener(file).close()

    with ExitStack() as cleanup:
        paths = {file.path: file.path for file, _ in inputs}
        if remote := [path for path in paths if path.startswith("dfs://")]:
            staging = Staging(dfs.fs)
            cleanup.callback(staging.release)
            pins = staging.pin([path.removeprefix("dfs://") for path in remote])
            paths |= {path: f"dfs://{pin.path}" for path, pin in zip(remote, pins, strict=True)}
        pinned = [(replace(file, path=paths[file.path]), sizes) for file, sizes in inputs]
        with _running(job, program, master, dfs) as spark:
            _run(job, spark, lambda: Files(pinned, spark.emptyRDD()), require_unchanged, committer)
    return job.counters


def _note_idle_settings(program: BaseProgram) -> None:
    for name in (name for settings in program.settings for name in settings):
        if name.endswith(_LEFT_TO_SPARK):
            note_no_effect(f"with -r spark, the setting {name}")


class SparkJob:
    """A job's steps on Spark. They have a cluster's splits and tasks, and so the same output."""

    def __init__(self, program: BaseProgram, show: Show) -> None:
        self.counters: list[Counters] = [{} for _ in program.steps]
        self.schedule = schedule_of(program.steps)
        self._bundle = pack(program)
        self._show: Show = lambda progress: show(own_progress(progress, self.schedule))
        self._number = 0
        self._inputs: RDD = None

    def run(self, spark: Any, inputs: Files) -> Files:
        """The parts of the output, which last as long as the SparkContext `spark` does."""
        self._spark = spark
        self.counters = [{} for _ in self.counters]
        self._shipped_bundle = spark.broadcast(self._bundle)
        outputs: list[Files] = []
        for number, step in enumerate(self.schedule):
            self._number, self._helper_output = number, b""
            if number and self.schedule[number - 1].is_helper:
                self._helper_output = b"".join(b.data for b in sorted(outputs[-1].blocks.collect()))
            source = inputs if step.reads_step is None else outputs[step.reads_step]
            outputs.append(self._run_step(source))
        return outputs[-1]

    @property
    def own_step(self) -> int:
        """The step that is running, as the user counts them."""
        return own_number(self.schedule, self._number)

    def describe(self, failure: TaskFailure, open_input: Opener) -> str:
        record = failure.record
        if record is None or not blocks.is_held(record.file):
            return describe_failure(failure, open_input)
        lines = blocks.count_lines_before(
            self._inputs, record.file.path, record.counted_from_offset
        )
        record = replace(record, lines_skipped=lines)
        return describe_failure(replace(failure, record=record), open_input)

    def _run_step(self, inputs: Files) -> Files:
        number, step = self._number, self.schedule[self._number]
        splits = _splits(step, inputs)
        progress = JobProgress("running", number, len(self.schedule), len(splits), step.reducers)
        self._show(progress)
        self._inputs = inputs.blocks
        tasks = [
            Task(JOB_NAME, number, "map", index, step.reducers, split=split, maps=len(splits))
            for index, split in enumerate(splits)
        ]
        readers = blocks.readers_of(splits, has_delimiter=bool(step.input_format.delimiter))
        addressed = inputs.blocks.flatMap(readers)
        finished, addressed = self._run_tasks(tasks, addressed)
        self._show(replace(progress, map_fraction=1))
        if step.reducers:
            tasks = [self._reduce_task(index, finished) for index in range(step.reducers)]
            finished, addressed = self._run_tasks(tasks, addressed)
            self._show(replace(progress, map_fraction=1, reduce_fraction=1))
        parts = [self._part(task, size) for task, (_, size) in zip(tasks, finished, strict=True)]
        return Files([(part, staged_chunk_sizes(part.size)) for part in parts], addressed.values())

    def _reduce_task(self, index: int, maps: Sequence[Done]) -> Task:
        sources = tuple(
            MapOutput(output_path(self._number, "map", at), JOB_NAME, result.partitions[index])
            for at, (result, _) in enumerate(maps)
        )
        reducers = self.schedule[self._number].reducers
        return Task(JOB_NAME, self._number, "reduce", index, reducers, (), sources, len(maps))

    def _part(self, task: Task, size: int) -> InputFile:
        path = output_path(task.step, task.kind, task.index)
        return part_as_input(self.schedule, task.step, f"part-{task.index:05}", path, size)

    def _run_tasks(self, tasks: Sequence[Task], addressed: RDD) -> tuple[list[Done], RDD]:
        """Run each task on the blocks that are addressed to it. Gives the blocks that they wrote.

        Counters travel with the output and not in accumulators, so they count once for each task
        however often Spark runs it.
        """
        bundle, helper_output = self._shipped_bundle, self._helper_output
        orders = self._spark.parallelize(list(enumerate(tasks)), 1)
        produced = blocks.deliver(orders.union(addressed), len(tasks)).mapPartitions(
            lambda delivered: work(bundle.value, helper_output, delivered)
        )
        finished, kept = blocks.keep(produced, lambda _, x: [] if isinstance(x, Block) else [x])
        counted = (result.counters for result, _ in finished)
        self.counters[self.own_step] = add_counters(self.counters[self.own_step], *counted)
        return finished, kept


def _splits(step: Step, inputs: Files) -> list[Split]:
    """As on a cluster, but for input that Spark holds in blocks of lines."""
    files, sized = [file for file, _ in inputs.sized], inputs.sized
    if step.input_format.delimiter:  # Each reader of a held file is sent all of it, so have one.
        sized = [(file, [file.size] if blocks.is_held(file) else sizes) for file, sizes in sized]
    if step.input_format.lines_per_map:
        with scratch_folder() as scratch:
            copies = {
                file: scratch / str(n) for n, file in enumerate(filter(blocks.is_held, files))
            }
            blocks.download(inputs.blocks, list(copies), list(copies.values()))
            dfs = Dfs()

            def open_here(file: InputFile) -> BinaryIO:
                return copies[file].open("rb") if file in copies else open_input(file, dfs)

            step = with_split_ends(step, files, open_here)
    return splits_of(step, sized)


class _Inputs:
    """A job's input: URLs that Hadoop must look up, and files that tasks open themselves."""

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
            staging = Staging(dfs.fs)
            cleanup.callback(staging.release)
            for source, pin in zip(remote, staging.pin([path for path, _ in remote]), strict=True):
                sizes = [chunk.size for chunk in dfs.fs.chunks(pin.path)]
                self._files[source] = replace(pin, path=f"dfs://{pin.path}"), sizes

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


def _run(
    job: SparkJob,
    spark: Any,
    read: Callable[[], Files],
    require_unchanged: Callable[[], None],
    output: _AnyCommitter,
) -> None:
    for _ in range(MAX_RUNS):
        try:
            parts = job.run(spark, read())
            require_unchanged()
            return _save(parts, job.schedule[-1], output)
        except session.spark_errors() as error:
            if f"{blocks.CameOutDifferently.__name__}: " not in str(error):
                raise
    raise JobError(
        f"in each of {MAX_RUNS} runs Spark lost some of the job's data, which came out differently "
        "when it was computed again; if the job uses chance, seed it"
    )


def _save(parts: Files, step: Step, output: _AnyCommitter) -> None:
    if isinstance(output, HadoopCommitter):
        output.publish(parts, step)
        return
    with output.local_draft() as draft:
        draft.mkdir()
        blocks.download_parts(parts, step, draft)


@contextmanager
def _running(job: SparkJob, program: BaseProgram, master: str, dfs: Dfs) -> Iterator[Any]:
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
