"""Grouping a mapper's pairs for the combiner, as many at a time as fit in memory.

The plain way is to encode and sort them, as the shuffle does. With JSON a dict is several times as
fast, but the combiner must not be able to tell the difference, and that takes care:

- 1, 1.0 and True are one key to a dict and three in JSON. So only a `str` stands for itself, and
  any other key is filed under its JSON.
- A tuple must arrive as a list, and a list may be changed after it is yielded. So every value but
  the plainest makes its round trip through JSON at once.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, repeat
from json.encoder import encode_basestring_ascii
from operator import itemgetter
from typing import Any

from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.shuffle.records import BATCH_RECORDS, SortKey, memory_loads
from mrclient.jobs.step import Pair
from mrclient.jobs.task.codecs import Codec, dumps, load_all, loads
from mrclient.jobs.task.groups import Groups

PAIRS_BETWEEN_REPORTS = 4096
KEY_OVERHEAD_BYTES = 250
VALUE_OVERHEAD_BYTES = 40
BYTES_PER_JSON_CHARACTER = 12
"""A generous guess at how much larger lists and dicts are than their text."""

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
    while True:
        table = _Table(attempt)
        if (other_pair := table.tally_ones(pairs)) is not None:
            table.collect(chain([other_pair], pairs))
        yield table.groups()
        if table.room > 0:
            return


def _count(attempt: TaskAttempt, pairs: int) -> None:
    attempt.count(counters.MAP_OUTPUT_RECORDS, pairs)
    attempt.count(counters.COMBINE_INPUT_RECORDS, pairs)


class _Table:
    """As many pairs as fit in memory. A key's values are its tally of ones, and then its list."""

    def __init__(self, attempt: TaskAttempt) -> None:
        self.room = attempt.memory_bytes
        self._attempt = attempt
        self._ones: Counter[str | bytes] = Counter()
        self._lists: dict[str | bytes, list[Any]] = {}

    def tally_ones(self, pairs: Iterator[Pair]) -> Pair | None:
        """Count pairs like `("word", 1)`, all that many jobs yield. Return the first other one."""
        ones, one, other_pair = self._ones, _ONE, None
        while self.room > 0 and other_pair is None:
            words: list[str] = []
            for key, value in islice(pairs, PAIRS_BETWEEN_REPORTS):
                if value is not one or type(key) is not str:
                    other_pair = key, value
                    break
                words.append(key)
            if not words:
                break
            known = len(ones)
            ones.update(words)
            added = len(ones) - known
            self.room -= added * KEY_OVERHEAD_BYTES + sum(map(len, islice(reversed(ones), added)))
            _count(self._attempt, len(words))
        return other_pair

    def collect(self, pairs: Iterator[Pair]) -> None:
        """Take pairs of any kind, at least one, until they end or the table is full."""
        lists, room, taken = self._lists, self.room, 0
        for key, value in pairs:
            if type(key) is not str:
                # A subclass of str, such as numpy's, must meet the plain str that it equals.
                key = str.__str__(key) if isinstance(key, str) else dumps(key).encode()
            if (values := lists.get(key)) is None:
                values = lists[key] = []
                room -= len(key) + KEY_OVERHEAD_BYTES
            kind = type(value)
            if kind is str and value.isascii():
                room -= len(value) + VALUE_OVERHEAD_BYTES
            elif not (kind is float or (kind is int and value.bit_length() < 64)):
                text = dumps(value)
                value = loads(text)
                room -= len(text) * BYTES_PER_JSON_CHARACTER
            values.append(value)
            room -= VALUE_OVERHEAD_BYTES
            taken += 1
            if room <= 0:
                break
            if taken == PAIRS_BETWEEN_REPORTS:
                _count(self._attempt, taken)
                taken = 0
        self.room = room
        _count(self._attempt, taken)

    def groups(self) -> Iterator[Groups]:
        """In the order that sorting would have given."""
        lists = self._lists
        filed = [(_encoded(key), ones, lists.pop(key, ())) for key, ones in self._ones.items()]
        filed += [(_encoded(key), 0, values) for key, values in lists.items()]
        filed.sort(key=itemgetter(0))
        for start in range(0, len(filed), BATCH_RECORDS):
            some = filed[start : start + BATCH_RECORDS]
            encoded_keys = [encoded_key for encoded_key, _, _ in some]
            values = [chain(repeat(1, ones), others) for _, ones, others in some]
            yield Groups(encoded_keys, load_all(encoded_keys), values)


def _encoded(key: str | bytes) -> bytes:
    return key if isinstance(key, bytes) else encode_basestring_ascii(key).encode()
