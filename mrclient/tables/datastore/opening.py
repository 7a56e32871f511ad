"""Opening a table: telling its files' format, and making a first source from their heads."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import starmap
from pathlib import PurePath
from typing import BinaryIO

import polars as pl

from dfswire.errors import NotFound, PermissionDenied
from dfswire.messages.tasks import InputFile, Piece
from mrclient.engine.input import compression
from mrclient.engine.input.splits import is_compressed
from mrclient.submit.inputs import Dfs, Input, Opener
from mrclient.tables.datastore import partitions
from mrclient.tables.datastore.blocks import as_stored
from mrclient.tables.datastore.delimited import Delimited
from mrclient.tables.datastore.jsonl import ONE_A_LINE
from mrclient.tables.datastore.kinds import Kind
from mrclient.tables.datastore.layout import find_layout
from mrclient.tables.datastore.options import Format, Options, require_columns
from mrclient.tables.datastore.source import TableError, TableSource
from mrclient.tables.datastore.text_source import Evidence, TextSource

_SUFFIXES: dict[Format, list[str]] = {
    "csv": [".csv"],
    "tsv": [".tsv", ".tab"],
    "jsonl": [".json", ".jsonl", ".ndjson"],
    "parquet": [".parquet"],
    "text": [".log", ".txt"],
}
SCHEMA_FILE = "_schema"
"""Beside our own output: the table with no rows, in Arrow's file format."""
_BINARY = {"mat": "MATLAB", "npy": "NumPy", "dta": "Stata", "pkl": "a pickle", "sqlite": "SQLite"}
_FOREIGN = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "an Excel workbook; save the table as CSV"),
    **dict.fromkeys((".feather", ".arrow"), "Feather; use polars.read_ipc(…).write_parquet(…)"),
    **{f".{suffix}": f"{name}; save the table as CSV" for suffix, name in _BINARY.items()},
    ".orc": "ORC; use pandas.read_orc(…).to_parquet(…)",
}
_OF_CSV = ("delimiter", "decimal", "header", "names", "units_rows", "totals")
_OF_TEXT = ("encoding", "date_format", "skip_rows", "footer_rows")
_IDLE_OPTIONS = {"jsonl": _OF_CSV, "text": _OF_CSV, "parquet": _OF_CSV + _OF_TEXT}


def as_written(options: Options, paths: Sequence[str], inputs: list[Input], dfs: Dfs) -> Options:
    """With the schema that was saved with the files, if all are parts of outputs that agree on it.

    A `key=value` folder around the outputs adds its column, unless `paths` spell that folder out.
    """

    @cache
    def schema_in(folder: str, is_local: bool) -> pl.Schema | None:
        with suppress(OSError, NotFound, PermissionDenied, pl.exceptions.PolarsError):
            path = posixpath.join(folder, SCHEMA_FILE)
            with open(path, "rb") if is_local else dfs.fs.open(path, "rb") as stream:
                return pl.read_ipc(stream.read()).schema
        above, name = posixpath.split(folder)
        return schema_in(above, is_local) if "=" in name else None

    if not all(PurePath(path).name.startswith("part-") for path, _ in inputs):
        return options
    written, *others = (schema_in(posixpath.dirname(path), is_local) for path, is_local in inputs)
    if written is None or any(other != written for other in others):
        return options
    spelt = partitions.folder_cells([re.split(r"[*?[{]", f"{path}/")[0] for path in paths])
    fixed = [*written, *(cells.name for cells in spelt if cells.n_unique() == 1)]
    added = partitions.folder_cells([path for path, _ in inputs]).drop(fixed, strict=False)
    select = options.select or (*written, *added.columns)
    return replace(options, select=select, types={**written, **options.types}, is_exact=True)


def open_table(files: Sequence[InputFile], open_file: Opener, options: Options) -> TableSource:
    names = [file.name for file in files]
    cells = partitions.folder_cells(names)
    filled = [file for file in files if file.size] or files
    formats = {file: options.format or _format_of(file, open_file, options) for file in filled}
    first, format = filled[0], formats[filled[0]]
    for file, other in formats.items():
        if other != format and {other, format} != {"csv", "tsv"}:
            why = f"is {other}, but {first.name} is {format}; narrow the path, or pass format="
            raise TableError(why, file.name)
    if format == "jsonl" and len(filled) == 1 and not options.format:
        _refuse_document(first, open_file, options)
    for name in _IDLE_OPTIONS.get(format, ()):
        if getattr(options, name) not in (None, {}):
            raise TableError(f"is read as {format}, where {name}= means nothing", first.name)
    if format == "parquet":
        from mrclient.tables.datastore import parquet  # Only this needs pyarrow.

        schemas = {p.file.name: parquet.schema_of(s, p.file) for s, p in whole(filled, open_file)}
        stored = _common_columns(schemas, options, cells.columns)
        dtypes = {n: options.types.get(n) or parquet.common_dtype(n, schemas) for n in stored}
        source: TableSource = parquet.ParquetSource(options, dtypes)
    else:
        formats = dict.fromkeys(files, format) | formats
        source = _open_text(formats, open_file, options, cells.columns)
    given = [partitions.typed(c, names, options) for c in cells if c.name not in source.stored]
    folders = pl.DataFrame(given or None, height=len(names))
    return replace(source, folders=folders, folder_rows={n: row for row, n in enumerate(names)})


