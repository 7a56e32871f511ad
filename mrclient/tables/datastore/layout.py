"""Working out, from a file's head and tail, where its records lie and how they are written.

For CSV that means its delimiter, its header and its first row. Only blank rows and titles of a
single cell are passed over unasked. Whatever else does not look like a header above data is an
error that names the option to settle it.
"""

import csv
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

from dfswire.messages.tasks import InputFile
from dfswire.text import KIB
from mrclient.tables.datastore import blocks
from mrclient.tables.datastore.blocks import HEAD_BYTES, Fault, Layout, Syntax, read_blocks
from mrclient.tables.datastore.column_types import are_values, kinds_of
from mrclient.tables.datastore.delimited import Delimited
from mrclient.tables.datastore.jsonl import JsonLines
from mrclient.tables.datastore.kinds import MARKERS, Kind
from mrclient.tables.datastore.options import Format, Options
from mrclient.tables.datastore.source import TableError

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 60
SNIFFED_CHARS = 16_000
TAIL_BYTES = 32 * KIB
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;]*\r?\n')


def find_layout(stream: BinaryIO, file: InputFile, format: Format, options: Options) -> Layout:
    is_part = re.match("part-[0-9]{5}", PurePath(file.name).name)
    if options.empty_rows is None and (options.is_exact or is_part):
        options = replace(options, empty_rows=True)  # A job wrote it, and jobs do not pad.
    layout = blocks.as_stored(stream, file, options.encoding)
    head = layout.head(stream)
    is_all, lines = len(head) < HEAD_BYTES, options.skip_rows or 0
    rest, syntax = _after_lines(head, lines), JsonLines() if format == "jsonl" else Syntax()
    if format in ("csv", "tsv"):
        try:
            whole_lines = rest if is_all else rest.rpartition(b"\n")[0]
            syntax, lines_above = _find_table(whole_lines + b"\n", options, format)
        except Fault as fault:
            raise layout.error(lines + fault.lines_before, fault.why) from None
        rest, lines = _after_lines(rest, lines_above), lines + lines_above
    if not (is_all or (rest and (syntax.columns or format == "jsonl"))):
        raise TableError(f"no data starts in the first {HEAD_BYTES // KIB} KiB", file.name)
    start = layout.start + len(head) - len(rest)
    layout = replace(layout, syntax=syntax, start=start, start_line=lines + 1)
    if options.footer_rows:
        return replace(layout, end=_footer_start(stream, layout, options.footer_rows))
    return layout


def _after_lines(text: bytes, lines: int) -> bytes:
    return b"".join(text.split(b"\n", lines)[lines:])


def _footer_start(stream: BinaryIO, layout: Layout, rows: int) -> int:
    with layout.open(stream, layout.file.size - TAIL_BYTES) as (text, start):
        last = deque(read_blocks(text, Syntax(), start, layout.end), 2)
    filled = re.compile(rb"(?m)^[,;\t| \r]*[^,;\t| \r\n]")
    starts = [block.start + line.start() for block in last for line in filled.finditer(block.data)]
    if rows > len(starts):
        raise TableError(f"cannot find footer_rows={rows} lines", layout.file.name)
    return starts[-rows]


class _Row(NamedTuple):
    """One of `Delimited.records`."""

    text: str
    lines_before: int
    cells: list[str | None]
    is_blank: bool
    is_broken: bool

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count(None)


def _find_table(head: bytes, options: Options, format: Format) -> tuple[Delimited, int]:
    """How the rows are written, and how many lines of `head` come before the first."""
    hint = _EXCEL_HINT.match(head)
    sample = b"\n" + head[hint.end() :] if hint else head
    lines = blocks.as_text(sample)[0].split("\n")
    if "\0" in lines[0]:
        raise Fault(0, 'this is not UTF-8 text; if it is UTF-16, pass encoding="utf-16-le"')
    known = "\t" if format == "tsv" else "," * options.is_exact
    delimiter = options.delimiter or (hint and hint[1].decode()) or known or _sniff(sample) or ","
    syntax = Delimited(delimiter, options)
    records = (_Row(*row) for some in syntax.records(sample, SAMPLE_LINES) for row in some.rows())
    rows = list(islice((row for row in records if not row.is_blank), SAMPLE_LINES))
    if not rows:
        return syntax, sample.count(b"\n")
    if rows[0].is_broken:
        why = "the first row has a stray quote; see delimiter=, or pass quotes=False"
        raise Fault(rows[0].lines_before, why)
    rows = [row for row in rows if not row.is_broken]
    if options.header is False or (options.names and options.header is None):
        names = options.names or map(_numbered, range(len(rows[0].cells)))
        return replace(syntax, columns=_distinct(list(names))), 1 if hint else 0
    header, *rows = rows[_count_titles(rows) if options.skip_rows is None else 0 :]
    columns = _distinct(list(options.names or _names(_widened(header, rows), rows, options)))
    if options.units_rows is None and not options.is_exact:
        _refuse_units(rows)
    last = [header, *rows][: 1 + (options.units_rows or 0)][-1]
    above = (set(line.rstrip("\r")) for line in lines[: header.lines_before])
    if options.empty_rows is None and {delimiter} in above:
        options = replace(options, empty_rows=False)  # Only a spreadsheet pads above its header.
    written = header.text.rstrip("\r\n") if header.filled > 1 else ""
    syntax = Delimited(delimiter, options, columns, written)
    return syntax, last.lines_before + last.text.count("\n")


