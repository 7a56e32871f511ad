"""Choosing how to read a column from the kinds of cell in it, and reading it so.

Verifying a speculation batch by batch relies on one property of `choose`: if adding either of two
sets of kinds leaves its choice as it was, so does adding both.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

import polars as pl

from mrclient.tables.datastore import dates, numbers
from mrclient.tables.datastore.kinds import MARKERS, Kind, Sieve
from mrclient.tables.datastore.options import Options

_TRUTH = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
_VALUES = numbers.KINDS | dates.KINDS | {Kind.TRUTH}
_TELLING = _VALUES | {Kind.TEXT, Kind.MOSTLY_TEXT, Kind.CODE}
_DOUBTFUL = {".": Kind.DOUBTFUL_POINT, ",": Kind.DOUBTFUL_COMMA}
_CONTRADICTS = {
    ".": (Kind.DECIMAL_COMMA, Kind.GROUPING_POINTS),
    ",": (Kind.DECIMAL_POINT, Kind.GROUPING_COMMAS),
}

_SPELLINGS = {
    Kind.MARKER: "|".join(MARKERS).replace("\\", "\\\\"),
    Kind.CODE: r"[-+]?0[0-9]+|\+[0-9]+",
    Kind.TRUTH: "(?i)true|false",
    Kind.PLACEHOLDER: r"#[A-Z/0]+[!?]|[^\pL\pN]+|-?[1-9][0-9]{0,2}(?: [0-9]{3})+",
}
_VALUE_LIKE = re.compile(rf"(?is)({dates.MONTH}|(?![a-z])).*\d|(true|false|nan|-?inf)$")
_LABEL = r"^(?:[0-9]+ ?[a-fA-F]|[A-Z][A-Z./ -]*[0-9][A-Z0-9-]*)$"  # 12a, A4 or PC 17599
_MIN_LABEL_SHARE = 0.05
"""Fewer labels than this among numbers may be slips of the finger."""
_MAX_ODD_SPELLINGS = 10
"""With more different texts than this among its numbers, a column holds names or codes."""


@dataclass(frozen=True)
class Reading:
    """How to read one column's cells: their type, decimal mark and date format."""

    dtype: pl.DataType
    decimal: str = "."
    day_first: bool = True
    date_format: str | None = None
    doubt: tuple[Kind, str] | None = None
    """The kind of cell that makes the column unreadable without an option, and why."""

    def parse(self, cells: pl.Series, keeps_nan: bool = False) -> tuple[pl.Series, int | None]:
        """The values, and the first row that has a cell but no value."""
        if self.dtype == pl.String:
            return cells, None
        is_plain = self.dtype.is_numeric() and self.decimal == "."
        values = cells.cast(self.dtype, strict=False) if is_plain else None  # Enough for most.
        failed_row = None
        if values is None or _first_failure(cells, values) is not None:
            values = self._parse(cells).alias(cells.name)
            failed_row = _first_failure(cells, values)
        drops_nan = self.dtype.is_float() and not keeps_nan
        return values.fill_nan(None) if drops_nan else values, failed_row

    def parse_if_plain(self, cells: pl.Series) -> pl.Series | None:
        """The values, if it is cheap to see that no cell could change this reading."""
        if self.dtype != pl.Int64:
            return None
        values = cells.cast(pl.Int64, strict=False)
        # The cast also takes 007 and +7. They are longer than their numbers, so the total tells.
        digits = takewhile(bool, ((values.abs() >= 10**power).sum() for power in range(1, 19)))
        is_short = cells.str.len_bytes().sum() == values.count() + (values < 0).sum() + sum(digits)
        return values if is_short and _first_failure(cells, values) is None else None

    def _parse(self, cells: pl.Series) -> pl.Series:
        if self.dtype.is_numeric():
            return numbers.parse(cells, self.dtype, self.decimal)
        if self.date_format:
            return dates.parse_as(cells, self.dtype, self.date_format)
        if self.dtype.is_temporal():
            return dates.parse(cells, self.dtype, self.day_first)
        if self.dtype == pl.Boolean:
            lower = cells.str.to_lowercase()
            return lower.replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
        if self.dtype.is_nested():
            return _decode_json(cells, self.dtype)
        return cells.cast(self.dtype, strict=False)


def is_text_for_good(column: str, kinds: Set[Kind], options: Options) -> bool:
    """Whether no further cell could change the reading, so that none need be looked at."""
    declared = options.types.get(column)
    if declared is not None:
        return not (declared.is_numeric() or declared.is_temporal())
    is_text = Kind.MOSTLY_TEXT in kinds or Kind.CODE in kinds
    return is_text and (Kind.DEFIES_FORMAT in kinds or not options.shared_date_format)


