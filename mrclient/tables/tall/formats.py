"""The formats that `write` makes: what each can hold, and how a task's rows become its part.

A `_schema` beside the parts has the types, so a datastore guesses nothing when it reads them back.
Parquet has its own types, and gets one only if those fall short: polars refuses such a folder.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from dfswire.text import MIB
from mrclient.submit.committer import scratch_folder
from mrclient.tables.datastore.opening import SCHEMA_FILE
from mrclient.tables.datastore.partitions import NO_VALUE
from mrclient.tables.job.folder import Output, partition_folder
from mrclient.tables.tall.arithmetic import leaf_types
from mrclient.tables.tall.blocks import BLOCK_BYTES, Blocks, joined
from mrclient.tables.tall.nodes import is_text
from mrclient.tables.tall.sort import Order, sorted_blocks

ROW_GROUP_BYTES = 16 * MIB
ZSTD_LEVEL = 1
"""Polars' default is 3, which makes writing Parquet take over half as long again."""

_TITLES = {"csv": "CSV", "tsv": "TSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
_BY_SUFFIX = {
    **{format: format for format in _TITLES},
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
}
_FOREIGN_SUFFIXES = {
    *("xls", "xlsx", "xlsm", "xlsb", "ods", "json", "xml", "html", "yaml", "yml", "sql"),
    *("arrow", "feather", "ipc", "orc", "avro", "db", "sqlite", "sqlite3", "duckdb"),
    *("h5", "hdf", "hdf5", "nc", "mat", "npy", "npz", "pkl", "pickle", "rds", "dta", "sav"),
    *("geojson", "shp", "rda", "rdata", "sas7bdat", "delta", "iceberg", "lance", "pdf"),
    *("gz", "gzip", "bz2", "xz", "zst", "zstd", "lz4", "snappy", "zip", "tar", "tgz", "7z"),
}
_WIDE = (pl.Int128, pl.UInt128)


def format_for(folder: str, asked: str | None) -> str:
    """The one that was asked for, or that the folder's name says. They must not disagree."""
    if asked is not None and asked not in _TITLES:
        raise BadRequest(f"the format must be one of {', '.join(_TITLES)}, not {asked!r}")
    suffix = PurePath(folder).suffix.lower().removeprefix(".")
    if suffix in _FOREIGN_SUFFIXES and (suffix, asked) != ("json", "jsonl"):
        endings = ", ".join(f".{format}" for format in _TITLES)
        raise BadRequest(f"write cannot make .{suffix}; end the name with one of {endings}", folder)
    named = _BY_SUFFIX.get(suffix)
    if asked and named and asked != named:
        raise BadRequest(f"the name says {_TITLES[named]}, but format= says {asked!r}", folder)
    return asked or named or "csv"


@dataclass(frozen=True)
class Parts:
    """How one table is written. Making this refuses the types that the format cannot hold."""

    empty: pl.DataFrame
    format: str
    partition_by: Sequence[str]

    def __post_init__(self) -> None:
        if len(self.partition_by) == self.empty.width:
            raise BadRequest("partition_by must leave at least one column for the files")
        for name, dtype in self.empty.schema.items():
            names_folders = dtype.is_integer() or is_text(dtype) or dtype in (pl.Boolean, pl.Date)
            if name in self.partition_by and not names_folders:
                raise BadRequest(
                    f"{name!r} is {dtype}, but partition_by takes only integers, text, dates and "
                    "true or false; first cast it, or compute such a column"
                )
            if not name:
                raise BadRequest("a column has no name; rename it")
            if not _holds(self.format, dtype):
                advice = "write Parquet, or " * _holds("parquet", dtype)
                raise BadRequest(
                    f"{name!r} is {dtype}, which cannot be written to {_TITLES[self.format]}; "
                    f"{advice}first cast or drop it"
                )

    def output(self, folder: str, overwrite: bool) -> Output:
        schema = io.BytesIO()
        self.empty.write_ipc(schema)
        has_subfolders = bool(self.partition_by)
        has_wide = any(dtype in (*_WIDE, pl.Decimal(38, 0)) for dtype in self.empty.dtypes)
        has_folder_columns = has_subfolders or "=" in folder
        needs_schema = self.format != "parquet" or has_folder_columns or has_wide
        files = {SCHEMA_FILE: schema.getvalue()} if needs_schema else {}
        with scratch_folder() as scratch:
            no_rows = b"".join(self._part(self.empty, (), scratch)) if has_subfolders else None
        return Output(folder, f".{self.format}", overwrite, has_subfolders, files, no_rows)

    def encode(self, pairs: Iterable[tuple[Any, pl.DataFrame]]) -> Iterator[Any]:
        """The job's `write`: a task's bytes, each with its subfolder if there are any."""
        rows = (block[self.empty.columns] for _, block in pairs)
        with scratch_folder(Path.cwd()) as scratch:
            if not self.partition_by:
                yield from self._part(self.empty, rows, scratch)
                return
            # Sorted, so that a task makes one file at a time, however many it has to make.
            rows_in_order = sorted_blocks(rows, Order.ascending(*self.partition_by), scratch)
            empty = self.empty.drop(self.partition_by)
            for subfolder, shares in groupby(self._shares(rows_in_order), itemgetter(0)):
                for data in self._part(empty, map(itemgetter(1), shares), scratch):
                    yield subfolder, data

    def _shares(self, blocks: Blocks) -> Iterator[tuple[str, pl.DataFrame]]:
        for block in blocks:
            _check_text_holds(block[list(self.partition_by)], "a folder's name")
            shares = block.partition_by(self.partition_by, include_key=False, as_dict=True)
            for values, share in shares.items():
                if NO_VALUE in values:
                    raise BadRequest(f"in a folder's name, {NO_VALUE} means a missing value")
                yield partition_folder(dict(zip(self.partition_by, values, strict=True))), share

    def _part(self, empty: pl.DataFrame, blocks: Blocks, scratch: Path) -> Iterator[bytes]:
        if self.format == "parquet":
            yield from _as_parquet(empty, blocks, scratch)
            return
        for block in chain([empty], joined(blocks, BLOCK_BYTES)):
            _check_text_holds(block, _TITLES[self.format])
            # An old local offset may have seconds, which the text would leave out.
            rows = block.with_columns(
                pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
            )
            if self.format == "jsonl":
                yield _as_json_lines(rows)
            else:
                yield _as_csv(rows, "," if self.format == "csv" else "\t", block is empty)


def _holds(format: str, dtype: pl.DataType) -> bool:
    leaves = leaf_types(dtype)
    if not leaves or pl.Object in leaves or (dtype.is_nested() and any(e in _WIDE for e in leaves)):
        return False
    if format == "parquet":
        return True
    if dtype.is_nested():
        is_plain = (e.is_integer() or e.is_float() or e in (pl.String, pl.Boolean) for e in leaves)
        return format == "jsonl" and all(is_plain) and "Array(" not in str(dtype)
    others = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Null)
    return dtype.is_numeric() or is_text(dtype) or dtype in others


