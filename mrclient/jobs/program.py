"""The program behind an `MRJob`: which of its hooks and protocols each task uses."""

import copy
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from dfswire.messages.tasks import Step
from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.program import Program
from mrclient.engine.settings import JOB_NAME
from mrclient.engine.shuffle.records import Batch, Ordering, by_key
from mrclient.jobs.job import MRJob, Started, in_attempt
from mrclient.jobs.job_code import JobCode, PickledClass, code_of, modules_of
from mrclient.jobs.mrjob_conf import Conf
from mrclient.jobs.plan import ordering_of, plan_steps
from mrclient.jobs.script import explaining_errors
from mrclient.jobs.side_files import side_files
from mrclient.jobs.step import Hooks, MRStep, Pair
from mrclient.jobs.task.calls import map_pairs, reduce_pairs
from mrclient.jobs.task.codecs import Codec, JSONCodec, codec_for, in_batches
from mrclient.jobs.task.combiner import group_by_sorting, group_in_dict

Result = TypeVar("Result")


class _Plan(msgspec.Struct, frozen=True):
    """What the client decided about a job, once and for all its tasks."""

    command_line: list[str]
    steps: tuple[Step, ...]
    settings: tuple[dict[str, str], ...]
    sort_values: bool
    combines: bool


class _Recipe(msgspec.Struct, frozen=True):
    """All that a task needs to make the program again."""

    code: JobCode
    plan: _Plan


def program_of(job: MRJob, conf: Conf | None = None) -> Program:
    """Check a job and settle its steps, settings and files. Faults are raised as `JobError`."""
    conf = conf or Conf()
    with explaining_errors(f"cannot prepare {type(job).__name__}"):
        steps, settings = zip(*plan_steps(job, conf), strict=True)
        combines = any(step.has("combiner") for step in job.steps())
        plan = _Plan(job._command_line, steps, settings, bool(job.sort_values()), combines)
        named = [*conf.files, *job.files(), *job.dirs(), *job.options.upload_files, *job._file_args]
        return GeneratorProgram(job, plan, side_files(named))


