"""The program behind a Streaming job: which command each task runs, on which lines."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Self

import msgspec

from mrclient.engine import counters
from mrclient.engine.attempt import Attempt
from mrclient.engine.input.lines import LineBlock
from mrclient.engine.program import Program
from mrclient.engine.settings import JOB_NAME
from mrclient.engine.shuffle.keyfields import ordering_from_settings
from mrclient.engine.shuffle.records import Batch, Ordering, memory_loads
from mrclient.streaming.plan import Plan, Role
from mrclient.streaming.task.aggregate import aggregate
from mrclient.streaming.task.command import Feed, Stage
from mrclient.streaming.task.fields import Formats, input_lines


class StreamingProgram(Program):
    def __init__(self, plan: Plan, files: Mapping[str, Path], keep_alive: object = None) -> None:
        """`keep_alive` owns those of the files that are temporary."""
        self.name = plan.settings.get(JOB_NAME) or _name_of(plan, files)
        self.steps = (plan.step,)
        self.settings = (plan.settings,)
        self.side_files = files
        self._plan = plan
        self._formats = Formats.from_settings(plan.settings)
        self._keep_alive = keep_alive

    def modules(self) -> Mapping[str, Path]:
        return {}  # They are among the side files, since an inline task needs copies too.

    def recipe(self) -> Any:
        return msgspec.to_builtins(self._plan)

    @classmethod
    def restore(cls, recipe: Any) -> Self:
        return cls(msgspec.convert(recipe, Plan), {})

    def without_combiner(self) -> Program | None:
        commands = dict(self._plan.commands)
        if commands.pop("combiner", None) is None:
            return None
        plan = msgspec.structs.replace(self._plan, commands=commands)
        return StreamingProgram(plan, self.side_files, self._keep_alive)

    def ordering(self, step: int) -> Ordering:
        return ordering_from_settings(self._plan.settings) or Ordering()

    def map(self, attempt: Attempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        batches = self._mapped(attempt, blocks)
        return self._combined(attempt, batches) if "combiner" in self._plan.commands else batches

    def map_only(self, attempt: Attempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        return self._as_output(attempt, self._mapped(attempt, blocks))

    def reduce(self, attempt: Attempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        batches = _counting_keys(batches, attempt)
        if (first := next(batches, None)) is None:
            return iter(())  # Many reducers crash on empty input, and Hadoop keeps no output then.
        batches = chain([first], batches)
        if self._plan.aggregates:
            batches = aggregate(batches)
        elif "reducer" in self._plan.commands:
            lines = self._reduce_with("reducer", attempt, batches)
            batches = map(self._formats.reducer_output.split, lines)
        return self._as_output(attempt, batches)

    def _mapped(self, attempt: Attempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        feeds = (Feed(input_lines(block, self._plan.input_has_keys), block) for block in blocks)
        if "mapper" in self._plan.commands:
            output = self._stage("mapper", attempt).run(feeds)
        else:
            output = (feed.lines for feed in feeds)
        batches = map(self._formats.mapper_output.split, output)
        return attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)

    def _combined(self, attempt: Attempt, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Run the combiner each time memory fills. The mapper waits meanwhile, on a full pipe."""
        sort_key = self.ordering(0).sort_key
        for records in filter(None, memory_loads(batches, attempt.memory_bytes)):
            attempt.count(counters.COMBINE_INPUT_RECORDS, len(records))
            lines = self._reduce_with("combiner", attempt, records.sorted(sort_key))
            combined = map(self._formats.combiner_output.split, lines)
            yield from attempt.counting(combined, counters.COMBINE_OUTPUT_RECORDS)

    def _reduce_with(
        self, role: Role, attempt: Attempt, batches: Iterable[Batch]
    ) -> Iterator[bytes]:
        join = self._formats.reducer_input.join
        feeds = (Feed(join(batch), batch.keys) for batch in batches)
        return self._stage(role, attempt).run(feeds)

    def _stage(self, role: Role, attempt: Attempt) -> Stage:
        plan = self._plan
        return Stage(role, plan.commands[role], plan.environment, plan.settings, attempt)

    def _as_output(self, attempt: Attempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        return map(self._formats.output.join, attempt.counting(batches, counters.OUTPUT_RECORDS))


def _name_of(plan: Plan, files: Mapping[str, Path]) -> str:
    """Such as `mapper.py | reducer.py`."""
    names = (
        next((word for word in reversed(words) if word in files), os.path.basename(words[0]))
        for words in plan.commands.values()
    )
    return " | ".join(dict.fromkeys(names)) or "stream"


def _counting_keys(batches: Iterable[Batch], attempt: Attempt) -> Iterator[Batch]:
    last_key = None
    for batch in filter(None, batches):
        keys = sum(1 for _ in groupby(batch.keys))
        attempt.count(counters.REDUCE_INPUT_GROUPS, keys - (batch.keys[0] == last_key))
        last_key = batch.keys[-1]
        yield batch
