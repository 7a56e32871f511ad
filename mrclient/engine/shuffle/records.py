"""What the shuffle carries, and the order in which it delivers it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

from xxhash import xxh3_64_intdigest

Record = tuple[bytes, bytes]
"""A key and a value, encoded as the program sees fit."""
Batch = list[Record]
"""Records move in batches, so that the loops over them run in C."""
SortKey = Callable[[Record], Any]

BATCH_BYTES = 256 << 10
RECORD_OVERHEAD_BYTES = 150
"""What Python spends on a tuple, two `bytes` objects and a place in a list."""

by_key: SortKey = itemgetter(0)
by_key_and_value: SortKey = itemgetter(0, 1)


@dataclass(frozen=True)
class Ordering:
    partition: Callable[[bytes], int] = xxh3_64_intdigest
    """Of a key. Taken modulo the number of reducers, it picks one of them."""
    sort_key: SortKey = by_key
    partitioned_by: Callable[[bytes], bytes] | None = None
    """The part of a key that `partition` hashes, where its hash is too weak to stand for it."""

    @property
    def group_of(self) -> Callable[[bytes], object]:
        """Of a key. Keys for which it is equal must meet in one reducer."""
        return self.partitioned_by or self.partition


def counted_bytes(batch: Batch) -> int:
    """The memory that a batch takes. It is counted, not measured, so a rerun spills alike."""
    return sum(map(len, chain.from_iterable(batch))) + RECORD_OVERHEAD_BYTES * len(batch)
