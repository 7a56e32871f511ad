"""Turning a task's rows into the bytes of its part file."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from dfswire.text import MIB
from mrclient.tables.tall.work.blocks import joined

ROW_GROUP_BYTES = 16 * MIB

Encoder = Callable[[pl.DataFrame, Iterable[pl.DataFrame], Path], Iterator[bytes]]
"""Takes the table with no rows, its blocks, and a scratch folder."""


def as_csv(empty: pl.DataFrame, blocks: Iterable[pl.DataFrame], scratch: Path) -> Iterator[bytes]:
    # A row whose only value is missing would be a blank line, which readers skip.
    missing = '""' if empty.width == 1 else ""
    for block in chain([empty], blocks):
        text = io.BytesIO()
        block.write_csv(text, include_header=block is empty, null_value=missing)
        yield text.getvalue()


def as_parquet(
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


ENCODERS: dict[str, Encoder] = {"csv": as_csv, "parquet": as_parquet}
