"""Telling a table's format, and making the first source for it from its files' heads."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import BinaryIO

import polars as pl

from dfswire.messages.tasks import InputFile, Piece
from mrclient.engine.input import compression
from mrclient.engine.input.splits import is_compressed
from mrclient.tables.datastore.options import Format, Options, require_columns, same_columns
from mrclient.tables.datastore.source import Source, TableError
from mrclient.tables.datastore.text import surveys
from mrclient.tables.datastore.text.blocks import Layout, read_blocks
from mrclient.tables.datastore.text.delimited import Delimited
from mrclient.tables.datastore.text.layout import error_at, find_layout
from mrclient.tables.datastore.text.source import TextSource
from mrclient.tables.datastore.text.utf8 import HEAD_BYTES, read_head
from mrclient.tables.datastore.values.column_types import Evidence
from mrclient.tables.datastore.values.kinds import Kind

Opener = Callable[[InputFile], BinaryIO]

_SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".log": "text",
    ".txt": "text",
}
_CSV_OPTIONS = ("delimiter", "decimal", "header", "names", "units_rows")
_TEXT_OPTIONS = ("encoding", "date_format", "date_formats", "skip_rows", "footer_rows")
_IDLE_OPTIONS = {
    "jsonl": _CSV_OPTIONS,
    "text": _CSV_OPTIONS,
    "parquet": _CSV_OPTIONS + _TEXT_OPTIONS,
}


def open_source(files: Sequence[InputFile], open_file: Opener, options: Options) -> Source:
    files = list(dict.fromkeys(files))
    filled = [file for file in files if file.size] or files
    formats = {file: _format_of(file, open_file, options) for file in filled}
    format = formats[filled[0]]
    for file, other in formats.items():
        if other != format and {other, format} != {"csv", "tsv"}:
            why = f"is {other}, but {filled[0].name} is {format}; narrow the path, or pass format="
            raise TableError(why, file.name)
    _refuse_idle_options(format, options, filled[0])
    if format == "parquet":
        from mrclient.tables.datastore.parquet import open_parquet  # Only this needs pyarrow.

        return open_parquet(files, open_file, options)
    if format == "text":
        options = replace(options, types={"line": pl.String(), **options.types})
    layouts = {}
    for file in files:
        with open_file(file) as stream:
            layouts[file.name] = find_layout(stream, file, formats.get(file, format), options)
    if format != "jsonl":
        columns = _common_columns(layouts, options)
        return _speculate(files, open_file, layouts, columns, options)
    return _check_keys(_speculate(files, open_file, layouts, (), options), files, open_file)


def _format_of(file: InputFile, open_file: Opener, options: Options) -> Format:
    if options.format:
        return options.format
    name = PurePath(file.name.lower())
    format = _SUFFIXES.get((name.with_suffix("") if is_compressed(file) else name).suffix)
    if format == "text" and (options.delimiter or set(options.columns_named) - {"line"}):
        return "csv"
    if format:
        return format
    with open_file(file) as stream:
        if compression.format_of(stream, file) is compression.PARQUET:
            return "parquet"
        _, head = read_head(stream, file, options.encoding)
    return "jsonl" if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") else "csv"


def _refuse_idle_options(format: Format, options: Options, file: InputFile) -> None:
    for name in _IDLE_OPTIONS.get(format, ()):
        if getattr(options, name) not in (None, {}):
            name = name.replace("formats", "format")
            raise TableError(f"is read as {format}, where {name}= means nothing", file.name)


def _common_columns(layouts: Mapping[str, Layout], options: Options) -> Sequence[str]:
    """A file with no header at all has no rows either, as an empty part of a job's output."""
    headers = {
        name: names
        for name, layout in layouts.items()
        if (names := list(filter(None, layout.syntax.columns)))
    }
    if not headers:
        raise TableError("is empty, so it has no columns", next(iter(layouts)))
    return same_columns(headers, options)


def _speculate(
    files: Sequence[InputFile],
    open_file: Opener,
    layouts: Mapping[str, Layout],
    columns: Sequence[str],
    options: Options,
) -> TextSource:
    """Take the types from the head of the first file that has any rows."""
    found: Mapping[str, Evidence] = {}
    usual_mark: str | None = "."
    for file in files:
        layout = layouts[file.name]
        syntax = layout.syntax
        # Where commas part the fields, points are the decimal marks. Otherwise the columns tell.
        is_open = isinstance(syntax, Delimited) and syntax.delimiter != ","
        with open_file(file) as stream:
            found = _head_evidence(
                stream, file, layout, None if is_open else options.select, options
            )
        if any(found.values()):
            usual_mark = _only_mark(found) if is_open else "."
            break
    names = options.select or columns or found
    return TextSource(options, layouts, {name: found.get(name, {}) for name in names}, usual_mark)


def _head_evidence(
    stream: BinaryIO,
    file: InputFile,
    layout: Layout,
    columns: Sequence[str] | None,
    options: Options,
) -> Mapping[str, Evidence]:
    with layout.storage.open(stream, file.name) as text:
        start = surveys.go_to_first_line(text, layout, Piece(file, 0, file.size))
        block = next(
            read_blocks(text, layout.syntax, start, min(start + HEAD_BYTES, layout.end)), None
        )
    if block is None:
        return {}
    stretch = surveys.examine(block, file.name, layout.end, columns, options)
    if stretch.fault:
        raise error_at(file.name, layout.start_line + stretch.fault.lines_before, stretch.fault.why)
    return surveys.gather_evidence([(stretch, layout.start_line)])


def _only_mark(evidence: Mapping[str, Evidence]) -> str | None:
    kinds = {kind for column in evidence.values() if Kind.TEXT not in column for kind in column}
    has_points, has_commas = Kind.DECIMAL_POINT in kinds, Kind.DECIMAL_COMMA in kinds
    return None if has_points == has_commas else "." if has_points else ","


def _check_keys(source: TextSource, files: Sequence[InputFile], open_file: Opener) -> Source:
    """JSON has no header, so only all of the data can tell a rare key from a misspelt one."""
    unseen = [name for name in source.options.columns_named if not source.evidence.get(name)]
    if source.evidence and not unseen:
        return source
    everything = replace(source, options=replace(source.options, select=None), evidence={})
    made = []
    for file in files:
        with open_file(file) as stream:
            made.append(everything.survey(stream, Piece(file, 0, file.size)))
    everything = everything.settled(made)
    if not everything.evidence:
        raise TableError("is empty, so it has no columns", files[0].name)
    require_columns(unseen, everything.evidence, files[0].name)
    names = source.options.select or everything.evidence
    evidence = {name: everything.evidence[name] for name in names}
    return replace(everything, options=source.options, evidence=evidence)