def _check_text_holds(rows: pl.DataFrame, where: str) -> None:
    """Refuse the few values that would not read back, though their type does."""
    for column in rows:
        if column.dtype in (pl.Date, pl.Datetime):
            is_lost, what = ~column.dt.year().is_between(1, 9999), "a year outside 1 to 9999"
        elif column.dtype == pl.Time:
            is_lost, what = column.dt.nanosecond() % 1000 > 0, "a time finer than a microsecond"
        elif column.dtype.is_nested():
            is_lost, what = pl.Series([_has_non_finite(column)]), "NaN or infinity within it"
        else:
            continue
        if is_lost.any():
            raise BadRequest(f"{column.name!r} has {what}, which {where} cannot hold; use Parquet")


def _has_non_finite(values: pl.Series) -> bool:
    if values.dtype == pl.Struct:
        return any(map(_has_non_finite, values.struct.unnest()))
    if values.dtype.is_nested():
        return _has_non_finite(values.explode())
    return values.dtype.is_float() and not values.is_finite().all()


def _as_csv(rows: pl.DataFrame, delimiter: str, has_header: bool) -> bytes:
    """Text is in quotes, which tells an empty string from a missing value."""
    # A missing value on its own is a blank line, which pandas skips. Only text has no other way.
    missing = '""' if rows.width == 1 and not is_text(rows.dtypes[0]) else ""
    text = io.BytesIO()
    rows.write_csv(
        text,
        include_header=has_header,
        separator=delimiter,
        quote_style="non_numeric",
        null_value=missing,
    )
    return text.getvalue()


def _as_json_lines(rows: pl.DataFrame) -> bytes:
    """Polars would write NaN and infinity as null, so the objects are put together here."""

    def member(column: pl.Series) -> pl.Series:
        text = column.to_frame().to_struct().struct.json_encode().str.slice(1).str.strip_suffix("}")
        if not _has_non_finite(column):
            return text
        tokens = column.cast(pl.String).str.replace("inf", "Infinity")
        return text.zip_with(
            column.is_finite().fill_null(True), text.str.strip_suffix("null") + tokens
        )

    if not rows.height:
        return b""
    members = pl.concat_str([pl.lit(member(column)) for column in rows], separator=",")
    return str(pl.select(("{" + members + "}" + "\n").str.join("")).item()).encode()


def _as_parquet(empty: pl.DataFrame, blocks: Blocks, scratch: Path) -> Iterator[bytes]:
    """Polars cannot append to a Parquet file, but it can stream one from files on disk."""
    # Only polars can read its own 128-bit integers from Parquet.
    portable = pl.col(*_WIDE).cast(pl.Decimal(38, 0))
    with scratch_folder(scratch) as folder:
        spooled, group_rows = [], 1
        for number, rows in enumerate(joined(chain([empty], blocks), ROW_GROUP_BYTES)):
            spooled.append(folder / f"rows-{number}.arrow")
            rows.with_columns(portable).write_ipc(spooled[-1])
            group_rows = max(group_rows, rows.height)
        part = folder / "part.parquet"
        pl.scan_ipc(spooled, glob=False).sink_parquet(
            part, compression_level=ZSTD_LEVEL, row_group_size=group_rows
        )
        with part.open("rb") as file:
            while data := file.read(MIB):
                yield data
