"""CSV and its relatives.

A quote opens a field only at the field's start, so the one in `5" nail` is just a character. Spaces
around a field do not count. A row of nothing but delimiters has every value missing.

Most blocks are regular, and quick to read. Any other goes through `Delimited.records`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dfswire.text import MIB, count_of
from mrclient.engine.input.lines import excerpt
from mrclient.tables.datastore import blocks
from mrclient.tables.datastore.blocks import MAX_RECORD_BYTES, Cells, Fault, Syntax
from mrclient.tables.datastore.options import Options

_QUOTE, _SPACE, _LINE_FEED = b'" \n'
_SPLIT_BYTES = MIB
"""About this much is split into fields at a time, since they take far more memory than text."""
_MISREAD_START = re.compile(rb"\xef\xbb\xbf|[\r\n]|\x1f\x8b|\(\xb5/\xfd|x[\x01^\x9c\xda]")
"""polars would drop a byte-order mark or blank line, and unpack what looks like gzip or zstd."""


@dataclass(frozen=True)
class Delimited(Syntax):
    """The syntax of CSV, with any delimiter."""

    delimiter: str
    options: Options
    columns: tuple[str, ...] = ()
    """A name for each field. One without a name must be empty in every row."""
    block_bytes = 13 * MIB
    """Five to a chunk. Each costs milliseconds in calls to polars, however small it is."""

    @property
    def _mark(self) -> str:
        """The delimiter, as it may stand anywhere in a pattern."""
        return rf"\x{ord(self.delimiter):02x}"

    @property
    def _totals(self) -> str:
        """A row of totals has such a label before any other cell, and no words after it."""
        mark, label = self._mark, r"(?:(?:grand |sub-?)?totals?|sum)(?: \([\w ]+\))?:?"
        word = rf'[ "]*(?:all|n/?a|[0-9][^{mark}\n]*)[ "]*\r?'
        return rf'(?i)[{mark} "]*{label}[ "]*(?:{mark}(?:[^a-z{mark}\n]*|{word}))+\n'

    @property
    def _has_empty_rows(self) -> bool:
        """In a table of one column, such a row is a blank line: only our own output means that."""
        is_wide = len(self.columns) > 1
        return self.options.is_exact or (is_wide and self.options.empty_rows is not False)

    def ends_inside_quotes(self, lines: bytes, starts_inside: bool) -> bool:
        """Works backwards, because the last quote nearly always decides.

        An even run of quotes changes nothing. An odd run where a field could start goes in if we
        were out, and out if we were in. Anywhere else it closes a field or is a stray: we are out.
        """
        flipped, end, delimiter = False, len(lines), ord(self.delimiter)
        while self.options.quotes and (last := lines.rfind(b'"', 0, end)) >= 0:
            end = last
            while end and lines[end - 1] == _QUOTE:
                end -= 1
            if (last - end) % 2 == 0:
                before = end
                while before and lines[before - 1] == _SPACE != delimiter:
                    before -= 1
                if before and lines[before - 1] not in (delimiter, _LINE_FEED):
                    return flipped
                flipped = not flipped
        return starts_inside != flipped

    def cells(self, data: bytes, columns: Sequence[str] | None) -> Cells:
        wanted = {name for name in (self.columns if columns is None else columns) if name}
        places = [i for i, name in enumerate(self.columns) if name in wanted or not name] or [0]
        cells = self._read_regular(data, places) or self._read_irregular(data, places)
        named = []
        for place, column in zip(places, cells.table, strict=True):
            if self.columns[place]:
                named.append(column.alias(self.columns[place]))
            elif len(rows := column.is_not_null().arg_true()):
                why = f"field {place + 1} holds {column[rows[0]]!r}, but has no name in the header"
                raise Fault(cells.lines_before[rows[0]], f"{why}; to number it, pass header=True")
        return Cells(pl.DataFrame(named or None, height=cells.table.height), cells.lines_before)

    def records(self, data: bytes, at_a_time: int | None = None) -> Iterator[pl.DataFrame]:
        """A row for each, blank ones too. A last one that `is_broken` is all that was left."""
        mark, pad = self._mark, "" if self.delimiter == " " else " "
        field = rf"[^{mark}\n]*"
        if self.options.quotes:
            field = rf'{pad and " *"}(?:"(?:[^"]|"")*"[{pad}\r]*|(?:[^"{pad}{mark}\n]{field})?)'
        record, text = rf"(?:{field}{mark})*{field}\n", pl.col("text")
        bare = _trimmed(pl.element().str.strip_suffix(self.delimiter).str.strip_suffix("\n"))
        inner = bare.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
        is_quoted = bare.str.starts_with('"') & self.options.quotes
        cell = pl.when(is_quoted).then(self._unless_empty(inner)).otherwise(bare.replace("", None))
        found = _as_text(data).str.extract_all(f"{record}|(?s:.+)").explode().to_frame("text")
        breaks = text.str.count_matches("\n", literal=True)
        found = found.with_columns(lines_before=breaks.cum_sum() - breaks)
        for some in found.iter_slices(at_a_time or found.height * _SPLIT_BYTES // len(data) + 1):
            yield some.with_columns(
                cells=text.str.extract_all(rf"{field}[{mark}\n]").list.eval(cell),
                is_blank=text.str.contains(rf"^[{mark} \r]*\n$"),
                is_broken=~text.str.contains(f"^{record}$"),
            )

    def _unless_empty(self, quoted: pl.Expr) -> pl.Expr:
        return quoted if self.options.is_exact else quoted.replace("", None)

    def _read_irregular(self, data: bytes, places: list[int]) -> Cells:
        text, cells, width = pl.col("text"), pl.col("cells").list, len(self.columns)
        named = max((place for place, name in enumerate(self.columns, 1) if name), default=1)
        is_row = ~pl.col("is_blank") | ((cells.len() == width) & self._has_empty_rows)
        is_totals = text.str.contains(f"^{self._totals}$") & text.str.contains("[0-9]")
        faults = {
            "is_broken": pl.col("is_broken"),
            "is_totals": is_totals & (self.options.totals is None),
            "is_ragged": ~cells.len().is_between(1 if self.options.short_rows else named, width),
            "is_long": text.str.len_bytes() > MAX_RECORD_BYTES,
        }
        picked, tables = [cells.get(at, null_on_oob=True).alias(str(at)) for at in places], []
        for records in self.records(data):
            rows = records.filter(is_row & ~(is_totals & (self.options.totals == "skip")))
            if (bad := rows.with_columns(**faults).filter(pl.any_horizontal(*faults))).height:
                raise Fault(bad["lines_before"][0], self._what_is_wrong(bad.row(0, named=True)))
            tables.append(rows.select("lines_before", *picked))
        table = pl.concat(tables)
        return Cells(table.drop("lines_before"), table["lines_before"])

    def _what_is_wrong(self, record: dict[str, Any]) -> str:
        line = excerpt(record["text"].partition("\n")[0].rstrip("\r").encode())
        width, wanted = len(record["cells"]), len(self.columns)
        if record["is_broken"]:
            return (
                f"a quoted field is not closed, or text follows its closing quote: {line!r}; "
                "if quotes mean nothing in this file, pass quotes=False"
            )
        if record["is_totals"]:
            return (
                f"this looks like totals, which would be counted twice: {line!r}; "
                'pass totals="skip" to leave such rows out, or totals="keep" if they are data'
            )
        if record["is_ragged"]:
            return (
                f"{count_of(width, 'field')} where the table has {wanted}: {line!r}; correct the "
                f"row, or see delimiter= (now {self.delimiter!r}), skip_rows= and footer_rows="
            ) + "; short_rows=True takes the fields that it lacks as missing" * (width < wanted)
        return blocks.TOO_LONG

    def _read_regular(self, data: bytes, places: list[int]) -> Cells | None:
        """The fields at these places, as text. None if the block may not be regular.

        polars' parser is fast, but pads short rows, overlooks long ones and trips over stray
        quotes. So its reading counts only if each line can be shown to be one whole row.
        """
        if len(data) > MAX_RECORD_BYTES or _MISREAD_START.match(data) or self._may_total(data):
            return None
        has_quotes = self.options.quotes and _QUOTE in data
        table = self._read_quoted(data, places) if has_quotes else self._read_bare(data, places)
        if table is None:
            return None
        may_have_blanks = not self._has_empty_rows and all(column.has_nulls() for column in table)
        if may_have_blanks and re.search(rf"\n[{self._mark} \r]*\n".encode(), b"\n" + data):
            return None
        return Cells(table, range(table.height))

    def _may_total(self, data: bytes) -> bool:
        """Each search is far slower than the one before it, and is seldom reached."""
        if self.options.totals == "keep" or not blocks.may_contain(data, b"tot", b"sum"):
            return False
        patterns, text = ("otal|OTAL|sum|Sum|SUM", f"(?m:^){self._totals}"), _as_text(data)
        return all(text.str.contains(pattern).item() for pattern in patterns)

    def _read_quoted(self, data: bytes, places: list[int]) -> pl.DataFrame | None:
        """None if there are stray quotes, line breaks in fields, or spaces to trim."""
        inner, edge = rf'[^"{self._mark}\r\n]', rf'[^" {self._mark}\r\n]'
        field = rf'(?:"(?:[^"\r\n]|"")*"|(?:{edge}(?:{inner}*{edge})?)?)'
        row = rf"{field}(?:{self._mark}{field}){{{len(self.columns) - 1}}}\r?\n"
        # For a very wide table the pattern is too big, and then this is null.
        if not _as_text(data).str.contains(f"^(?:{row})*$", strict=False).item():
            return None
        return self._read_csv(data, places, '"').select(self._unless_empty(pl.all()))

    def _read_bare(self, data: bytes, places: list[int]) -> pl.DataFrame | None:
        """None unless each line has the right number of delimiters, and a CR at most at its end."""
        delimiter, last = ord(self.delimiter), len(self.columns) - 1
        if b"\r" in data and _as_text(data).str.contains(r"\r[^\n]").item():
            return None
        try:
            table = self._read_csv(data, sorted({*places, last}), None)
        except pl.exceptions.PolarsError:  # Also for bytes that are not UTF-8, in any column.
            return None
        # polars makes a row of every line, a blank one too.
        if blocks.count(data, delimiter) != last * table.height:
            return None
        # Given that total, a long line implies a short one, and a short one lacks its last field.
        # Only if some last field is empty must the lines be counted one by one, which is slower.
        if table.to_series(-1).has_nulls() and not blocks.is_spread_evenly(data, delimiter, last):
            return None
        table = pl.DataFrame(table.get_columns()[: len(places)])
        return table.select(_trimmed(pl.all()).replace("", None)) if b" " in data else table

    def _read_csv(self, data: bytes, places: list[int], quote: str | None) -> pl.DataFrame:
        dialect: dict[str, Any] = {"separator": self.delimiter, "quote_char": quote}
        return pl.read_csv(data, has_header=False, columns=places, infer_schema=False, **dialect)


def _as_text(data: bytes) -> pl.Series:
    blocks.require_utf8(data)
    return pl.Series([data]).cast(pl.String)


def _trimmed(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars_end(" \r").str.strip_chars_start(" ")
