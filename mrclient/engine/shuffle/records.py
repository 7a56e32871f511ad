"""What the shuffle carries, and the order in which it delivers it."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
from typing import Any, Self

import msgspec
from xxhash import xxh3_64_intdigest

Record = tuple[bytes, bytes]
"""A key and a value, encoded as the program sees fit."""
SortKey = Callable[[Record], Any]

BATCH_BYTES = 256 << 10
BATCH_RECORDS = 1024
RECORD_OVERHEAD_BYTES = 150
"""What Python spends on two `bytes` objects, their places in lists, and sorting them."""

by_key: SortKey = itemgetter(0)
by_key_and_value: SortKey = itemgetter(0, 1)


class Batch(msgspec.Struct):
    """Some records, which move together so that the loops over them run in C.

    It reads like a list of records, but keeps two columns, which saves a tuple for each.
    """

    keys: list[bytes] = []
    values: list[bytes] = []

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        records = list(records)
        return cls([key for key, _ in records], [value for _, value in records])

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Record]:
        return zip(self.keys, self.values, strict=True)

    def __getitem__(self, index: int) -> Record:
        return self.keys[index], self.values[index]

    def extend(self, other: "Batch") -> None:
        self.keys += other.keys
        self.values += other.values

    def part(self, start: int, end: int) -> "Batch":
        return Batch(self.keys[start:end], self.values[start:end])

    def take(self, count: int) -> "Batch":
        """Remove the first records, and return them."""
        taken = self.part(0, count)
        del self.keys[:count], self.values[:count]
        return taken

    def counted_bytes(self) -> int:
        """The memory that it takes. It is counted, not measured, so a rerun spills alike."""
        payload = sum(map(len, self.keys)) + sum(map(len, self.values))
        return payload + RECORD_OVERHEAD_BYTES * len(self)

    def ranks(self, sort_key: SortKey) -> list[Any]:
        """What each record sorts by."""
        return self.keys if sort_key is by_key else list(map(sort_key, self))

    def order(self, sort_key: SortKey) -> list[int]:
        """The records' indexes, in the order of a stable sort."""
        return sorted(range(len(self)), key=self.ranks(sort_key).__getitem__)

    def pick(self, indexes: list[int]) -> Iterator["Batch"]:
        """Those records, a few at a time, so that they are still in the cache when used."""
        for start in range(0, len(indexes), BATCH_RECORDS):
            some = indexes[start : start + BATCH_RECORDS]
            if len(some) == 1:  # `itemgetter` would not give a tuple.
                yield self.part(some[0], some[0] + 1)
            else:
                gather = itemgetter(*some)
                yield Batch(list(gather(self.keys)), list(gather(self.values)))

    def sorted(self, sort_key: SortKey) -> Iterator["Batch"]:
        return self.pick(self.order(sort_key))


def memory_loads(
    batches: Iterable[Batch], memory_bytes: int, most_records: int = sys.maxsize
) -> Iterator[Batch]:
    """Join batches into loads. Each is full but the last, which may even be empty.

    The cut is by record, since the size of a batch from a pipe depends on timing. There is only
    one load, which is emptied and filled again.
    """
    load, room = Batch(), memory_bytes
    for batch in batches:
        while (size := batch.counted_bytes()) >= room or len(load) + len(batch) >= most_records:
            count = most_records - len(load)
            if size >= room:
                sizes = (len(key) + len(value) + RECORD_OVERHEAD_BYTES for key, value in batch)
                count = min(count, bisect_left(list(accumulate(sizes)), room) + 1)
            load.extend(batch.part(0, count))
            yield load
            del load.keys[:], load.values[:]
            batch, room = batch.part(count, len(batch)), memory_bytes
        load.extend(batch)
        room -= size
    yield load


@dataclass(frozen=True)
class Ordering:
    """A step's rules for the shuffle: which reducer gets a record, and in what order."""

    partition: Callable[[bytes], int] = xxh3_64_intdigest
    """Of a key. Taken modulo the number of reducers, it picks one of them."""
    sort_key: SortKey = by_key
    partitioned_by: Callable[[bytes], bytes] | None = None
    """The part of a key that `partition` hashes, where its hash is too weak to stand for it."""

    @property
    def group_of(self) -> Callable[[bytes], object]:
        """Of a key. Keys for which it is equal must meet in one reducer."""
        return self.partitioned_by or self.partition

    def shares(self, records: Batch, reducers: int) -> list[list[int]]:
        """For each reducer, the indexes of its records, in sorted order."""
        if reducers == 1:
            return [records.order(self.sort_key)]
        partition = self.partition
        owners = [partition(key) % reducers for key in records.keys]
        return deal(records.ranks(self.sort_key), owners, reducers)


def deal(ranks: list[Any], owners: Iterable[int], reducers: int) -> list[list[int]]:
    """Give each record's index to the reducer that owns it, and sort each one's by rank."""
    shares: list[list[int]] = [[] for _ in range(reducers)]
    for index, owner in enumerate(owners):
        shares[owner].append(index)
    for share in shares:
        share.sort(key=ranks.__getitem__)
    return shares
