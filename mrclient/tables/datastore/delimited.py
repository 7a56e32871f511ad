"""CSV and its relatives.

A quote opens a field only at the field's start, so the one in `5" nail` is just a character. Spaces
around a field do not count. A row of nothing but delimiters may be missing values, or padding.

Most blocks are regular, and quick to read. Any other goes through `Delimited.records`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dfswire.text import MIB, count_of
from mrclient.engine.input.lines import excerpt
from mrclient.tables.datastore import blocks, odd_rows
from mrclient.tables.datastore.blocks import MAX_RECORD_BYTES, Cells, Fault, Syntax, as_text, has
from mrclient.tables.datastore.options import Options

_QUOTE, _SPACE, _LINE_FEED = b'" \n'
_SPLIT_BYTES = MIB
"""About this much is split into fields at a time, since they take far more memory than text."""
_MISREAD_START = re.compile(rb"\xef\xbb\xbf|[\r\n]|\x1f\x8b|\(\xb5/\xfd|x[\x01^\x9c\xda]")
"""polars would drop a byte-order mark or blank line, and unpack what looks like gzip or zstd."""

_BROKEN = (
    "a quoted field is not closed, or text follows its closing quote: {line!r}; "
    "if quotes mean nothing in this file, pass quotes=False"
)
_EMPTY = (
    "this row is empty; pass empty_rows=False if such rows are padding, as in a spreadsheet, "
    "or empty_rows=True if they are records with every value missing"
)
_RAGGED = (
    "{fields} where the table has {width}: {line!r}; correct the row, or see delimiter= "
    "(now {delimiter!r}), skip_rows= and footer_rows="
)
_UNEVEN = _RAGGED + "; with short_rows=True, a row may lack or add empty fields at its end"


@dataclass(frozen=True)
class Delimited(Syntax):
    """The syntax of CSV, with any delimiter."""

    delimiter: str
    options: Options
    columns: tuple[str, ...] = ()
    """A name for each field. One without a name must be empty in every row."""
    header: str = ""
    """As it is written, if the table has several columns."""
    block_bytes = 13 * MIB
    """Five to a chunk. Each costs milliseconds in calls to polars, however small it is."""

    @property
    def _mark(self) -> str:
        """The delimiter, as it may stand anywhere in a pattern."""
        return rf"\x{ord(self.delimiter):02x}"

    @property
    def _field(self) -> str:
        """The pattern of one field."""
        mark, pad = self._mark, "" if self.delimiter == " " else " "
        bare = rf"[^{mark}\n]*"
        field = rf'{pad and " *"}(?:"(?:[^"]|"")*"[{pad}\r]*|(?:[^"{pad}{mark}\n]{bare})?)'
        return field if self.options.quotes else bare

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
        text = as_text(data)
        odd = odd_rows.find(text, self.options, self._mark, self._field, self.header)
        regular = None if odd else self._read_regular(data, text, places)
        cells = regular or self._read_irregular(data, places, odd)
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
        mark, field = self._mark, self._field
        record, text = rf"(?:{field}{mark})*{field}\n", pl.col("text")
        bare = _trimmed(pl.element().str.strip_suffix(self.delimiter).str.strip_suffix("\n"))
        inner = bare.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
        is_quoted = bare.str.starts_with('"') & self.options.quotes
        cell = pl.when(is_quoted).then(self._unless_empty(inner)).otherwise(bare.replace("", None))
        found = as_text(data)[:1].str.extract_all(f"{record}|(?s:.+)").explode().to_frame("text")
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

    def _read_irregular(self, data: bytes, places: list[int], odd: dict[str, str]) -> Cells:
        text, cells, width = pl.col("text"), pl.col("cells").list, len(self.columns)
        named = max((place for place, name in enumerate(self.columns, 1) if name), default=1)
        is_even = cells.len().is_between(named, width)
        is_padded = cells.slice(width).list.drop_nulls().list.len() == 0
        is_odd = {why: text.str.contains(f"^{pattern}$") for why, pattern in odd.items()}
        is_row = ~pl.col("is_blank") | is_even & (self.options.empty_rows is not False)
        if self.options.totals == "skip" and odd_rows.TOTALS in is_odd:
            is_row &= ~is_odd[odd_rows.TOTALS]
        faults = {
            _BROKEN: pl.col("is_broken"),
            **is_odd,
            _EMPTY: pl.col("is_blank") & (self.options.empty_rows is None),
            _UNEVEN: ~is_even & is_padded & (not self.options.short_rows),
            _RAGGED: ~is_padded,
            blocks.TOO_LONG: text.str.len_bytes() > MAX_RECORD_BYTES,
        }
        fault = pl.coalesce(pl.when(is_so).then(pl.lit(why)) for why, is_so in faults.items())
        picked, tables = [cells.get(at, null_on_oob=True).alias(str(at)) for at in places], []
        for records in self.records(data):
            rows = records.filter(is_row).with_columns(why=fault)
            for bad in rows.drop_nulls("why").head(1).to_dicts():
                line = excerpt(bad["text"].partition("\n")[0].rstrip("\r").encode())
                counts = {"fields": count_of(len(bad["cells"]), "field"), "width": width}
                why = bad["why"].format(line=line, delimiter=self.delimiter, **counts)
                raise Fault(bad["lines_before"], why)
            tables.append(rows.select("lines_before", *picked))
        table = pl.concat(tables)
        return Cells(table.drop("lines_before"), table["lines_before"])

    def _read_regular(self, data: bytes, text: pl.Series, places: list[int]) -> Cells | None:
        """The fields at these places, as text. None if the block may not be regular.

        polars' parser is fast, but pads short rows, overlooks long ones and trips over stray
        quotes. So its reading counts only if each line can be shown to be one whole row.
        """
        if len(data) > MAX_RECORD_BYTES or _MISREAD_START.match(data):
            return None
        read = self._read_quoted if self.options.quotes and _QUOTE in data else self._read_bare
        if (table := read(data, text, places)) is None:
            return None
        blank = rf"[{self._mark} \r]*\n"
        may_be_blank = not self.options.empty_rows and all(column.has_nulls() for column in table)
        if may_be_blank and (re.match(blank.encode(), data) or has(text, rf"\n{blank}")):
            return None
        return Cells(table, range(table.height))

    def _read_quoted(self, data: bytes, text: pl.Series, places: list[int]) -> pl.DataFrame | None:
        """None if there are stray quotes, line breaks in fields, or spaces to trim."""
        inner, edge = rf'[^"{self._mark}\r\n]', rf'[^" {self._mark}\r\n]'
        field = rf'(?:"(?:[^"\r\n]|"")*"|(?:{edge}(?:{inner}*{edge})?)?)'
        row = rf"{field}(?:{self._mark}{field}){{{len(self.columns) - 1}}}\r?\n"
        # For a very wide table the pattern is too big, and then this is null.
        if not text.str.contains(f"^(?:{row})*$", strict=False)[0]:
            return None
        return self._read_csv(data, places, '"').select(self._unless_empty(pl.all()))

    def _read_bare(self, data: bytes, text: pl.Series, places: list[int]) -> pl.DataFrame | None:
        """None unless each line has the right number of delimiters, and a CR at most at its end."""
        if b"\r" in data and has(text, r"\r[^\n]"):
            return None
        if not blocks.is_spread_evenly(data, ord(self.delimiter), len(self.columns) - 1):
            return None
        table = self._read_csv(data, places, None)
        return table.select(_trimmed(pl.all()).replace("", None)) if b" " in data else table

    def _read_csv(self, data: bytes, places: list[int], quote: str | None) -> pl.DataFrame:
        dialect: dict[str, Any] = {"separator": self.delimiter, "quote_char": quote}
        return pl.read_csv(data, has_header=False, columns=places, infer_schema=False, **dialect)


def _trimmed(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars_end(" \r").str.strip_chars_start(" ")
