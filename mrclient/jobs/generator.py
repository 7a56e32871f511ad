"""The program behind an `MRJob`: which of its hooks and protocols each task uses."""

import copy
import importlib
import pickle
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec

from dfswire.messages.tasks import Step
from mrclient.compat import aliases
from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.program import Program
from mrclient.engine.shuffle.records import Batch, Ordering, by_key
from mrclient.jobs.job import MRJob, starting_attempt
from mrclient.jobs.loading import explaining_errors, import_script
from mrclient.jobs.preparing.files import local_modules, side_files
from mrclient.jobs.preparing.ordering import ordering_of
from mrclient.jobs.preparing.plan import plan_steps
from mrclient.jobs.running.calls import map_pairs, reduce_pairs
from mrclient.jobs.running.codecs import Codec, JSONCodec, codec_for, in_batches
from mrclient.jobs.running.combining import group_by_sorting, group_in_dict
from mrclient.jobs.step import MRStep, Pair


class _Plan(msgspec.Struct, frozen=True):
    """What the client decided, once and for all tasks."""

    command_line: list[str]
    steps: tuple[Step, ...]
    settings: tuple[dict[str, str], ...]
    sort_values: bool
    combines: bool


class _NamedClass(msgspec.Struct, frozen=True):
    script: str
    """Relative to the working folder."""
    module: str
    name: str


class _Recipe(msgspec.Struct, frozen=True):
    job_class: _NamedClass | bytes
    """Pickled if there is no file to import it from, as when a notebook's cell defines it."""
    plan: _Plan


def program_of(job: MRJob) -> Program:
    """Check a job and settle its steps, settings and files. Faults are raised as `JobError`."""
    with explaining_errors(f"cannot prepare {type(job).__name__}"):
        steps, settings = zip(*plan_steps(job), strict=True)
        combines = any(step.has("combiner") for step in job.steps())
        plan = _Plan(job._command_line, steps, settings, bool(job.sort_values()), combines)
        files = side_files([*job.files(), *job.dirs(), *job.options.upload_files, *job._file_args])
    return GeneratorProgram(type(job), plan, files)


class GeneratorProgram(Program):
    def __init__(self, job_class: type[MRJob], plan: _Plan, files: Mapping[str, Path]) -> None:
        self.name = job_class.__name__
        self.steps = plan.steps
        self.settings = plan.settings
        self.side_files = files
        self._job_class = job_class
        self._plan = plan

    def modules(self) -> Mapping[str, Path]:
        home = self._script_and_root()
        return local_modules(*home) if home else {}

    def recipe(self) -> Any:
        job_class, home = self._job_class, self._script_and_root()
        if home is None:
            from mrclient.engine.shipping import own_modules_by_value, pickled

            with own_modules_by_value():
                return msgspec.to_builtins(_Recipe(pickled(job_class), self._plan))
        script = home[0].relative_to(home[1]).as_posix()
        named = _NamedClass(script, job_class.__module__, job_class.__qualname__)
        return msgspec.to_builtins(_Recipe(named, self._plan))

    @classmethod
    def restore(cls, recipe: Any) -> Self:
        known = msgspec.convert(recipe, _Recipe)
        where = known.job_class
        if isinstance(where, bytes):
            aliases.install()
            return cls(pickle.loads(where), known.plan, {})
        if "/" in where.script:
            aliases.install()
            module = importlib.import_module(where.module)
        else:
            module = import_script(Path(where.script).absolute())
        return cls(attrgetter(where.name)(module), known.plan, {})

    def _script_and_root(self) -> tuple[Path, Path] | None:
        """The file that defines the job, and the folder that its imports start from."""
        script = self._job_class._script
        if script is None or not script.is_file() or "<locals>" in self._job_class.__qualname__:
            return None
        depth = self._job_class.__module__.count(".") + (script.name == "__init__.py")
        return script, script.parents[depth]

    def without_combiner(self) -> Self | None:
        if not self._plan.combines:
            return None
        program = copy.copy(self)
        program._plan = msgspec.structs.replace(self._plan, combines=False)
        return program

    def ordering(self, step: int) -> Ordering:
        return ordering_of(self.settings[step], self._plan.sort_values)

    def map(self, attempt: Attempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        job, step = self._start(attempt)
        codec = codec_for(job.internal_protocol())
        if attempt.task.step > 0 and not step.has("mapper") and not step.has("combiner"):
            # The last step wrote these lines just as the shuffle wants them.
            batches = (codec.split_lines(block.lines()) for block in blocks)
            return attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)
        pairs, counter = self._map_and_combine(job, step, blocks, codec, attempt)
        return attempt.counting(codec.encode(pairs), counter)

    def map_only(self, attempt: Attempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        job, step = self._start(attempt)
        codec = self._output_codec(job, attempt)
        pairs, counter = self._map_and_combine(job, step, blocks, codec, attempt)
        return _as_output(codec.write_lines(pairs), attempt, counter)

    def reduce(self, attempt: Attempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        job, step = self._start(attempt)
        groups = codec_for(job.internal_protocol()).groups(batches, attempt)
        codec = self._output_codec(job, attempt)
        pairs = reduce_pairs(step.stage("reducer"), groups, attempt)
        return _as_output(codec.write_lines(pairs), attempt)

    def _start(self, attempt: Attempt) -> tuple[MRJob, MRStep]:
        """A fresh instance of the job, and the step whose hooks are bound to it."""
        token = starting_attempt.set(attempt)
        try:
            job = self._job_class(list(self._plan.command_line))
        finally:
            starting_attempt.reset(token)
        return job, job.steps()[attempt.task.step]

    def _output_codec(self, job: MRJob, attempt: Attempt) -> Codec:
        is_last = attempt.task.step == len(self.steps) - 1
        return codec_for(job.output_protocol() if is_last else job.internal_protocol())

    def _map_and_combine(
        self, job: MRJob, step: MRStep, blocks: Iterable[LineBlock], codec: Codec, attempt: Attempt
    ) -> tuple[Iterator[Pair], str]:
        """The pairs that leave a map task, and the counter that they add to."""
        is_first = attempt.task.step == 0
        reader = Codec(job.input_protocol()) if is_first else codec_for(job.internal_protocol())
        pairs = map_pairs(step.stage("mapper"), blocks, reader, attempt)
        if self._plan.combines and step.has("combiner"):
            return self._combine(pairs, codec, attempt), counters.COMBINE_OUTPUT_RECORDS
        return pairs, counters.MAP_OUTPUT_RECORDS

    def _combine(self, pairs: Iterator[Pair], codec: Codec, attempt: Attempt) -> Iterator[Pair]:
        """Run the combiner each time memory fills, on an instance of its own as Hadoop does."""
        sort_key = self.ordering(attempt.task.step).sort_key
        if isinstance(codec, JSONCodec) and sort_key is by_key:
            rounds = group_in_dict(pairs, attempt)
        else:
            rounds = group_by_sorting(pairs, attempt, codec, sort_key)
        for groups in rounds:
            _, step = self._start(attempt)
            yield from reduce_pairs(step.stage("combiner"), groups, attempt)


def _as_output(lines: Iterable[bytes], attempt: Attempt, *names: str) -> Iterator[bytes]:
    """Join lines into large pieces, and add them to the output's counter and those named."""
    for batch in in_batches(lines):
        for name in (*names, counters.OUTPUT_RECORDS):
            attempt.count(name, len(batch))
        yield b"\n".join(batch) + b"\n"
