"""A job's steps on Spark. They have a cluster's splits and tasks, and so give the same bytes."""

import io
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple

from msgspec.structs import replace

from dfswire.messages.jobs import JobProgress
from dfswire.messages.tasks import Counters, InputFile, MapOutput, Task, TaskFailure
from mrclient.engine.counters import add_counters
from mrclient.engine.failures import describe_failure
from mrclient.engine.input.splits import SizedFiles
from mrclient.engine.program import BaseProgram, pack
from mrclient.engine.schedule import own_number, part_as_input, schedule_of, splits_of
from mrclient.spark.blocks import RDD, Block, count_lines_before, deliver, is_held, keep, readers_of
from mrclient.spark.task import Finished, output_path, work
from mrclient.submit.inline import staged_chunk_sizes

JOB_NAME = "spark"


class Files(NamedTuple):
    sized: SizedFiles
    blocks: RDD
    """Of those among them that Spark holds. Tasks open the others for themselves."""


class SparkJob:
    def __init__(self, program: BaseProgram, show: Callable[[JobProgress], None]) -> None:
        self.counters: list[Counters] = [{} for _ in program.steps]
        self.schedule = schedule_of(program.steps)
        self._bundle = pack(program)
        self._show = show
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

    def describe(self, failure: TaskFailure, open_input: Callable[[InputFile], BinaryIO]) -> str:
        record = failure.record
        if record is None or not is_held(record.file):
            return describe_failure(failure, open_input)
        lines = count_lines_before(self._inputs, record.file.path, record.counted_from_offset)
        record = replace(record, counted_from_offset=0, lines_before=lines + record.lines_before)
        return describe_failure(replace(failure, record=record), lambda file: io.BytesIO())

    def _run_step(self, inputs: Files) -> Files:
        number, step = self._number, self.schedule[self._number]
        splits = splits_of(step, inputs.sized)
        progress = JobProgress("running", number, len(self.schedule), len(splits), step.reducers)
        self._show(progress)
        self._inputs = inputs.blocks
        tasks = [
            Task(JOB_NAME, number, "map", index, step.reducers, split=split)
            for index, split in enumerate(splits)
        ]
        finished, addressed = self._run_tasks(tasks, inputs.blocks.flatMap(readers_of(splits)))
        self._show(replace(progress, map_fraction=1))
        if step.reducers:
            tasks = [self._reduce_task(index, finished) for index in range(step.reducers)]
            finished, addressed = self._run_tasks(tasks, addressed)
            self._show(replace(progress, map_fraction=1, reduce_fraction=1))
        parts = [self._part(task, size) for task, (_, size) in zip(tasks, finished, strict=True)]
        return Files([(part, staged_chunk_sizes(part.size)) for part in parts], addressed.values())

    def _reduce_task(self, index: int, maps: Sequence[Finished]) -> Task:
        sources = tuple(
            MapOutput(output_path(self._number, "map", at), JOB_NAME, result.partitions[index])
            for at, (result, _) in enumerate(maps)
        )
        reducers = self.schedule[self._number].reducers
        return Task(JOB_NAME, self._number, "reduce", index, reducers, map_outputs=sources)

    def _part(self, task: Task, size: int) -> InputFile:
        path = output_path(task.step, task.kind, task.index)
        return part_as_input(self.schedule, task.step, f"part-{task.index:05}", path, size)

    def _run_tasks(self, tasks: Sequence[Task], addressed: RDD) -> tuple[list[Finished], RDD]:
        """Run each task on the blocks that are addressed to it. Gives the blocks that they wrote.

        Counters travel with the output and not in accumulators, so they count once for each task
        however often Spark runs it.
        """
        bundle, helper_output = self._shipped_bundle, self._helper_output
        orders = self._spark.parallelize(list(enumerate(tasks)), 1)
        produced = deliver(orders.union(addressed), len(tasks)).mapPartitions(
            lambda delivered: work(bundle.value, helper_output, delivered)
        )
        finished, blocks = keep(produced, lambda _, item: [] if isinstance(item, Block) else [item])
        counted = (result.counters for result, _ in finished)
        self.counters[self.own_step] = add_counters(self.counters[self.own_step], *counted)
        return finished, blocks
