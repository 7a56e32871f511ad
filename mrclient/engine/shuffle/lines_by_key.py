"""Records that each carry several values of one key, a line for each.

Most jobs give many values for a key. If a map task collects them in a dict first, there is only
one record for each key to be sorted, spilled, sent and merged. A key's values stay in their order.

Where hardly a key comes twice, as in a sort, that only costs time. So a task's first table is a
small trial, and after a table that did not pay, the rest of its records go on as they are.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from operator import iadd
from typing import Any

from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.shuffle.records import BATCH_RECORDS, Batch

KEY_OVERHEAD_BYTES = 250
RECORD_BYTES = 8 << 10
"""A key with more values has more records, since a merge holds a record whole."""
TRIAL_BYTES = 4 << 20
MIN_LINES_PER_KEY = 1.005
"""A trial stays below this only if its keys are drawn from far more than a full table holds."""


class LinesByKey:
    """The lines of each key. Its memory is counted, not measured, so a rerun fills it alike."""

    def __init__(self, memory_bytes: int) -> None:
        self.room = memory_bytes
        self.lines: dict[Any, bytearray] = defaultdict(bytearray)
        self._line_count = 0

    @property
    def has_paid(self) -> bool:
        return self._line_count >= MIN_LINES_PER_KEY * len(self.lines)

    def add(self, keys: list[Any], lines: bytes) -> None:
        """Each key has one of the lines."""
        table, known = self.lines, len(self.lines)
        # In C: `for key, line in zip(keys, lines): table[key] += line`.
        all(map(iadd, map(table.__getitem__, keys), lines.splitlines(keepends=True)))
        self.room -= len(lines)
        self._line_count += len(keys)
        self.count_keys(islice(reversed(table), len(table) - known))

    def count_keys(self, new_keys: Iterable[str | bytes]) -> None:
        sizes = list(map(len, new_keys))
        self.room -= sum(sizes) + len(sizes) * KEY_OVERHEAD_BYTES

    def records(self, encode_key: Callable[[Any], bytes] = bytes) -> Iterator[Batch]:
        """In the order in which the keys came. The table lets go of each as it is handed on."""
        keys, all_lines = iter(list(self.lines)), deque(self.lines.values())
        self.lines.clear()
        while some := list(map(encode_key, islice(keys, BATCH_RECORDS))):
            lines = [all_lines.popleft() for _ in some]
            if max(map(len, lines)) <= RECORD_BYTES:
                yield Batch(some, [bytes(each)[:-1] for each in lines])
                continue
            parts = (
                (key, bytes(part)[:-1])
                for key, each in zip(some, lines, strict=True)
                for part in cut(each, RECORD_BYTES)
            )
            while batch := Batch.of(islice(parts, BATCH_RECORDS)):
                yield batch


def together(batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[Batch]:
    """Fewer records with the same values, none of which may hold an LF or a CR.

    The size of a batch from a pipe depends on timing, and where a table ends must not. So a batch
    that might fill it is halved, down to the one record that does.
    """
    table, batches = LinesByKey(min(TRIAL_BYTES, attempt.memory_bytes)), filter(None, batches)
    for waiting in ([batch] for batch in batches):
        while waiting:
            batch = waiting.pop()
            lines = b"\n".join(batch.values) + b"\n"
            most_bytes = len(lines) + len(b"".join(batch.keys)) + KEY_OVERHEAD_BYTES * len(batch)
            if most_bytes > table.room and len(batch) > 1:
                waiting += reversed(_halves(batch))
                continue
            table.add(batch.keys, lines)
            if table.room > 0:
                continue
            if not table.has_paid:
                yield from chain(table.records(), reversed(waiting), batches)
                return
            yield from table.records()
            table = LinesByKey(attempt.memory_bytes)
    yield from table.records()


def apart(batches: Iterable[Batch], attempt: TaskAttempt) -> Iterator[Batch]:
    """A reducer's input, with a record for each value again."""
    for batch in in_small_batches(batches):
        keys = chain.from_iterable(map(repeat, batch.keys, count_values(batch, attempt)))
        yield Batch(list(keys), b"\n".join(batch.values).split(b"\n"))


def count_values(batch: Batch, attempt: TaskAttempt) -> list[int]:
    """Of each record. A reducer's counter took each record for one value, and is put right."""
    if b"\n" not in b"".join(batch.values):
        return [1] * len(batch)
    counts = [lines.count(b"\n") + 1 for lines in batch.values]
    attempt.count(counters.REDUCE_INPUT_RECORDS, sum(counts) - len(batch))
    return counts


def in_small_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Values take many times the size of their lines once each is an object."""
    for batch in filter(None, batches):
        if len(batch) == 1 or sum(map(len, batch.values)) <= 4 * RECORD_BYTES:
            yield batch
        else:
            yield from in_small_batches(_halves(batch))


def _halves(batch: Batch) -> tuple[Batch, Batch]:
    middle = len(batch) // 2
    return batch.part(0, middle), batch.part(middle, len(batch))


def cut(lines: Any, part_bytes: int) -> Iterator[Any]:
    """Each part ends with the line that takes it past that size."""
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + part_bytes) + 1 or len(lines)
        yield lines[start:end] if end - start < len(lines) else lines
        start = end
