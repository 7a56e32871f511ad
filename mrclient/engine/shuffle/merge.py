"""Merging sorted runs in bounded memory. Among equal keys, an earlier run's records come first."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast

from mrclient.engine.shuffle.records import Batch, SortKey
from mrclient.engine.shuffle.runs import Run, write_run

FAN_IN = 48
"""How many runs are read at once. Each costs an open file and a block of memory."""


def merge(runs: Sequence[Iterator[Batch]], sort_key: SortKey) -> Iterator[Batch]:
    """Merge a block at a time, which leaves the comparing to `list.sort` and so to C.

    Of the blocks in hand, take the one that ends lowest. No record still unread can sort before
    its end, so everything up to there can be joined, sorted and let go. Records that tie with that
    end wait if they are in a later run, since the lowest run may have more of the same key.
    """
    heads = [(block, run) for run in runs if (block := next(run, None))]
    while len(heads) > 1:
        ends = [sort_key(block[-1]) for block, _ in heads]
        lowest = ends.index(min(ends))
        ready: Batch = []
        for index, (block, _) in enumerate(heads):
            bisect = bisect_right if index <= lowest else bisect_left
            cut = bisect(block, ends[lowest], key=sort_key)
            ready += block[:cut]
            del block[:cut]
        ready.sort(key=sort_key)
        yield ready

        block, run = heads[lowest]
        block += next(run, ())
        if not block:
            del heads[lowest]
    for block, run in heads:
        yield block
        yield from run


def merge_down(
    runs: list[Run], sort_key: SortKey, folder: Path, report: Callable[[], None]
) -> list[Run]:
    """Merge neighbouring runs on disk until few enough are left to be read at once."""
    runs = list(runs)
    start = 0
    while len(runs) > FAN_IN:
        if start >= len(runs) - 1:
            start = 0  # Another pass.
        end = start + min(FAN_IN, len(runs) - FAN_IN + 1)
        merged = merge([run.read() for run in runs[start:end]], sort_key)
        with NamedTemporaryFile(dir=folder, prefix="merged-", delete=False) as file:
            size = write_run(reporting(merged, report), cast(BinaryIO, file)).size
        runs[start:end] = [Run(Path(file.name), 0, size, owns_file=True)]
        start += 1
    return runs


def reporting(batches: Iterable[Batch], report: Callable[[], None]) -> Iterator[Batch]:
    """Keep a long merge from looking like a hung task."""
    for batch in batches:
        report()
        yield batch
