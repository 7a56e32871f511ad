"""A table in transit is a stream of blocks: DataFrames of a modest size, none of them empty."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import mkstemp
from typing import Any

import polars as pl

from dfswire.text import KIB, MIB

BLOCK_BYTES = MIB
FRAME_OVERHEAD_BYTES = 2 * KIB
CELL_OVERHEAD_BYTES = 8
"""Polars' estimate leaves out the 16 bytes with which it points at each string."""

Blocks = Iterable[pl.DataFrame]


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


class Compressed:
    """A block that is pickled with LZ4, and unpickles as the block itself."""

    def __init__(self, block: pl.DataFrame) -> None:
        self._block = block

    def __reduce__(self) -> tuple[Any, ...]:
        stream = self._block.write_ipc_stream(None, compression="lz4")
        return pl.read_ipc_stream, (stream.getvalue(),)


class Spool:
    """Blocks that wait in a file of a scratch folder."""

    def __init__(self, folder: Path) -> None:
        descriptor, name = mkstemp(dir=folder)
        os.close(descriptor)
        self._path = Path(name)

    def extend(self, blocks: Iterable[pl.DataFrame]) -> None:
        with self._path.open("ab") as file:
            for block in blocks:
                pickle.dump(block, file)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    def drain(self) -> Iterator[pl.DataFrame]:
        """Read them for the last time."""
        yield from self
        self._path.unlink()
