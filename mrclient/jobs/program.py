"""The program behind an `MRJob`: which of its hooks and protocols each task uses."""

import copy
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from dfswire.messages.tasks import Step
from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.program import OpenPieces, Program
from mrclient.engine.settings import JOB_NAME
from mrclient.engine.shuffle.records import Batch, Ordering, by_key, memory_loads
from mrclient.jobs.job import MRJob, Started, in_attempt
from mrclient.jobs.job_code import JobCode, PickledClass, code_of, modules_of
from mrclient.jobs.mrjob_conf import Conf
from mrclient.jobs.plan import ordering_of, plan_steps
from mrclient.jobs.protocol import JSONProtocol, JSONValueProtocol
from mrclient.jobs.script import explaining_errors
from mrclient.jobs.step import Pair, protocol_roles
from mrclient.jobs.task.calls import reduce_pairs
from mrclient.jobs.task.codecs import Codec, JSONCodec, in_batches
from mrclient.jobs.task.gathering import gathered_records, group_by_sorting, group_in_dict
from mrclient.jobs.task.stages import Stages
from mrclient.jobs.task.whole_files import WholeFiles

Result = TypeVar("Result")


class _Plan(msgspec.Struct, frozen=True):
    """What the client decided about a job, once and for all its tasks."""

    command_line: list[str]
    steps: tuple[Step, ...]
    settings: tuple[dict[str, str], ...]
    sort_values: bool
    combines: bool
    import_path: list[str]
    """What `--py-files` and `--cmdenv PYTHONPATH` add, from a task's working folder."""
    whole_files: WholeFiles | None
    """Set if the job has a `mapper_raw`."""


class _Recipe(msgspec.Struct, frozen=True):
    """All that a task needs to make the program again."""

    code: JobCode
    plan: _Plan


def program_of(
    job: MRJob, conf: Conf | None = None, empty_inputs: Iterable[str] = ()
) -> "GeneratorProgram":
    """Check a job and settle its steps, settings and files. Faults are raised as `JobError`."""
    from mrclient.jobs.shipment import Shipment  # A task needs none of it.

    conf, options, shipment = conf or Conf(), job._standard_options(), Shipment()
    with explaining_errors(f"cannot prepare {type(job).__name__}"):
        steps, settings = zip(*plan_steps(job, conf), strict=True)
        for uri in *conf.files, *job.files(), *job.dirs(), *options.upload_files, *job._file_args:
            shipment.add_file(uri)
        for uri in dict.fromkeys([*conf.archives, *options.upload_archives, *job.archives()]):
            shipment.add_archive(uri)
        py_files = [shipment.add_file(uri) for uri in (*conf.py_files, *options.py_files)]
        folders = filter(None, settings[0].get("PYTHONPATH", "").split(os.pathsep))
        own_steps = job.steps()
        is_raw = own_steps[0]["mapper_raw"]
        plan = _Plan(
            job._command_line,
            steps,
            settings,
            sort_values=bool(job.sort_values()),
            combines=any(step.has("combiner") for step in own_steps),
            import_path=[*reversed(py_files), *folders],
            whole_files=WholeFiles(os.getcwd(), list(empty_inputs)) if is_raw else None,
        )
        return GeneratorProgram(job, plan, shipment.files(), keep_alive=shipment)