class GeneratorProgram(Program):
    """An `MRJob` as a program for the engine.

    The client makes it from a job. A task makes it from the job's code, which it then loads.
    """

    def __init__(self, source: MRJob | JobCode, plan: _Plan, files: Mapping[str, Path]) -> None:
        self._adopt(source if isinstance(source, MRJob) else MRJob)
        self.name = plan.settings[0].get(JOB_NAME) or self.job_class.__name__
        self.steps = plan.steps
        self.settings = plan.settings
        self.side_files = files
        self._source = source
        self._plan = plan
        self._has_mapped = False

    def _adopt(self, job: Started) -> None:
        """Take the class to make instances of, and what the script has set on its own instance."""
        self.job_class = job if isinstance(job, type) else type(job)
        self._attributes = {} if isinstance(job, type) else job._attributes_from_script()

    def modules(self) -> Mapping[str, Path]:
        return modules_of(self.job_class)

    def recipe(self) -> Any:
        return msgspec.to_builtins(_Recipe(self._code(), self._plan))

    def _code(self) -> JobCode:
        return code_of(self._source) if isinstance(self._source, MRJob) else self._source

    @classmethod
    def restore(cls, recipe: Any) -> Self:
        known = msgspec.convert(recipe, _Recipe)
        return cls(known.code, known.plan, {})

    def run_in_task(self, attempt: TaskAttempt, work: Callable[[Self], Result]) -> Result:
        def with_job(job: Started) -> Result:
            self._adopt(job)
            return work(self)

        if isinstance(self._source, MRJob):
            return work(self)
        with self._source.keeping_modules():
            return self._source.load(attempt, with_job)

    def with_own_variables(self) -> Self:
        """The same program, but with a copy of the job's class if that travels pickled.

        Run inline, the original could change the variables that a notebook's next job starts from.
        """
        if not isinstance(code := self._code(), PickledClass):
            return self
        job = code.unpickled()(list(self._plan.command_line))
        return type(self)(job, self._plan, self.side_files).with_steps(self.steps)

    def without_combiner(self) -> Self | None:
        if not self._plan.combines:
            return None
        program = copy.copy(self)
        program._plan = msgspec.structs.replace(self._plan, combines=False)
        return program

    def ordering(self, step: int) -> Ordering:
        return ordering_of(self.settings[step], self._plan.sort_values)

    def map(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        job, step = self._start_mapper(attempt)
        codec = codec_for(job.internal_protocol())
        if attempt.task.step > 0 and not step.has("mapper") and not step.has("combiner"):
            # The last step wrote these lines just as the shuffle wants them.
            batches = (codec.split_lines(block.lines()) for block in blocks)
            return attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)
        pairs, counter = self._map_and_combine(job, step, blocks, codec, attempt)
        return attempt.counting(codec.encode(pairs), counter)

    def map_only(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        job, step = self._start_mapper(attempt)
        codec = self._output_codec(job, attempt)
        pairs, counter = self._map_and_combine(job, step, blocks, codec, attempt)
        lines = self._or_printed(codec.write_lines(pairs), step.stage("mapper"), attempt)
        return _as_output(lines, attempt, counter)

    def reduce(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        job, step = self._start(attempt)
        groups = codec_for(job.internal_protocol()).groups(batches, attempt)
        codec = self._output_codec(job, attempt)
        reducer = step.stage("reducer")
        lines = codec.write_lines(reduce_pairs(reducer, groups, attempt))
        return _as_output(self._or_printed(lines, reducer, attempt), attempt)

    def _or_printed(
        self, lines: Iterator[bytes], stage: Hooks, attempt: TaskAttempt
    ) -> Iterator[bytes]:
        """As under mrjob, what a job's last stage prints is its output, if it has no `yield`."""
        is_printed = self._is_last(attempt) and not stage.can_give_pairs
        return attempt.stdout.with_printed(lines) if is_printed else lines

    def _start_mapper(self, attempt: TaskAttempt) -> tuple[MRJob, MRStep]:
        """Small files may share a task, but no variables: the job is loaded anew for each."""
        if self._has_mapped and not isinstance(self._source, MRJob):
            self._source.load(attempt, self._adopt)
            gc.collect(1)  # The last file's copy of the script, which may hold much, is a cycle.
        self._has_mapped = True
        return self._start(attempt)

    def _start(self, attempt: TaskAttempt) -> tuple[MRJob, MRStep]:
        """A fresh instance of the job, and the step whose hooks are bound to it."""
        with in_attempt(attempt):
            job = self.job_class(list(self._plan.command_line))
        vars(job).update(self._attributes)
        attempt.on_job_instance(job)
        return job, job.steps()[attempt.task.step]

    def _output_codec(self, job: MRJob, attempt: TaskAttempt) -> Codec:
        is_last = self._is_last(attempt)
        return codec_for(job.output_protocol() if is_last else job.internal_protocol())

    def _is_last(self, attempt: TaskAttempt) -> bool:
        return attempt.task.step == len(self.steps) - 1

    def _map_and_combine(
        self,
        job: MRJob,
        step: MRStep,
        blocks: Iterable[LineBlock],
        codec: Codec,
        attempt: TaskAttempt,
    ) -> tuple[Iterator[Pair], str]:
        """The pairs that leave a map task, and the counter that they add to."""
        is_first = attempt.task.step == 0
        reader = Codec(job.input_protocol()) if is_first else codec_for(job.internal_protocol())
        pairs = map_pairs(step.stage("mapper"), blocks, reader, attempt)
        if self._plan.combines and step.has("combiner"):
            return self._combine(pairs, codec, attempt), counters.COMBINE_OUTPUT_RECORDS
        return pairs, counters.MAP_OUTPUT_RECORDS

    def _combine(self, pairs: Iterator[Pair], codec: Codec, attempt: TaskAttempt) -> Iterator[Pair]:
        """Run the combiner each time memory fills, on an instance of its own as Hadoop does."""
        sort_key = self.ordering(attempt.task.step).sort_key
        if isinstance(codec, JSONCodec) and sort_key is by_key:
            rounds = group_in_dict(pairs, attempt)
        else:
            rounds = group_by_sorting(pairs, attempt, codec, sort_key)
        for groups in rounds:
            _, step = self._start(attempt)
            yield from reduce_pairs(step.stage("combiner"), groups, attempt)


def _as_output(lines: Iterable[bytes], attempt: TaskAttempt, *names: str) -> Iterator[bytes]:
    """Join lines into large pieces, and add them to the output's counter and those named."""
    for batch in in_batches(lines):
        for name in (*names, counters.OUTPUT_RECORDS):
            attempt.count(name, len(batch))
        yield b"\n".join(batch) + b"\n"
