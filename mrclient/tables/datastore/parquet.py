"""Parquet. A row group belongs to the piece in which it starts, and footers settle the types."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import polars as pl
import pyarrow  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from dfswire.errors import DfsError
from dfswire.messages.tasks import InputFile, Piece
from dfswire.text import MIB
from mrclient.tables.datastore.source import TableError, TableSource

BATCH_BYTES = 32 * MIB
_OUR_PART = re.compile(r"\bpart-[0-9]{5}\.parquet$")
"""What `write` made reads back as it was. In any other file, NaN is a missing value."""


@dataclass(frozen=True, repr=False, eq=False)
class ParquetSource(TableSource):
    """The source for Parquet files. It guesses nothing, so it is settled from the start."""

    dtypes: Mapping[str, pl.DataType]

    @property
    def stored(self) -> Mapping[str, pl.DataType]:
        return self.dtypes

    def read(self, stream: BinaryIO, piece: Piece, columns: list[str]) -> Iterator[pl.DataFrame]:
        if piece.start == piece.end:
            return
        with _opened(stream, piece.file) as parquet:
            rows_before, keeps_nan = 0, _OUR_PART.search(piece.file.name)
            for index in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(index)
                if not (group.num_rows and piece.start <= _start_of(group) < piece.end):
                    rows_before += group.num_rows
                    continue
                fitting = BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                rows = max(min(self.options.batch_size, fitting), 1)
                for batch in parquet.iter_batches(rows, [index], columns, use_threads=False):
                    table = pl.DataFrame(batch)
                    if not (keeps_nan or self.options.is_exact):
                        table = table.with_columns(pl.selectors.float().fill_nan(None))
                    typed = [self._column(table[name], piece.file, rows_before) for name in columns]
                    yield pl.DataFrame(typed or None, height=batch.num_rows)
                    rows_before += batch.num_rows

    def _column(self, stored: pl.Series, file: InputFile, rows_before: int) -> pl.Series:
        dtype = self.dtypes[stored.name]
        stored = self.options.present(stored)
        if stored.dtype == dtype:
            return stored
        values = stored.cast(dtype, strict=False)
        is_lost = values.is_null() & stored.is_not_null()
        if dtype.is_integer() and stored.dtype.is_numeric():
            is_lost |= values.cast(stored.dtype) != stored  # A cast would cut off a fraction.
        if len(rows := is_lost.arg_true()):
            why = f"{stored[rows[0]]!r} in column {stored.name!r} cannot be read as {dtype}"
            raise TableError(f"row {rows_before + rows[0] + 1}: {why}; see types=", file.name)
        return values


def schema_of(stream: BinaryIO, file: InputFile) -> pl.Schema:
    with _opened(stream, file) as parquet:
        schema = pl.DataFrame(parquet.schema_arrow.empty_table()).schema
        for name in [name for name in schema if schema[name] == pl.Decimal(38, 0)]:
            # Parquet's only way to hold a wide integer, such as a sum.
            schema[name] = pl.Int64() if _fits_64_bits(parquet.metadata, name) else pl.Int128()
    return schema


def _fits_64_bits(footer: Any, column: str) -> bool:
    place = [each.path for each in footer.schema].index(column)
    groups = map(footer.row_group, range(footer.num_row_groups))
    return all(
        known is not None and not (known.has_min_max and max(-known.min, known.max) >= 2**63)
        for known in (group.column(place).statistics for group in groups if group.num_rows)
    )


def common_dtype(column: str, schemas: Mapping[str, pl.Schema]) -> pl.DataType:
    files = {schema[column]: name for name, schema in schemas.items() if schema[column] != pl.Null}
    if len(files) > 1 and not all(dtype.is_numeric() for dtype in files):
        found = " and ".join(f"{dtype} in {name}" for dtype, name in files.items())
        raise TableError(f"column {column!r} is {found}; choose one with types=")
    empties = [pl.DataFrame(schema={column: dtype}) for dtype in files or [pl.Null()]]
    return pl.concat(empties, how="vertical_relaxed").schema[column]


def _start_of(group: Any) -> int:
    first = group.column(0)
    return int(first.dictionary_page_offset or first.data_page_offset)


@contextmanager
def _opened(stream: BinaryIO, file: InputFile) -> Iterator[Any]:
    try:
        yield pyarrow.parquet.ParquetFile(stream, buffer_size=MIB, pre_buffer=False)
    except DfsError:
        raise
    except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
        raise TableError(f"cannot be read as Parquet: {error}", file.name) from None