def choose(column: str, kinds: Set[Kind], options: Options, usual_mark: str | None) -> Reading:
    """`usual_mark` is the decimal mark that the table as a whole suggests."""
    declared, date_format = options.types.get(column), options.shared_date_format
    own = options.date_format.get(column) if isinstance(options.date_format, Mapping) else None
    all_fit = Kind.FITS_FORMAT in kinds and Kind.DEFIES_FORMAT not in kinds
    is_dated = all_fit and (declared is None or declared.is_temporal())
    if fitting := own or (is_dated and date_format):
        return Reading(declared or dates.dtype_of(fitting), date_format=fitting)
    if declared is None:
        return _infer(column, kinds, options, usual_mark)
    if declared.is_numeric():
        return _numbers(column, kinds, options.decimal, usual_mark, declared)
    if declared.is_temporal():
        return _dates(column, kinds, date_format, declared)
    return Reading(declared)


def _infer(column: str, kinds: Set[Kind], options: Options, usual_mark: str | None) -> Reading:
    telling = kinds & _TELLING
    odd = Kind.TEXT if Kind.TEXT in kinds else Kind.PLACEHOLDER
    if telling == {Kind.TRUTH}:
        reading = Reading(pl.Boolean())
    elif not telling and Kind.NAN in kinds:
        reading = Reading(pl.Float64())
    elif telling - {odd} <= numbers.KINDS and telling - {odd, Kind.NOT_FINITE}:
        reading = _numbers(column, kinds, options.decimal, usual_mark, None)
    elif telling and telling <= dates.KINDS and not {Kind.LOCAL_TIME, Kind.ZONED_TIME} <= kinds:
        reading = _dates(column, kinds, options.shared_date_format, None)
    else:
        return Reading(pl.String())
    if odd in kinds:  # As text, 9 would pass for more than 100.
        why = f"is not like the other values; list it in missing=, or {_as_text(column)}"
        return Reading(reading.dtype, doubt=(odd, why))
    return reading


def _numbers(
    column: str, kinds: Set[Kind], mark: str | None, usual: str | None, dtype: pl.DataType | None
) -> Reading:
    def in_doubt(kind: Kind, why: str) -> Reading:
        return Reading(dtype or pl.Float64(), doubt=(kind, f"{why}, or {_as_text(column)}"))

    units = [kind for kind in numbers.UNITS if kind in kinds]
    if len(units) > 1:
        return in_doubt(units[1], f"is not in {numbers.UNITS[units[0]]} like others; correct it")
    if Kind.LEDGER_NEGATIVE in kinds and dtype is None and not units:
        why = f"may be a negative number; if so pass types={{{column!r}: float}}"
        return in_doubt(Kind.LEDGER_NEGATIVE, why)
    if Kind.DRESSED_NUMBER in kinds:
        return in_doubt(Kind.DRESSED_NUMBER, "is no plain number; save it as one, without a unit")
    is_grouped = {Kind.HUNDREDS, Kind.ROUND_THOUSANDS} <= kinds and Kind.DECIMAL_COMMA not in kinds
    is_english = usual == "." and (is_grouped or kinds & {Kind.DOLLARS, Kind.POUNDS, Kind.YEN})
    if mark is None and (is_english or kinds & set(_CONTRADICTS[","])):
        mark = "."
    elif mark is None and kinds & set(_CONTRADICTS["."]) and usual != ".":
        mark = ","
    elif mark is None:
        for kind in (*_DOUBTFUL.values(), *_CONTRADICTS["."]):
            if kind in kinds and kind != _DOUBTFUL.get(usual or ""):
                return in_doubt(kind, 'depends on the decimal mark; pass decimal="." or ","')
        mark = "," if Kind.DOUBTFUL_COMMA in kinds else "."
    for kind in _CONTRADICTS[mark]:
        if kind in kinds:
            return in_doubt(kind, f'is no number where the decimal mark is "{mark}"; correct it')
    return Reading(dtype or _number_dtype(kinds, mark), mark)


def _number_dtype(kinds: Set[Kind], mark: str) -> pl.DataType:
    fractions = {Kind.DECIMAL_POINT, Kind.DECIMAL_COMMA, Kind.EXPONENT, Kind.NOT_FINITE}
    if kinds & {*fractions, Kind.PERCENT, _DOUBTFUL[mark]}:
        return pl.Float64()
    if Kind.PAST_128_BITS in kinds:
        return pl.String()  # A float would lose digits.
    return pl.Int128() if Kind.PAST_64_BITS in kinds else pl.Int64()