def whole(files: Iterable[InputFile], open_file: Opener) -> Iterator[tuple[BinaryIO, Piece]]:
    """Each file as one piece, open until the next is asked for."""
    for file in files:
        with open_file(file) as stream:
            yield stream, Piece(file, 0, file.size)


def _format_of(file: InputFile, open_file: Opener, options: Options) -> Format:
    name = PurePath(file.name.lower().removesuffix(".zip"))
    if name.suffix in _FOREIGN:
        raise TableError(f"is {_FOREIGN[name.suffix]}", file.name)
    suffix = (name.with_suffix("") if is_compressed(file) else name).suffix
    format = next((format for format, known in _SUFFIXES.items() if suffix in known), None)
    if format == "text" and (options.delimiter or set(options.columns_named) - {"line"}):
        return "csv"
    if format:
        return format
    with open_file(file) as stream:
        if compression.format_of(stream, file) is compression.PARQUET:
            return "parquet"
        head = as_stored(stream, file, options.encoding).head(stream)
    return "jsonl" if head.lstrip().startswith((b"{", b"[{")) else "csv"


def _refuse_document(file: InputFile, open_file: Opener, options: Options) -> None:
    if {".jsonl", ".ndjson"} & set(PurePath(file.name.lower()).suffixes):
        return
    with open_file(file) as stream:
        head = as_stored(stream, file, options.encoding).head(stream).strip()
    if head.startswith(b"{") and b"\n" not in head and re.search(rb'": ?[\[{]', head):
        raise TableError(f'{ONE_A_LINE}; if it is all one row, pass format="jsonl"', file.name)


def _open_text(
    formats: Mapping[InputFile, Format], open_file: Opener, options: Options, keys: list[str]
) -> TableSource:
    """The types are guessed from the head of the first file that has any rows."""
    if "text" in formats.values():
        options = replace(options, types={"line": pl.String(), **options.types})
    layouts = {
        piece.file.name: find_layout(stream, piece.file, formats[piece.file], options)
        for stream, piece in whole(formats, open_file)
    }
    source = TextSource(replace(options, select=None), layouts, {})
    for stream, piece in whole(formats, open_file):
        syntax = layouts[name := piece.file.name].syntax
        # Where commas part the fields, points are the decimal marks. Otherwise the columns tell.
        is_open = isinstance(syntax, Delimited) and syntax.delimiter != "," and not options.is_exact
        wanted = options.select if syntax.columns and not is_open else None
        found = source.head_evidence(stream, name, wanted)
        source = replace(source, evidence=found, usual_mark=_only_mark(found) if is_open else ".")
        if any(found.values()):
            break
    headers = {name: [*filter(None, layout.syntax.columns)] for name, layout in layouts.items()}
    if "jsonl" in formats.values():
        # With no header, only all of the data can tell a rare key from a misspelt one.
        if not (source.evidence and set(options.columns_named) <= {*source.evidence, *keys}):
            source = source.settled(starmap(source.survey, whole(formats, open_file)))
        headers[name] = list(source.evidence or (options.types if options.is_exact else ()))
    evidence = {n: source.evidence.get(n, {}) for n in _common_columns(headers, options, keys)}
    return replace(source, options=options, evidence=evidence)


def _common_columns(
    headers: Mapping[str, Collection[str]], options: Options, keys: list[str]
) -> list[str]:
    """The stored columns to read. A file with none has no rows, like an empty part of an output."""
    if not (first := next(filter(headers.get, headers), None)):
        raise TableError("is empty, so it has no columns", next(iter(headers)))
    require_columns(options.columns_named, [*headers[first], *keys], first)
    columns = [name for name in headers[first] if name in (options.select or [name])]
    for name, header in headers.items():
        if header and options.select:
            require_columns(columns, header, name)
        elif header and (odd := set(header) ^ set(columns)):
            why = f"differs from {first} in the columns {sorted(odd)}; select= those they share"
            raise TableError(why, name)
    return columns


def _only_mark(evidence: Evidence) -> str | None:
    kinds = {kind for column in evidence.values() if Kind.TEXT not in column for kind in column}
    has_points, has_commas = Kind.DECIMAL_POINT in kinds, Kind.DECIMAL_COMMA in kinds
    return None if has_points == has_commas else "." if has_points else ","