def _widened(header: _Row, body: list[_Row]) -> _Row:
    """With places for fields that every row has and the header lacks, if it is clear which."""
    surplus = {tuple(row.cells[len(header.cells) :]) for row in body}
    if len(surplus) == 1 and not any(extra := min(surplus)):  # Each row ends with delimiters.
        return header._replace(cells=[*header.cells, *extra])
    is_counted = all(row.cells[0] == str(number) for number, row in enumerate(body, 1))
    if is_counted and set(map(len, surplus)) == {1} and len(header.cells) > 1 < len(body):
        return header._replace(cells=[None, *header.cells])  # R's write.table numbers its rows.
    return header


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A second `a` becomes `a_2`."""
    places = {name: place for place, name in reversed([*enumerate(names)])}
    for place, name in enumerate(names):
        if name and places[name] != place:
            new = (f"{name}_{number}" for number in count(2))
            names[place] = next(each for each in new if places.setdefault(each, place) == place)
    return tuple(names)


def _sniff(sample: bytes) -> str | None:
    text = sample.removesuffix(_after_lines(sample, SAMPLE_LINES)).decode()[:SNIFFED_CHARS]
    present = [each for each in DELIMITERS if each in text]
    if len(present) < 2 and all(each in text.lstrip().partition("\n")[0] for each in present):
        return next(iter(present), None)  # There is nothing to choose between.
    text = re.sub("[\0\r]", "", text)  # These are refused, and say nothing of the delimiter.
    lines = list(filter(None, text.split("\n")[:-1]))
    widths = {each: {len(row) for row in csv.reader(lines, delimiter=each)} for each in present}
    even = [each for each in present if len(widths[each]) == 1 and widths[each] != {1}]
    best = [each for each in even if min(widths[each]) == max(min(widths[e]) for e in even)]
    if len(best) > 1:
        raise Fault(0, f"{best[0]!r} and {best[1]!r} part every row alike; pass delimiter=")
    import clevercsv  # Late, since it is slow to import and tasks never need it.

    dialect = clevercsv.Detector().detect(text, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else None


def _count_titles(rows: list[_Row]) -> int:
    titles = next((index for index, row in enumerate(rows) if row.filled > 1), 0)
    if not titles or any(row.cells[0] is None for row in rows[:titles]):
        return 0
    header, body = rows[titles], rows[titles + 1 :]
    # One column whose values hold a delimiter must not lose its header as a title.
    is_one_column = len(rows[0].cells) == 1 and len(header.cells) == 2
    if is_one_column and header.lines_before == rows[0].lines_before + titles:
        return 0
    return titles if 2 * sum(len(row.cells) > 1 for row in body) > len(body) else 0


def _names(header: _Row, body: list[_Row], options: Options) -> list[str]:
    if options.is_exact:
        return [cell or "" for cell in header.cells]
    names = [(cell or "").strip() for cell in header.cells]
    if options.header:
        return [name or _numbered(place) for place, name in enumerate(names)]
    columns = _columns(body, len(names))
    unnamed = [place for place, name in enumerate(names) if not name and any(columns[place])]
    if unnamed == [0]:
        names[0] = _numbered(0)  # As pandas and R write row labels.
    elif unnamed:
        why = (
            f"column {unnamed[-1] + 1} has values but no name; if the header is further down, pass "
            "skip_rows=, and if this is it, header=True"
        )
        raise Fault(header.lines_before, why)
    pairs = list(zip(names, columns, strict=True))
    # A year can name a column, though hardly one of years.
    years = {name for name, cells in pairs if _are_years([name]) and not _are_years(cells)}
    value = next((name for name in names if are_values(name) and name not in years), None)
    is_spaced = len(names) == 1 and " " in names[0] and are_values(*names[0].split())
    if is_spaced or set(names) <= set(MARKERS):  # As numpy saves numbers, and missing ones.
        value = names[0]
    # The columns whose first cell could only be a name.
    labelled = (cells for n, cells in pairs if not (n in MARKERS or n.isdigit() or are_values(n)))
    if value and not any(are_values(*cells) for cells in labelled):
        why = (
            f"{value!r} looks like data, not like a column's name; pass header=False or names= "
            "if there is no header, skip_rows= if it is elsewhere, or header=True if this is it"
        )
        raise Fault(header.lines_before, why + '; for spaces, delimiter=" "' * is_spaced)
    return names


def _are_years(cells: Sequence[str | None]) -> bool:
    return bool(cells) and all(re.fullmatch(r"(19|20)\d\d", cell or "") for cell in cells)


def _refuse_units(body: list[_Row]) -> None:
    """A row of units would turn every column of numbers into text."""
    if len(body) < 2:
        return
    first, columns = body[0], _columns(body[1:], len(body[0].cells))
    cells = [(cell, below) for cell, below in zip(first.cells, columns, strict=True) if cell]
    words = (cell for cell, below in cells if re.search(r"[^\W\d]", cell) and are_values(*below))
    if not (label := next((w for w in words if w[0] != "0" and Kind.TEXT in kinds_of(w)), None)):
        return
    above_values = [cell for cell, below in cells if are_values(*below)]
    is_sparse = first.filled == len(above_values) < len(first.cells)
    is_telling = len(above_values) > 1 or label[0] in "([" or is_sparse
    if is_telling and not any(map(are_values, above_values)):
        why = (
            f"{label!r} stands above numbers or dates; pass units_rows=1 to skip this row, "
            "units_rows=0 if it is data, or skip_rows= if it is the real header"
        )
        raise Fault(first.lines_before, why)


def _columns(rows: list[_Row], width: int) -> list[Sequence[str | None]]:
    regular = [row.cells for row in rows if len(row.cells) == width]
    return [[cells[place] for cells in regular] for place in range(width)]


def _numbered(place: int) -> str:
    return f"column_{place + 1}"
