"""The program behind a Streaming job: which command each task runs, on which lines."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain, groupby
from math import isfinite, isnan, sqrt
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import msgspec

from dfswire.errors import JobError
from dfswire.text import KIB
from mrclient.commands.command import CommandRun, Feed
from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.lines import LineBlock, excerpt
from mrclient.engine.program import Program
from mrclient.engine.settings import JOB_NAME
from mrclient.engine.shuffle.keyfields import AS_IN_HADOOP, ordering_from_settings
from mrclient.engine.shuffle.lines_by_key import apart, together
from mrclient.engine.shuffle.records import Batch, Ordering, Record, by_key, memory_loads
from mrclient.streaming.fields import Formats, LineFormat, input_lines
from mrclient.streaming.plan import Plan, Role

RESULTS_IN_A_BATCH = 1024
FEED_BYTES = 64 * KIB
"""A reducer is given a pipe's worth at a time, since each feed costs two switches of thread."""


class StreamingProgram(Program):
    """A Streaming job as the engine runs it: records become lines for commands, and back."""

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
        return ordering_from_settings(self._plan.settings, AS_IN_HADOOP) or AS_IN_HADOOP

    def map(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        batches = self._mapped(attempt, blocks)
        if "combiner" in self._plan.commands:
            return self._combined(attempt, batches)
        may_gather = self.ordering(0).sort_key is by_key and not attempt.keeps_pairs_apart
        return together(batches, attempt) if may_gather else batches

    def map_only(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[bytes]:
        return self._as_output(attempt, self._mapped(attempt, blocks))

    def reduce(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        batches = _counting_keys(apart(batches, attempt), attempt)
        if (first := next(batches, None)) is None:
            return iter(())  # Many reducers crash on empty input, and Hadoop keeps no output then.
        batches = chain([first], batches)
        if self._plan.aggregates:
            batches = _aggregate(batches)
        elif "reducer" in self._plan.commands:
            lines = self._reduce_with("reducer", attempt, batches)
            batches = map(self._formats.reducer_output.split, lines)
        return self._as_output(attempt, batches)

    def _mapped(self, attempt: TaskAttempt, blocks: Iterable[LineBlock]) -> Iterator[Batch]:
        feeds = (self._feed(attempt, block) for block in blocks)
        if "mapper" in self._plan.commands:
            output = self._command("mapper", attempt).run(feeds)
        else:
            output = (feed.lines for feed in feeds)
        batches = map(self._formats.mapper_output.split, output)
        return attempt.counting(batches, counters.MAP_OUTPUT_RECORDS)

    def _feed(self, attempt: TaskAttempt, block: LineBlock) -> Feed:
        lines = input_lines(block, self._plan.input_has_keys)
        if b"\r" in block.data:  # The engine has not counted the lines that end with a lone CR.
            attempt.count(counters.MAP_INPUT_RECORDS, lines.count(b"\n") - block.line_count)
        return Feed(lines, block)

    def _combined(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Run the combiner each time memory fills. The mapper waits meanwhile, on a full pipe."""
        sort_key = self.ordering(0).sort_key
        for records in filter(None, memory_loads(batches, attempt.memory_bytes)):
            attempt.count(counters.COMBINE_INPUT_RECORDS, len(records))
            lines = self._reduce_with("combiner", attempt, records.sorted(sort_key))
            combined = map(self._formats.combiner_output.split, lines)
            yield from attempt.counting(combined, counters.COMBINE_OUTPUT_RECORDS)

    def _reduce_with(
        self, role: Role, attempt: TaskAttempt, batches: Iterable[Batch]
    ) -> Iterator[bytes]:
        return self._command(role, attempt).run(_as_feeds(batches, self._formats.reducer_input))

    def _command(self, role: Role, attempt: TaskAttempt) -> CommandRun:
        plan = self._plan
        return CommandRun(role, plan.commands[role], plan.environment, plan.settings, attempt)

    def _as_output(self, attempt: TaskAttempt, batches: Iterable[Batch]) -> Iterator[bytes]:
        return map(self._formats.output.join, attempt.counting(batches, counters.OUTPUT_RECORDS))


def _name_of(plan: Plan, files: Mapping[str, Path]) -> str:
    """Such as `mapper.py | reducer.py`."""
    names = (
        next((word for word in reversed(words) if word in files), os.path.basename(words[0]))
        for words in plan.commands.values()
    )
    return " | ".join(dict.fromkeys(names)) or "stream"


def _as_feeds(batches: Iterable[Batch], line_format: LineFormat) -> Iterator[Feed]:
    lines = bytearray()
    keys: list[bytes] = []
    for batch in batches:
        lines += line_format.join(batch)
        keys += batch.keys
        if len(lines) >= FEED_BYTES:
            yield Feed(bytes(lines), keys)
            lines, keys = bytearray(), []
    yield Feed(bytes(lines), keys)


def _counting_keys(batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[Batch]:
    last_key = None
    for batch in filter(None, batches):
        keys = sum(1 for _ in groupby(batch.keys))
        attempt.count(counters.REDUCE_INPUT_GROUPS, keys - (batch.keys[0] == last_key))
        last_key = batch.keys[-1]
        yield batch


def _histogram(values: Iterator[bytes]) -> bytes:
    """How many distinct values there are, and the least, median, greatest, mean and standard
    deviation of how often they occur. A value may end with a tab and a count."""
    times: Counter[bytes] = Counter()
    for value in values:
        name, tab, count = value.rpartition(b"\t")
        times[name if tab else value] += int(count) if tab else 1
    counts = sorted(times.values())
    mean = sum(counts) / len(counts)
    deviation = sqrt(sum((count - mean) ** 2 for count in counts) / len(counts))
    whole = len(counts), counts[0], counts[len(counts) // 2], counts[-1]
    return "\t".join([*map(str, whole), java_double(mean), java_double(deviation)]).encode()


_AGGREGATORS: dict[bytes, Callable[[Iterator[bytes]], bytes]] = {
    b"LongValueSum": lambda values: b"%d" % sum(map(int, values)),
    b"LongValueMax": lambda values: b"%d" % max(map(int, values)),
    b"LongValueMin": lambda values: b"%d" % min(map(int, values)),
    b"DoubleValueSum": lambda values: java_double(sum(map(float, values))).encode(),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: b"%d" % len(set(values)),
    b"ValueHistogram": _histogram,
}


def _aggregate(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Hadoop's built-in reducer. The key `LongValueSum:word` asks for the sum of word's values."""
    results: list[Record] = []
    for key, records in groupby(chain.from_iterable(batches), itemgetter(0)):
        function, colon, name = key.partition(b":")
        if not colon or function not in _AGGREGATORS:
            known = b", ".join(_AGGREGATORS).decode()
            raise JobError(f"aggregate got the key {excerpt(key)!r}; it has only {known}")
        try:
            results.append((name, _AGGREGATORS[function](map(itemgetter(1), records))))
        except ValueError as error:
            raise JobError(f"aggregate needs numbers for {excerpt(key)!r}: {error}") from None
        if len(results) == RESULTS_IN_A_BATCH:
            yield Batch.of(results)
            results = []
    yield Batch.of(results)


def java_double(number: float) -> str:
    """As Java prints it, such as `1.5E7`."""
    if not isfinite(number):
        return "NaN" if isnan(number) else str(Decimal(number))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
