"""Gathering a mapper's values by key, as many at a time as fit in memory.

The plain way is to encode each pair and sort them all, as the shuffle does. With JSON a dict is
several times as fast, but the job must not be able to tell the difference, and that takes care:

- 1, 1.0 and True are one key to a dict and three in JSON. So only a `str` stands for itself, and
  any other key is filed under its JSON.
- A tuple must arrive as a list, and a list may be changed after it is yielded. So values are kept
  as lines of JSON, which also take a fraction of the memory.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, repeat
from json.encoder import encode_basestring_ascii
from math import isfinite
from operator import itemgetter
from typing import Any

from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.shuffle.lines_by_key import TRIAL_BYTES, LinesByKey, cut
from mrclient.engine.shuffle.records import BATCH_RECORDS, Batch, SortKey, memory_loads
from mrclient.jobs.step import Pair
from mrclient.jobs.task.codecs import Codec
from mrclient.jobs.task.groups import Groups
from mrclient.jobs.task.json_text import dump_lines, dumps, frozen, load_all, load_lines

SHORT_CHARS = 200
"""A batch of keys and values that are no longer than this can be counted after it is taken."""
COMBINED_BYTES = 4 << 20
"""A key with more values has more calls of the combiner, which may make a list of them."""

_ONE = 1


def group_by_sorting(
    pairs: Iterator[Pair], attempt: TaskAttempt, codec: Codec, sort_key: SortKey
) -> Iterator[Iterator[Groups]]:
    """The plain way, and the reference for `group_in_dict`. Each item is one load of memory."""
    batches = attempt.counting(codec.encode(pairs), counters.MAP_OUTPUT_RECORDS)
    for records in memory_loads(batches, attempt.memory_bytes):
        attempt.count(counters.COMBINE_INPUT_RECORDS, len(records))
        yield codec.groups(records.sorted(sort_key), attempt)


def group_in_dict(pairs: Iterator[Pair], attempt: TaskAttempt) -> Iterator[Iterator[Groups]]:
    """For a combiner."""
    counter_names = counters.MAP_OUTPUT_RECORDS, counters.COMBINE_INPUT_RECORDS
    while True:
        table = _Table(attempt.memory_bytes, attempt, *counter_names)
        if (other_pair := table.tally_ones(pairs)) is not None:
            table.gather(chain([other_pair], pairs))
        yield table.groups()
        if table.room > 0:
            return


def gathered_records(pairs: Iterator[Pair], attempt: TaskAttempt) -> Iterator[Batch]:
    """For the shuffle: a record's value is a line for each of its key's values.

    It takes pairs for as long as that pays, and leaves the rest.
    """
    room, goes_on = min(TRIAL_BYTES, attempt.memory_bytes), True
    while goes_on:
        table = _Table(room, attempt, counters.MAP_OUTPUT_RECORDS)
        table.gather(pairs)
        room, goes_on = attempt.memory_bytes, table.room <= 0 and table.has_paid
        yield from table.records(_encoded)


class _Table(LinesByKey):
    """As many pairs as fit in memory. A key's values are its tally of ones, and then its lines."""

    def __init__(self, memory_bytes: int, attempt: TaskAttempt, *counter_names: str) -> None:
        super().__init__(memory_bytes)
        self._attempt = attempt
        self._counter_names = counter_names
        self._ones: Counter[str | bytes] = Counter()

    def tally_ones(self, pairs: Iterator[Pair]) -> Pair | None:
        """Count pairs like `("word", 1)`, all that many jobs yield. Return the first other one."""
        ones, one, other_pair = self._ones, _ONE, None
        while self.room > 0 and other_pair is None:
            words: list[str] = []
            for key, value in islice(pairs, 4 * BATCH_RECORDS):
                if value is not one or type(key) is not str:
                    other_pair = key, value
                    break
                words.append(key)
            if not words:
                break
            known = len(ones)
            ones.update(words)
            self.count_keys(islice(reversed(ones), len(ones) - known))
            self._count(len(words))
        return other_pair

    def gather(self, pairs: Iterator[Pair]) -> None:
        """Take pairs of any kind, at least one, until they end or the table is full."""
        while True:
            keys, values = _take(pairs, self.room)
            self.add(keys, dump_lines(values))
            self._count(len(keys))
            if not keys or self.room <= 0:
                return

    def _count(self, pairs: int) -> None:
        for name in self._counter_names:
            self._attempt.count(name, pairs)

    def groups(self) -> Iterator[Groups]:
        """In the order that sorting would have given."""
        filed: list[tuple[bytes, int, bytes | bytearray]] = []
        for key, lines in self.lines.items():
            encoded_key, ones = _encoded(key), self._ones.pop(key, 0)
            for part in cut(lines, COMBINED_BYTES):
                filed.append((encoded_key, ones, part))
                ones = 0
        filed += [(_encoded(key), ones, b"") for key, ones in self._ones.items()]
        filed.sort(key=itemgetter(0))
        for start in range(0, len(filed), BATCH_RECORDS):
            some = filed[start : start + BATCH_RECORDS]
            encoded_keys = [encoded_key for encoded_key, _, _ in some]
            values = (
                chain(repeat(1, ones), lines and load_lines(lines)) for _, ones, lines in some
            )
            yield Groups(encoded_keys, load_all(encoded_keys), values)


def _take(pairs: Iterator[Pair], room: int) -> tuple[list[str | bytes], list[Any]]:
    """A batch of keys as they are filed, and of values that are fit for `dump_lines`."""
    keys: list[str | bytes] = []
    values = []
    for key, value in islice(pairs, BATCH_RECORDS):
        if type(key) is not str or len(key) > SHORT_CHARS:
            key = _filed(key)
            room -= len(key)
        kind = type(value)
        if not (
            kind is int
            or (kind is float and isfinite(value))
            or (kind is str and len(value) <= SHORT_CHARS and value.isascii())
        ):
            value = frozen(value)
            room -= len(value)
        keys.append(key)
        values.append(value)
        if room <= 0:
            break
    return keys, values


def _filed(key: object) -> str | bytes:
    if isinstance(key, str):
        return str.__str__(key)  # A subclass, such as numpy's, must meet the str that it equals.
    return b"%d" % key if type(key) is int else dumps(key).encode()


def _encoded(key: str | bytes) -> bytes:
    return key if isinstance(key, bytes) else encode_basestring_ascii(key).encode()
