"""The shuffle's external merge sort: sort a load at a time, spill the loads, and merge them.

A map task does all three, and a reduce task only merges. Where the loads end depends only on the
records. So the same records always make the same bytes, and a map that runs again gives the same
digests.
"""

import heapq
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from dfswire.messages.tasks import Partition
from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.shuffle.records import Batch, Record, SortKey, by_key, memory_loads
from mrclient.engine.shuffle.runs import Run, open_run_file, write_run

LOAD_RECORDS = 16_384
"""A larger sort misses the processor's cache so often that spilling and merging is faster."""
LOAD_RECORDS_PER_REDUCER = 1024
"""With many reducers a load is larger, or its runs would be too short to be worth their cost."""

Divider = Callable[[Batch, int], list[list[int]]]
"""`Ordering.shares`, which divides records by hash, or `KeyRanges.shares`."""

FAN_IN = 48
"""How many runs are read at once. Each costs an open file and a block of memory."""

_Place = tuple[Any, int]
"""Where a record comes in the merge: what it sorts by, and then the number of its run."""


class Sorter:
    """The map side of the shuffle: it partitions and sorts a task's records, in bounded memory."""

    def __init__(
        self, attempt: TaskAttempt, sort_key: SortKey, divide: Divider, folder: Path
    ) -> None:
        self._attempt = attempt
        self._sort_key = sort_key
        self._divide = divide
        self._folder = folder
        self._reducers = 1 if attempt.is_helper else attempt.task.reducers
        self._spill_file = folder / "spills"
        self._spilled_runs: list[list[Run]] = [[] for _ in range(self._reducers)]

    def sort(self, batches: Iterable[Batch], output_file: Path) -> tuple[Partition, ...]:
        """Write one run for each reducer. Full loads are spilled, and the last is never full."""
        most_bytes = self._attempt.memory_bytes
        most_records = max(LOAD_RECORDS, LOAD_RECORDS_PER_REDUCER * self._reducers)
        for load in memory_loads(batches, most_bytes, most_records):
            shares = list(map(load.pick, self._divide(load, self._reducers)))
            if len(load) == most_records or load.counted_bytes() >= most_bytes:
                self._spill(shares)
        return self._finish(shares, output_file)

    def _spill(self, shares: list[Iterator[Batch]]) -> None:
        with open_run_file(self._spill_file, "a", self._attempt.check_room) as stream:
            for spilled, share in zip(self._spilled_runs, shares, strict=True):
                if (written := write_run(share, stream)).size:
                    spilled.append(Run(self._spill_file, written.offset, written.size))
        self._attempt.count(counters.SPILLS)

    def _finish(self, shares: list[Iterator[Batch]], output_file: Path) -> tuple[Partition, ...]:
        """Merge the spills with the last load, which is still in memory."""
        sort_key, attempt = self._sort_key, self._attempt
        partitions = []
        with open_run_file(output_file, "w", attempt.check_room) as stream:
            for spilled, share in zip(self._spilled_runs, shares, strict=True):
                runs = [run.read() for run in merge_down(spilled, sort_key, self._folder, attempt)]
                merged = merge([*runs, share], sort_key)
                partitions.append(write_run(_reporting(merged, attempt.report), stream))
        self._spill_file.unlink(missing_ok=True)  # All of it is in the output file.
        return tuple(partitions)


def plain_merge(runs: Sequence[Iterator[Batch]], sort_key: SortKey) -> Iterator[Record]:
    """The reference for `merge`, a record at a time. Among equal keys, earlier runs come first."""
    return heapq.merge(*map(chain.from_iterable, runs), key=sort_key)


def merge(runs: Sequence[Iterator[Batch]], sort_key: SortKey) -> Iterator[Batch]:
    """Merge many records at a time, which leaves the comparing to `list.sort` and so to C.

    Of the heads in hand, take the one that ends lowest. No record still unread can come before
    its end, so everything up to there can be joined, sorted and let go.
    """
    heads = [_Head(run, number, sort_key) for number, run in enumerate(runs)]
    while len(heads := [head for head in heads if head.records.keys]) > 1:
        end = min([head.last for head in heads])
        givers = [head for head in heads if head.first <= end]
        ready = givers[0].take_up_to(end)
        for head in givers[1:]:
            ready.extend(head.take_up_to(end))
        yield from ready.sorted(sort_key) if givers[1:] else [ready]
    for head in heads:
        yield head.records
        yield from head.run


def merge_down(runs: list[Run], sort_key: SortKey, folder: Path, attempt: TaskAttempt) -> list[Run]:
    """Merge neighbouring runs on disk until few enough are left to be read at once."""
    runs = list(runs)
    start = 0
    while len(runs) > FAN_IN:
        if start >= len(runs) - 1:
            start = 0  # Another pass.
        end = start + min(FAN_IN, len(runs) - FAN_IN + 1)
        merged = merge([run.read() for run in runs[start:end]], sort_key)
        file = folder / f"merged-{os.urandom(8).hex()}"
        with open_run_file(file, "x", attempt.check_room) as stream:
            size = write_run(_reporting(merged, attempt.report), stream).size
        runs[start:end] = [Run(file, 0, size, owns_file=True)]
        start += 1
    return runs


class _Head:
    """The records of a run that have been read and not yet merged."""

    first: _Place
    last: _Place

    def __init__(self, run: Iterator[Batch], number: int, sort_key: SortKey) -> None:
        self.run = run
        self.records = Batch()
        self._number = number
        self._sort_key = sort_key
        self._low_mark = 0
        self._top_up()

    def take_up_to(self, end: _Place) -> Batch:
        rank, number = end
        bisect = bisect_right if self._number <= number else bisect_left
        if self._sort_key is by_key:
            count = bisect(self.records.keys, rank)
        else:
            count = bisect(self.records, rank, key=self._sort_key)
        taken = self.records.take(count)
        self._top_up()
        return taken

    def _top_up(self) -> None:
        """Read on once half of a block has gone, so that every run has much to give each time."""
        records = self.records
        if len(records.keys) <= self._low_mark and (block := next(self.run, None)):
            records.extend(block)
            self._low_mark = len(block.keys) // 2
            self.last = self._sort_key(records[-1]), self._number
        if records.keys:
            self.first = self._sort_key(records[0]), self._number


def _reporting(batches: Iterable[Batch], report: Callable[[], None]) -> Iterator[Batch]:
    """Keep a long merge from looking like a hung task."""
    for batch in batches:
        report()
        yield batch