class GeneratorProgram(Program):
    """An `MRJob` as a program for the engine.

    The client makes it from a job. A task makes it from the job's code, which it then loads.
    """

    def __init__(
        self,
        source: MRJob | JobCode,
        plan: _Plan,
        files: Mapping[str, Path],
        keep_alive: object = None,
    ) -> None:
        """`keep_alive` owns those of the files that are temporary."""
        self._adopt(source if isinstance(source, MRJob) else MRJob)
        self.name = plan.settings[0].get(JOB_NAME) or self.job_class.__name__
        self.steps = plan.steps
        self.settings = plan.settings
        self.side_files = files
        self._source = source
        self._plan = plan
        self._keep_alive = keep_alive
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

        with _importing_from(self._plan.import_path):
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
        return type(self)(job, self._plan, self.side_files, self).with_steps(self.steps)

    def without_combiner(self) -> Self | None:
        if not self._plan.combines:
            return None
        program = copy.copy(self)
        program._plan = msgspec.structs.replace(self._plan, combines=False)
        return program

    def ordering(self, step: int) -> Ordering:
        return ordering_of(self.settings[step], self._plan.sort_values)

    @property
    def reads_whole_files(self) -> bool:
        return self._plan.whole_files is not None

    def writes_json(self, step: int, stage: str = "reducer") -> bool:
        """Whether the lines are JSON after that stage. Only the submitter's program can tell."""
        assert isinstance(self._source, MRJob)
        steps = self._source.steps()
        if not steps[step].runs(stage, step):
            earlier = (step, "mapper") if stage == "reducer" else (step - 1, "reducer")
            return self.writes_json(*earlier)
        with suppress(Exception):  # A job's own protocol may need what only a task has.
            protocol = self._source._protocol_for(protocol_roles(steps, step, stage)[1])
            is_printed = not steps[step].stage(stage).can_give_pairs
            return type(protocol) in (JSONProtocol, JSONValueProtocol) and not is_printed
        return False

    def map_split(self, attempt: TaskAttempt, pieces: OpenPieces) -> Iterator[Batch]:
        if not (whole_files := self._plan.whole_files) or attempt.task.step:
            yield from super().map_split(attempt, pieces)
            return
        for file in whole_files.copies(attempt, pieces):
            stages = self._start_mapper(attempt)
            yield from self._as_records(stages, stages.mapped_file(*file), attempt)

    def map_split_only(self, attempt: TaskAttempt, pieces: OpenPieces) -> Iterator[bytes]:
        if not (whole_files := self._plan.whole_files) or attempt.task.step:
            yield from super().map_split_only(attempt, pieces)
            return
        for file in whole_files.copies(attempt, pieces):
            stages = self._start_mapper(attempt)
            yield from self._as_lines(stages, stages.mapped_file(*file), attempt)

    def map(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        stages = self._start_mapper(attempt)
        if not stages.step.runs("mapper", attempt.task.step):
            # The last step wrote these lines just as the shuffle wants them.
            codec = stages.reader("reducer")
            batches = (codec.split_lines(block.lines()) for block in blocks)
            return attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)
        if stages.step["mapper_cmd"]:
            return self._map_by_command(stages, blocks, attempt)
        return self._as_records(stages, stages.mapped_pairs(blocks), attempt)

    def map_only(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        stages = self._start_mapper(attempt)
        if stages.step["mapper_cmd"]:
            return _records_as_output(self._map_by_command(stages, blocks, attempt), attempt)
        return self._as_lines(stages, stages.mapped_pairs(blocks), attempt)

    def reduce(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        stages = self._start(attempt)
        lines = stages.reduced_lines("reducer", batches)
        return _as_output(self._or_printed(lines, stages, "reducer", attempt), attempt)

    def _map_by_command(
        self, stages: Stages, blocks: Iterable[LineBlock], attempt: TaskAttempt
    ) -> Iterator[Batch]:
        lines = stages.mapped_by("mapper_cmd", blocks)
        return self._combine_lines(stages, map(stages.writer("mapper").split_lines, lines), attempt)

    def _as_records(
        self, stages: Stages, pairs: Iterator[Pair], attempt: TaskAttempt
    ) -> Iterator[Batch]:
        """A mapper's pairs, combined, for the shuffle."""
        codec = stages.writer("mapper")
        if stages.step.has_commands("combiner"):
            return self._combine_lines(stages, codec.encode(pairs), attempt)
        may_gather = self._can_use_dict(codec, attempt) and not attempt.keeps_pairs_apart
        gathers = may_gather and not self._combines(stages)
        gathered = gathered_records(pairs, attempt) if gathers else ()
        rest, counter = self._combine_pairs(stages, pairs, codec, attempt)
        return chain(gathered, attempt.counting(codec.encode(rest), counter))

    def _as_lines(
        self, stages: Stages, pairs: Iterator[Pair], attempt: TaskAttempt
    ) -> Iterator[bytes]:
        """A mapper's pairs, combined, as the output of a step with no reducer."""
        if stages.step.has_commands("combiner"):
            return _records_as_output(self._as_records(stages, pairs, attempt), attempt)
        codec = stages.writer("mapper")
        pairs, counter = self._combine_pairs(stages, pairs, codec, attempt)
        lines = self._or_printed(codec.write_lines(pairs), stages, "mapper", attempt)
        return _as_output(lines, attempt, counter)

    def _or_printed(
        self, lines: Iterator[bytes], stages: Stages, stage: str, attempt: TaskAttempt
    ) -> Iterator[bytes]:
        """As under mrjob, what a job's last stage prints is its output, if it has no `yield`."""
        is_last = attempt.task.step == len(self.steps) - 1
        is_printed = is_last and not stages.step.stage(stage).can_give_pairs
        return attempt.stdout.with_printed(lines) if is_printed else lines

    def _start_mapper(self, attempt: TaskAttempt) -> Stages:
        """Small files may share a task, but no variables: the job is loaded anew for each."""
        if self._has_mapped and not isinstance(self._source, MRJob):
            self._source.load(attempt, self._adopt)
            gc.collect(1)  # The last file's copy of the script, which may hold much, is a cycle.
        self._has_mapped = True
        return self._start(attempt)

    def _start(self, attempt: TaskAttempt) -> Stages:
        """The task's step, with its hooks bound to a fresh instance of the job."""
        with in_attempt(attempt):
            job = self.job_class(list(self._plan.command_line))
        vars(job).update(self._attributes)
        attempt.on_job_instance(job)
        return Stages(job, self.settings[attempt.task.step], attempt)

    def _combines(self, stages: Stages) -> bool:
        return self._plan.combines and stages.step.has("combiner")

    def _can_use_dict(self, codec: Codec, attempt: TaskAttempt) -> bool:
        """Whether `gathering` can stand in for a sort: it keeps each key's values as they came."""
        return isinstance(codec, JSONCodec) and self.ordering(attempt.task.step).sort_key is by_key

    def _combine_pairs(
        self, stages: Stages, pairs: Iterator[Pair], codec: Codec, attempt: TaskAttempt
    ) -> tuple[Iterator[Pair], str]:
        """The pairs that leave a map task, and the counter that they add to.

        The combiner runs each time memory fills, on an instance of its own as Hadoop does.
        """
        if not self._combines(stages):
            return pairs, counters.MAP_OUTPUT_RECORDS
        if self._can_use_dict(codec, attempt):
            rounds = group_in_dict(pairs, attempt)
        else:
            sort_key = self.ordering(attempt.task.step).sort_key
            rounds = group_by_sorting(pairs, attempt, codec, sort_key)
        combined = (
            reduce_pairs(self._start(attempt).step.stage("combiner"), groups, attempt)
            for groups in rounds
        )
        return chain.from_iterable(combined), counters.COMBINE_OUTPUT_RECORDS

    def _combine_lines(
        self, stages: Stages, batches: Iterable[Batch], attempt: TaskAttempt
    ) -> Iterator[Batch]:
        """The same where the mapper or the combiner involves a command, and so deals in lines."""
        batches = attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)
        if not self._combines(stages):
            yield from batches
            return
        codec, sort_key = stages.writer("mapper"), self.ordering(attempt.task.step).sort_key
        for records in memory_loads(batches, attempt.memory_bytes):
            attempt.count(counters.COMBINE_INPUT_RECORDS, len(records))
            lines = self._start(attempt).reduced_lines("combiner", records.sorted(sort_key))
            combined = map(codec.split_lines, in_batches(lines))
            yield from attempt.counting(combined, counters.COMBINE_OUTPUT_RECORDS)


@contextmanager
def _importing_from(names: list[str]) -> Iterator[None]:
    """Let a task import from these. Inline, the next job must not find their modules loaded."""
    paths = [os.path.abspath(name) for name in names]
    sys.path[1:1] = paths  # After the task's folder. The engine puts `sys.path` back.
    try:
        yield
    finally:
        shipped = tuple(path + os.sep for path in paths if Path(path).is_relative_to(Path.cwd()))
        for name, module in list(sys.modules.items()) if shipped else ():
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if file.startswith(shipped) and file.endswith((".py", ".pyc")):
                del sys.modules[name]


def _records_as_output(batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[bytes]:
    return _as_output((key + value for key, value in chain.from_iterable(batches)), attempt)


def _as_output(lines: Iterable[bytes], attempt: TaskAttempt, *names: str) -> Iterator[bytes]:
    """Join lines into large pieces, and add them to the output's counter and those named."""
    for batch in in_batches(lines):
        for name in (*names, counters.OUTPUT_RECORDS):
            attempt.count(name, len(batch))
        yield b"\n".join(batch) + b"\n"
