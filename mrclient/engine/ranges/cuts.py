"""Cutting the sorted keys into ranges. A cut is a sampled record with which a part begins.

A group is the records that the step's ordering would send to one reducer: those with one key, or
with the same fields if it partitions by fields. No cut divides a group.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from msgspec import msgpack

from dfswire.errors import JobError
from mrclient.engine.input.lines import excerpt
from mrclient.engine.shuffle.records import Batch, Ordering, Record, by_key, deal

MIN_KEPT_RECORDS = 10_000
KEPT_RECORDS_PER_PART = 50


@dataclass
class _Group:
    first: Record
    weight: float = 0


def choose_cuts(sorted_sample: Iterable[Batch], ordering: Ordering, parts: int) -> bytes:
    """Cuts that give each part about as many records. With too few groups, there are fewer."""
    kept = _thin(sorted_sample, max(MIN_KEPT_RECORDS, KEPT_RECORDS_PER_PART * parts))
    groups = _groups(kept, ordering)
    _cap_heavy_groups(groups, parts)
    cuts: list[Record] = []
    weight_left, taken = sum(group.weight for group in groups), 0.0
    for group in groups:
        parts_left = parts - len(cuts)
        if taken and parts_left > 1 and taken + group.weight / 2 > weight_left / parts_left:
            cuts.append(group.first)
            weight_left, taken = weight_left - taken, 0
        taken += group.weight
    return msgpack.encode(cuts)


class KeyRanges:
    def __init__(self, encoded_cuts: bytes, ordering: Ordering) -> None:
        cuts = msgpack.decode(encoded_cuts, type=list[Record])
        self._ordering = ordering
        self._cuts = list(map(ordering.sort_key, cuts))
        self._group_above = [*(ordering.group_of(key) for key, _ in cuts), None]

    def shares(self, records: Batch, reducers: int) -> list[list[int]]:
        """For each reducer, the indexes of its records, in sorted order."""
        if self._ordering != Ordering():
            ranks = records.ranks(self._ordering.sort_key)
            return deal(ranks, map(self._reducer_of, records.keys, ranks), reducers)
        # A group's records all tie, so none of them sorts below its cut.
        order = records.order(by_key)
        edges = [0, *(bisect_left(order, cut, key=records.keys.__getitem__) for cut in self._cuts)]
        edges += [len(order)] * (reducers - len(self._cuts))
        return [order[start:end] for start, end in pairwise(edges)]

    def _reducer_of(self, key: bytes, rank: Any) -> int:
        part = bisect_right(self._cuts, rank)
        return part + (self._ordering.group_of(key) == self._group_above[part])


def _thin(batches: Iterable[Batch], at_least: int) -> list[Record]:
    """Every n-th record, where n doubles as often as it must to keep memory bounded."""
    kept: list[Record] = []
    stride, seen = 1, 0
    for batch in batches:
        kept += islice(batch, -seen % stride, None, stride)
        seen += len(batch)
        while len(kept) > 2 * at_least:
            kept, stride = kept[::2], stride * 2
    return kept


def _groups(records: list[Record], ordering: Ordering) -> list[_Group]:
    """The stretches of records that must stay together, because they tie or share a group."""
    groups: list[_Group] = []
    stretch_of: dict[object, int] = {}
    last = None
    for record in records:
        group = ordering.group_of(record[0])
        ties = last is not None and ordering.sort_key(last) == ordering.sort_key(record)
        if not ties and stretch_of.get(group) != len(groups):
            groups.append(_Group(record))
        if stretch_of.setdefault(group, len(groups)) != len(groups):
            raise JobError(
                "a total order would divide the records that belong with the key "
                f"{excerpt(record[0])}, because other keys sort between them; "
                "sort first by the fields that the job partitions by"
            )
        groups[-1].weight += 1
        last = record
    return groups


def _cap_heavy_groups(groups: list[_Group], parts: int) -> None:
    """A group heavier than a part fills just one, and the rest share the other parts evenly."""
    heaviest = sorted(groups, key=lambda group: -group.weight)[: parts - 1]
    weight_left = sum(group.weight for group in groups)
    heavy: list[_Group] = []
    for group in heaviest:
        if group.weight <= weight_left / (parts - len(heavy)):
            break
        heavy.append(group)
        weight_left -= group.weight
    for group in heavy:
        group.weight = weight_left / (parts - len(heavy)) or 1
