"""A table in transit is a stream of blocks: DataFrames of a modest size, none of them empty.

An encoder turns a task's blocks into the bytes of its part file.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from dfswire.text import KIB, MIB

BLOCK_BYTES = MIB
FRAME_OVERHEAD_BYTES = 2 * KIB
CELL_OVERHEAD_BYTES = 8
"""Polars' estimate leaves out the 16 bytes with which it points at each string."""

ROW_GROUP_BYTES = 16 * MIB

Encoder = Callable[[pl.DataFrame, Iterable[pl.DataFrame], Path], Iterator[bytes]]
"""Takes the table with no rows, its blocks, and a scratch folder."""


def size_bytes(frame: pl.DataFrame) -> int:
    cells = frame.height * frame.width
    return int(frame.estimated_size()) + cells * CELL_OVERHEAD_BYTES + FRAME_OVERHEAD_BYTES


def blocks_of(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return frame.iter_slices(max(frame.height * BLOCK_BYTES // size_bytes(frame), 1))


def joined(frames: Iterable[pl.DataFrame], min_bytes: int) -> Iterator[pl.DataFrame]:
    """Join neighbours until each is that large, since a call to polars has a fixed cost."""
    held, held_bytes = [], 0
    for frame in frames:
        held.append(frame)
        held_bytes += size_bytes(frame)
        if held_bytes >= min_bytes:
            frame, held, held_bytes = pl.concat(held, rechunk=True), [], 0
            yield frame
    if held:
        yield pl.concat(held, rechunk=True)


def first_rows(blocks: Iterable[pl.DataFrame], count: int) -> Iterator[pl.DataFrame]:
    for block in blocks if count else ():
        yield block.head(count)
        count -= block.height
        if count <= 0:
            return


def side_by_side(streams: Sequence[Iterator[pl.DataFrame]]) -> Iterator[list[pl.DataFrame]]:
    """Cut streams of equally many rows at the same places."""
    heads = [pl.DataFrame()] * len(streams)
    while True:
        heads = [
            head if head.height else next(stream, head)
            for head, stream in zip(heads, streams, strict=True)
        ]
        rows = min(head.height for head in heads)
        if not rows:
            return
        yield [head.head(rows) for head in heads]
        heads = [head.slice(rows) for head in heads]


def _as_csv(empty: pl.DataFrame, blocks: Iterable[pl.DataFrame], scratch: Path) -> Iterator[bytes]:
    # A row whose only value is missing would be a blank line, which readers skip.
    missing = '""' if empty.width == 1 else ""
    for block in chain([empty], blocks):
        text = io.BytesIO()
        block.write_csv(text, include_header=block is empty, null_value=missing)
        yield text.getvalue()


def _as_parquet(
    empty: pl.DataFrame, blocks: Iterable[pl.DataFrame], scratch: Path
) -> Iterator[bytes]:
    """Polars cannot append to a Parquet file, but it can stream one from files on disk."""
    spooled, group_rows = [], 1
    for number, rows in enumerate(joined(chain([empty], blocks), ROW_GROUP_BYTES)):
        spooled.append(scratch / f"rows-{number}.arrow")
        rows.write_ipc(spooled[-1], compression="lz4")
        group_rows = max(group_rows, rows.height)
    part = scratch / "part.parquet"
    pl.scan_ipc(spooled, glob=False).sink_parquet(part, row_group_size=group_rows)
    with part.open("rb") as file:
        while data := file.read(MIB):
            yield data


ENCODERS: dict[str, Encoder] = {"csv": _as_csv, "parquet": _as_parquet}
