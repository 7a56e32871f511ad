"""Gathering a mapper's pairs by key. A record of the shuffle is a key with some of its values."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from mrclient.engine.shuffle.records import RECORD_OVERHEAD_BYTES, Batch, Record, by_key
from mrclient.tables.running.tasks.keys import encode_key

Pair = tuple[Any, Any]

VALUE_OVERHEAD_BYTES = 64
_SMALL_AND_IMMUTABLE = {bool, int, float, type(None)}


class Group(NamedTuple):
    order: bytes
    key: Any
    values: Iterator[Any]


class _Snapshot(bytes):
    """A value as it was when yielded, since its owner may change it. It unpickles as the value."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (bytes(self),)


class Held:
    """Pairs by encoded key, which unlike the key itself tells 1 from 1.0 and knows NaN again."""

    def __init__(self) -> None:
        self._groups: dict[bytes, tuple[Any, list[Any]]] = {}
        self.pairs = 0
        self.counted_bytes = 0

    def add(self, key: Any, value: Any) -> None:
        order = encode_key(key)
        if (group := self._groups.get(order)) is None:
            group = self._groups[order] = key, []
            self.counted_bytes += 2 * (len(order) + RECORD_OVERHEAD_BYTES)
        if type(value) not in _SMALL_AND_IMMUTABLE:
            value = _Snapshot(cloudpickle.dumps(value))
            self.counted_bytes += len(value)
        group[1].append(value)
        self.pairs += 1
        self.counted_bytes += VALUE_OVERHEAD_BYTES

    def groups(self) -> Iterator[Group]:
        for order, (key, values) in self._groups.items():
            yield Group(order, key, map(_restored, values))

    def records(self) -> Iterator[tuple[Any, Record]]:
        """Each with its key."""
        for order, group in self._groups.items():
            yield group[0], (order, cloudpickle.dumps(group))


def _restored(value: Any) -> Any:
    return pickle.loads(value) if type(value) is _Snapshot else value


def shuffled_groups(batches: Iterable[Batch]) -> Iterator[Group]:
    """A reducer's input. Values are unpickled when asked for, so a key may have any number."""
    for order, records in groupby(chain.from_iterable(batches), by_key):
        unpickled = (pickle.loads(pickled) for _, pickled in records)
        key, first_values = next(unpickled)
        later_values = chain.from_iterable(values for _, values in unpickled)
        yield Group(order, key, chain(first_values, later_values))
