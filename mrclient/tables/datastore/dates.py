"""Dates and times, in the spellings that need no `date_format`, or in the one given."""

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.kinds import Kind, Sieve, without

_N, _NN, _YEAR = "[0-9]{1,2}", "[0-9]{2}", "[0-9]{4}"
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_YEAR_LAST = f"{_N}/{_N}/{_YEAR}|{_N}-{_N}-{_YEAR}"
_DOTTED = f"{_N}[.]{_N}[.]{_YEAR}"
_PLAIN = (
    f"{_YEAR}-{_N}-{_N}|{_YEAR}/{_N}/{_N}|{_YEAR}[.]{_NN}[.]{_NN}"
    f"|{_N}[- ]{MONTH}[- ]{_YEAR}|{MONTH} {_N},? {_YEAR}"
)
_SHORT_YEAR = f"{_N}/{_N}/{_NN}|{_NN}[.]{_NN}[.]{_NN}|{_N}[- ]{MONTH}[- ]{_NN}"
_DATE = f"{_PLAIN}|{_YEAR_LAST}|{_DOTTED}|{_SHORT_YEAR}"
_ZONE = f"Z| UTC| ?[-+]{_NN}(?::?{_NN})?"
_TIME = f"[T ]{_N}:{_NN}(?::[0-5][0-9](?:[.][0-9]{{1,9}})?)?(?: ?[AaPp][Mm]|{_ZONE})?"
_ISO = f"{_YEAR}-{_NN}-{_NN}(?:[T ].*)?"
_MAY_BE_YEAR_FIRST = "^(?:[^3].|3[^1])[/.](?:0?[1-9]|1[0-2])[/.](?:0[1-9]|[12][0-9]|3[01])"
_FINER_THAN_MICROSECONDS = "[.][0-9]{6}[0-9]*[1-9]"

_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")

KINDS = frozenset(
    {Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST, Kind.SHORT_YEAR}
    | {Kind.YEAR_LAST, Kind.EITHER_CENTURY, Kind.LOCAL_TIME, Kind.ZONED_TIME}
)


def sift(sieve: Sieve) -> None:
    cells = sieve.take(f"(?:{_DATE})(?:{_TIME})?", Kind.DATE)
    if not len(cells):
        return
    is_short = cells.str.contains(f"^(?:{_SHORT_YEAR})(?:$|[T ])")
    is_year_last = is_short | cells.str.contains(f"^(?:{_YEAR_LAST})")
    day_first = parse(cells, pl.Datetime(), day_first=True)
    month_first = parse(cells, pl.Datetime(), day_first=False) if is_year_last.any() else day_first
    is_zoned = _is_zoned(cells)
    is_invalid = day_first.is_null() & month_first.is_null()
    tests = {
        Kind.TEXT: is_invalid | cells.str.contains(_FINER_THAN_MICROSECONDS),
        Kind.DAY_FIRST: month_first.is_null() | cells.str.contains(f"^{_DOTTED}"),
        Kind.MONTH_FIRST: day_first.is_null(),
        Kind.EITHER_FIRST: day_first != month_first,
        Kind.SHORT_YEAR: is_short,
        Kind.YEAR_LAST: is_short & ~cells.str.contains(_MAY_BE_YEAR_FIRST),
        Kind.EITHER_CENTURY: is_short & (day_first.fill_null(month_first).dt.year() >= 2030),
        Kind.ZONED_TIME: is_zoned,
        Kind.LOCAL_TIME: cells.str.contains(":", literal=True) & ~is_zoned,
    }
    for kind, test in tests.items():
        sieve.note(kind, cells.filter(test))


def parse(cells: pl.Series, dtype: pl.DataType, day_first: bool) -> pl.Series:
    """Null where a cell is no such date. Among times, a bare date stands for midnight."""
    if dtype == pl.Time:
        return _first_fit("2000-01-01 " + cells, _with_clocks("%F "), dtype).dt.time()
    cells = without(~cells.str.contains(f"^(?:{_DATE})(?:{_TIME})?$"), cells)
    if not cells.str.contains(f"^{_ISO}$").all():
        orders = "%d %m" if day_first else "%m %d", "%d %B", "%B %d"
        formats = ["%Y %m %d", *(f"{order} {year}" for year in ("%Y", "%y") for order in orders)]
        days = cells.str.extract(f"^(?:{_DATE})", 0).str.replace_all("[-/., ]+", " ")
        days = _first_fit(days, formats, pl.Date()).dt.to_string("%F")
        cells = days + cells.str.replace(f"^(?:{_DATE})", "")
    cells = cells.str.replace(" UTC", "Z", literal=True).str.replace("T", " ", literal=True)
    is_zoned = _is_zoned(cells)
    local = _first_fit(without(is_zoned, cells), ["%F", *_with_clocks("%F ")], dtype)
    zoned = _first_fit(without(~is_zoned, cells), _with_clocks("%F ", "%#z"), dtype)
    return _as_dtype(zoned, dtype).fill_null(_as_dtype(local, dtype))


def parse_as(cells: pl.Series, dtype: pl.DataType, date_format: str) -> pl.Series:
    try:
        if dtype == pl.Time:
            return cells.str.to_time(date_format, strict=False)
        return _as_dtype(_first_fit(cells, [date_format], dtype), dtype)
    except pl.exceptions.PolarsError as error:
        raise BadRequest(f"date_format={date_format!r} cannot be used: {error}") from None


def dtype_of(date_format: str) -> pl.DataType:
    if any(code in date_format for code in ("%z", "%:z", "%#z", "%+")):
        return pl.Datetime("us", "UTC")
    has_time = any(f"%{code}" in date_format for code in "HIMTRXcs")
    return pl.Datetime("us") if has_time else pl.Date()


def _is_zoned(cells: pl.Series) -> pl.Series:
    return cells.str.contains(f":[0-9.]+(?:{_ZONE})$")


def _with_clocks(before: str, after: str = "") -> list[str]:
    return [before + clock + after for clock in _CLOCKS]


def _first_fit(cells: pl.Series, formats: list[str], dtype: pl.DataType) -> pl.Series:
    unit = dtype.time_unit if isinstance(dtype, pl.Datetime) else "us"
    moments = cells
    for each in formats:
        parsed = cells.str.to_datetime(each, time_unit=unit, strict=False, cache=False)
        # %Y would take the 24 of 1/2/24 for a year in the reign of Tiberius.
        parsed = without(parsed.dt.year() < 100, parsed) if "%Y" in each else parsed
        moments = parsed if each == formats[0] else moments.fill_null(parsed)
        if moments.null_count() == cells.null_count():
            break
    return moments


def _as_dtype(moments: pl.Series, dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.Datetime):
        return without(moments.dt.truncate("1d") != moments, moments.dt.date())
    if dtype.time_zone and getattr(moments.dtype, "time_zone", None):
        return moments.dt.convert_time_zone(dtype.time_zone)
    return moments.dt.replace_time_zone(dtype.time_zone, ambiguous="null", non_existent="null")
