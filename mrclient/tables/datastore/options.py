"""What the user may say about a table, checked once."""

import io
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from difflib import get_close_matches
from typing import Any, Literal, get_args

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.kinds import without

Format = Literal["csv", "tsv", "jsonl", "parquet", "text"]
BATCH_ROWS = 100_000

_TYPES_BY_NAME: dict[str, Any] = {
    **{each.__name__: each for each in (int, float, str, bool, date, datetime, time)},
    "string": str,
    "categorical": pl.Categorical,
    "category": pl.Categorical,
}


@dataclass(frozen=True)
class Options:
    """The options of `datastore`. Those that are None are worked out from the data."""

    select: tuple[str, ...] | None = None
    types: Mapping[str, pl.DataType] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    """Cells that are missing values in any column."""
    batch_size: int = BATCH_ROWS
    """The most rows in a batch."""
    format: Format | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool = True
    """If not, a double quote is a character like any other."""
    decimal: str | None = None
    date_format: str | Mapping[str, str] | None = None
    """For every column whose values all fit it, or for the columns named, whose values must."""
    header: bool | None = None
    names: tuple[str, ...] | None = None
    """For a table without a header, or, with `header=True`, in place of the header's."""
    skip_rows: int | None = None
    """Lines above the table."""
    units_rows: int | None = None
    """Rows between the header and the data."""
    footer_rows: int | None = None
    """Lines below the data, not counting blank ones."""
    short_rows: bool = False
    """If so, fields that a row lacks at its end are missing, and empty surplus ones ignored."""
    empty_rows: bool | None = None
    """Whether a row of nothing but delimiters is a row of missing values, or padding."""
    totals: Literal["skip", "keep"] | None = None
    is_exact: bool = False
    """The files are our own output, so `""` is an empty string and NaN a float."""
    declared: frozenset[str] = frozenset()
    """The columns whose `types` are the user's, and not those saved with the files."""

    def __post_init__(self) -> None:
        formats, delimiter, dated = get_args(Format), self.delimiter or ",", self.date_format or {}
        rules = {
            "batch_size must be a whole number of rows, at least 1": (
                isinstance(self.batch_size, int) and self.batch_size >= 1
            ),
            f"format must be one of {', '.join(formats)}": self.format in (None, *formats),
            'totals must be "skip" or "keep"': self.totals in (None, "skip", "keep"),
            'decimal must be "." or ","': self.decimal in (None, ".", ","),
            "delimiter must be one ASCII character, and no quote or line break": (
                len(delimiter.encode()) == 1 and delimiter not in '"\r\n'
            ),
            "select must name at least one column, and none twice": (
                self.select is None or 0 < len(self.select) == len(set(self.select))
            ),
            "header must be True or False; skip_rows= says where it is": (
                self.header is None or isinstance(self.header, bool)
            ),
            "a date_format is written with codes, as in %d/%m/%Y": all(
                "%" in each for each in (dated.values() if isinstance(dated, Mapping) else [dated])
            ),
            "a number of rows cannot be negative": all(
                (rows or 0) >= 0 for rows in (self.skip_rows, self.units_rows, self.footer_rows)
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise BadRequest(rule)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise BadRequest(f"there is no text encoding called {self.encoding!r}") from None

    @property
    def columns_named(self) -> list[str]:
        dated = self.date_format if isinstance(self.date_format, Mapping) else ()
        return [*(self.select or ()), *self.types, *dated]

    @property
    def shared_date_format(self) -> str | None:
        return self.date_format if isinstance(self.date_format, str) else None

    def present(self, cells: pl.Series) -> pl.Series:
        """With the cells that the user calls missing made null. A number is so in any spelling."""
        for marker in self.missing:
            number = pl.Series([marker]).cast(pl.Float64, strict=False)
            whole = pl.Series([marker]).str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
            if cells.dtype.is_numeric() and not re.match("0[0-9]", marker):
                cells = without(cells == whole.cast(cells.dtype, strict=False), cells)
            elif cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date):
                text = cells.cast(pl.String)
                cells = without(text == marker, cells)
                if number.item() is not None:
                    # Whole numbers match as text: a float cannot tell long ones apart.
                    text = text.str.replace(",([0-9]{1,2})$", ".${1}")
                    is_equal = text.cast(pl.Float64, strict=False) == number
                    cells = without((text == whole) | is_equal & text.str.contains("[.eE]"), cells)
        return cells


def as_tuple(values: object) -> tuple[str, ...]:
    if isinstance(values, Mapping):
        raise BadRequest(f"give a list, not a dict such as {values}")
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (str(values),)
    return tuple(map(str, values))


def as_dtype(column: str, wanted: Any) -> pl.DataType:
    dtype = _TYPES_BY_NAME.get(wanted.lower(), wanted) if isinstance(wanted, str) else wanted
    with suppress(TypeError):
        dtype = dtype() if isinstance(dtype, type) and issubclass(dtype, pl.DataType) else dtype
        if (dtype := pl.Schema({column: dtype})[column]) != pl.Object:
            return dtype
    why = f"give a polars type with its arguments, or {', '.join(_TYPES_BY_NAME)}"
    raise BadRequest(f"{wanted!r} is no type for {column!r}; {why}")


def require_columns(wanted: Iterable[str], present: Collection[str], file: str | None) -> None:
    for name in wanted:
        if name not in present:
            by_lower_case = {each.lower(): each for each in present}
            near = get_close_matches(name.lower(), by_lower_case, n=1)
            hint = f" (did you mean {by_lower_case[near[0]]!r}?)" if near else ""
            raise BadRequest(f"no column {name!r}{hint} among {list(present)}", file)