def _dates(
    column: str, kinds: Set[Kind], date_format: str | None, dtype: pl.DataType | None
) -> Reading:
    if dtype is None:
        zone = "UTC" if Kind.ZONED_TIME in kinds else None
        dtype = pl.Datetime("us", zone) if zone or Kind.LOCAL_TIME in kinds else pl.Date()
    if order := re.match(r"(?!%[yY]).*?%([dm]).*%(?!\1)[dm]", date_format or ""):
        # It also tells the order in columns that it does not quite fit, such as those with times.
        day_first = order[1] == "d"
    elif Kind.SHORT_YEAR in kinds and Kind.YEAR_LAST not in kinds:
        why = 'may have the year first or last; pass a date_format= such as "%d/%m/%y"'
        return Reading(dtype, doubt=(Kind.SHORT_YEAR, why))
    elif Kind.EITHER_FIRST in kinds and not kinds & {Kind.DAY_FIRST, Kind.MONTH_FIRST}:
        why = 'may have the day or the month first; pass date_format="%d/%m/%Y" or "%m/%d/%Y"'
        return Reading(dtype, doubt=(Kind.EITHER_FIRST, why))
    else:
        day_first = Kind.DAY_FIRST in kinds or Kind.MONTH_FIRST not in kinds
    if Kind.EITHER_CENTURY in kinds and "%y" not in (date_format or ""):
        why = f'may be in 19xx; for 20xx pass a date_format= with "%y", or {_as_text(column)}'
        return Reading(dtype, doubt=(Kind.EITHER_CENTURY, why))
    contrary = Kind.MONTH_FIRST if day_first else Kind.DAY_FIRST
    if contrary in kinds:
        first = "day" if day_first else "month"
        why = f"is no date where the {first} comes first; correct it, or {_as_text(column)}"
        return Reading(dtype, doubt=(contrary, why))
    return Reading(dtype, day_first=day_first)


def _as_text(column: str) -> str:
    return f"keep the column as text with types={{{column!r}: str}}"


def _first_failure(cells: pl.Series, values: pl.Series) -> int | None:
    if values.null_count() == cells.null_count():
        return None
    without_value = cells.filter(values.is_null())
    if set(without_value.unique()) <= {None, *MARKERS}:
        return None
    return int((values.is_null() & ~cells.is_in(MARKERS)).arg_true()[0])


def _decode_json(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """polars refuses a whole series for one bad cell, so halve it until that cell is alone."""
    try:
        return cells.str.json_decode(dtype)
    except pl.exceptions.PolarsError:
        if len(cells) <= 1:
            return pl.Series([None] * len(cells), dtype=dtype).alias(cells.name)
        half = len(cells) // 2
        return pl.concat([_decode_json(part, dtype) for part in (cells[:half], cells[half:])])


def kinds_in(cells: pl.Series, options: Options, is_head: bool = False) -> dict[Kind, str]:
    """The first cell of each kind that occurs."""
    sieve = Sieve(distinct := cells.drop_nulls().unique(maintain_order=True))
    sieve.take("NaN|nan", Kind.NAN)
    numbers.sift(sieve)
    for kind, pattern in _SPELLINGS.items():
        sieve.take(pattern, kind)
    dates.sift(sieve)
    sieve.note(Kind.TEXT, words := sieve.left)
    if is_head:
        # Spellings are counted, not cells: "unknown" is one odd value, however often it stands.
        others = distinct.filter(distinct.str.contains("[0-9]") & ~distinct.is_in(words.implode()))
        has_labels = words.str.contains(_LABEL).sum() >= _MIN_LABEL_SHARE * len(distinct)
        if has_labels or len(words) >= min(len(others), _MAX_ODD_SPELLINGS + 1):
            sieve.note(Kind.MOSTLY_TEXT, words)
    if date_format := options.shared_date_format:
        present = distinct.filter(~distinct.is_in(MARKERS))
        fits = dates.parse_as(present, dates.dtype_of(date_format), date_format).is_not_null()
        sieve.note(Kind.FITS_FORMAT, present.filter(fits))
        sieve.note(Kind.DEFIES_FORMAT, present.filter(~fits))
    return sieve.examples


@lru_cache(maxsize=1024)
def kinds_of(*cells: str | None) -> Set[Kind]:
    return kinds_in(pl.Series(cells, dtype=pl.String), Options()).keys()


def are_values(*cells: str | None) -> bool:
    """Names mostly fail the first test, which spares a wide table many calls to polars."""
    present = [cell for cell in cells if cell and cell not in MARKERS]
    kinds = kinds_of(*present) - {Kind.NOT_FINITE} if all(map(_VALUE_LIKE.match, present)) else None
    return bool(kinds and kinds <= _VALUES)
