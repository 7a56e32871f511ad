"""Reading CSV with polars' parser, where that can be shown to be right.

polars is fast, but pads short rows, overlooks long ones and trips over stray quotes. So its reading
of a block counts only if the block is regular: each line is one whole row.
"""

import codecs
import re
from dataclasses import dataclass

import polars as pl

from mrclient.tables.reading.text import counting
from mrclient.tables.reading.text.blocks import MAX_RECORD_BYTES, require_utf8

_DROPPED_STARTS = (codecs.BOM_UTF8, b"\n", b"\r")
_COMPRESSED_STARTS = (b"\x1f\x8b", b"(\xb5/\xfd", b"x\x01", b"x^", b"x\x9c", b"x\xda")
"""polars would take these for the start of a gzip, zstd or zlib stream."""


@dataclass(frozen=True)
class Regular:
    delimiter: str
    quotes: bool
    width: int

    def read(self, data: bytes, places: list[int]) -> pl.DataFrame | None:
        """The fields at these places, as text. None if the block may not be regular."""
        if len(data) > MAX_RECORD_BYTES or data.startswith(_DROPPED_STARTS + _COMPRESSED_STARTS):
            return None
        table = self._read_quoted(data, places) if self.quotes else self._read_bare(data, places)
        if table is None:
            return None
        may_have_blanks = all(column.has_nulls() for column in table)
        blank = rf"[{escaped(self.delimiter)} \r]*\n".encode()
        if may_have_blanks and (re.match(blank, data) or re.search(b"\n" + blank, data)):
            return None
        return table

    def _read_quoted(self, data: bytes, places: list[int]) -> pl.DataFrame | None:
        """None if there are stray quotes, line breaks in fields, or spaces to trim."""
        require_utf8(data)
        delimiter = escaped(self.delimiter)
        inner, edge = rf'[^"{delimiter}\r\n]', rf'[^" {delimiter}\r\n]'
        field = rf'(?:"(?:[^"\r\n]|"")*"|(?:{edge}(?:{inner}*{edge})?)?)'
        row = rf"{field}(?:{delimiter}{field}){{{self.width - 1}}}\r?\n"
        # For a very wide table the pattern is too big, and then this is null.
        if not as_series(data).str.contains(f"^(?:{row})*$", strict=False).item():
            return None
        return self._read_csv(data, places).select(pl.all().replace("", None))

    def _read_bare(self, data: bytes, places: list[int]) -> pl.DataFrame | None:
        """None unless each line has the right number of delimiters, and a CR at most at its end."""
        delimiter, last = ord(self.delimiter), self.width - 1
        if counting.has_return_within_a_line(data):
            return None
        try:
            table = self._read_csv(data, sorted({*places, last}))
        except pl.exceptions.PolarsError:  # Also for bytes that are not UTF-8, in any column.
            return None
        # polars makes a row of every line, a blank one too.
        if counting.count(data, delimiter) != last * table.height:
            return None
        # Given that total, a long line implies a short one, and a short one lacks its last field.
        # Only if some last field is empty must the lines be counted one by one, which is slower.
        if table.to_series(-1).has_nulls() and not counting.is_spread_evenly(data, delimiter, last):
            return None
        table = pl.DataFrame(table.get_columns()[: len(places)])
        return table.select(trimmed(pl.all()).replace("", None)) if b" " in data else table

    def _read_csv(self, data: bytes, places: list[int]) -> pl.DataFrame:
        return pl.read_csv(
            data,
            has_header=False,
            columns=places,
            separator=self.delimiter,
            quote_char='"' if self.quotes else None,
            infer_schema=False,
        )


def escaped(delimiter: str) -> str:
    """As it may stand anywhere in a pattern, be that Python's or polars'."""
    return rf"\x{ord(delimiter):02x}"


def as_series(data: bytes) -> pl.Series:
    return pl.Series([data]).cast(pl.String)


def trimmed(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars_end(" \r").str.strip_chars_start(" ")
