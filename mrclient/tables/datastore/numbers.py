"""Numbers, as programs and spreadsheets in various countries spell them."""

import polars as pl

from mrclient.tables.datastore.kinds import Kind, Sieve, without

_MINUS = "\N{MINUS SIGN}"
_SIGN = f"[-+{_MINUS}]?"
_WHOLE = "(?:0|[1-9][0-9]*)"  # A leading zero makes a code, not a number.
_LEAD = "[1-9][0-9]{0,2}"
_GAPS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_EXPONENT = "[eE][-+]?[0-9]{1,3}"
_AMOUNT = f"[-+]?[0-9][0-9.,{_GAPS}]*"
_UNIT = r"\s?(?:[%\p{Sc}]|°[CF]?)|\s(?:[kcm]?[gml]|lbs?|m?s|min|h|USD|EUR|GBP|CHF)"
_OTHER_MARK = {".": ",", ",": "."}
_INTEGER = rf"-?{_WHOLE}|\+(?:0|[1-9][0-9]{{0,6}})"  # With more digits, + dials a telephone.
_ROUND_THOUSANDS = f"^-?{_LEAD},[0-9][0-9]0$"
_SAFE_DIGITS = 18


def _decimal(mark: str) -> str:
    grouped = f"{_LEAD}(?:[{_OTHER_MARK[mark]} {_GAPS}][0-9]{{3}})+"
    return f"{_SIGN}(?:(?:{_WHOLE}|{grouped})?[{mark}][0-9]+(?:{_EXPONENT})?)"


_PATTERNS = {
    Kind.DOUBTFUL_POINT: f"{_SIGN}{_LEAD}[.][0-9]{{3}}",
    Kind.DECIMAL_POINT: _decimal("."),
    Kind.DOUBTFUL_COMMA: f"{_SIGN}{_LEAD},[0-9]{{3}}",
    Kind.DECIMAL_COMMA: _decimal(","),
    Kind.EXPONENT: f"{_SIGN}{_WHOLE}(?:[.]?{_EXPONENT}|[.])",
    Kind.NOT_FINITE: "(?i)[-+]?(?:nan|inf|infinity)",
    Kind.GROUPING_POINTS: f"{_SIGN}{_LEAD}(?:[.][0-9]{{3}}){{2,5}}",
    Kind.GROUPING_COMMAS: f"{_SIGN}{_LEAD}(?:,[0-9]{{3}}){{2,5}}",
    Kind.INTEGER: f"{_SIGN}{_LEAD}(?:[{_GAPS}][0-9]{{3}}){{1,5}}|{_MINUS}[1-9][0-9]{{0,17}}",
    Kind.DRESSED_NUMBER: (
        rf"-?(?:[A-Z]{{0,2}}\p{{Sc}}|USD|EUR|GBP|CHF)\s?{_AMOUNT}|{_AMOUNT}(?:{_UNIT})"
        rf"|\p{{P}}?[\d--0-9][\d\p{{P}}--0-9]*"
    ),
}
UNITS = {Kind.PERCENT: "%", Kind.DOLLARS: "$", Kind.EUROS: "€", Kind.POUNDS: "£", Kind.YEN: "¥"}
_SYMBOL = rf"\s?[{''.join(UNITS.values())}]\s?"
_LEDGER = r"^\((.+)\)$|^(.+)-$"
_DIGITS = f"[.,]?[0-9][0-9.,{_GAPS}]*"
_WITH_SYMBOL = f"{_SIGN}{_SYMBOL}{_SIGN}{_DIGITS}|{_SIGN}{_DIGITS}{_SYMBOL}"
_IN_LEDGER = rf"(?:{_SYMBOL})?\((?:{_WITH_SYMBOL}|{_DIGITS})\)|{_DIGITS}-"
KINDS = frozenset({*_PATTERNS, *UNITS, Kind.LEDGER_NEGATIVE, Kind.PAST_64_BITS, Kind.PAST_128_BITS})


def sift(sieve: Sieve) -> None:
    integers = sieve.take(_INTEGER, Kind.INTEGER)
    sieve.note(Kind.HUNDREDS, integers.filter(integers.str.contains("^[0-9]{3}$")))
    if len(long := integers.filter(integers.str.len_bytes() > _SAFE_DIGITS)):
        for kind, dtype in (Kind.PAST_64_BITS, pl.Int64), (Kind.PAST_128_BITS, pl.Int128):
            sieve.note(kind, long.filter(long.cast(dtype, strict=False).is_null()))
    amounts = pl.concat([sieve.take(_IN_LEDGER, Kind.LEDGER_NEGATIVE), sieve.take(_WITH_SYMBOL)])
    if len(amounts):
        for kind, symbol in UNITS.items():
            sieve.note(kind, amounts.filter(amounts.str.contains(symbol, literal=True)))
        sift(inner := Sieve(bare := _undressed(amounts)))
        inner.note(Kind.TEXT, inner.left)
        for kind, cell in inner.examples.items():
            sieve.note(kind, amounts.filter(bare == cell))
    sieve.note(Kind.ROUND_THOUSANDS, sieve.left.filter(sieve.left.str.contains(_ROUND_THOUSANDS)))
    for kind, pattern in _PATTERNS.items():
        sieve.take(pattern, kind)


def _undressed(cells: pl.Series) -> pl.Series:
    return cells.str.replace(_SYMBOL, "").str.replace(_LEDGER, "-${1}${2}")


def parse(cells: pl.Series, dtype: pl.DataType, mark: str) -> pl.Series:
    """Null where a cell is no such number."""
    other = _OTHER_MARK[mark]
    is_percent = cells.str.contains("%", literal=True)
    cells = _undressed(cells).str.replace(_MINUS, "-", literal=True)
    separator = f"[{other} {_GAPS}]"
    is_grouped = cells.str.contains(f"^[-+]?{_LEAD}(?:{separator}[0-9]{{3}})+(?:[{mark}].*)?$")
    cells = cells.str.replace_all(separator, "").zip_with(is_grouped, cells)
    cells = without(cells.str.contains(other, literal=True), cells)
    cells = cells.str.replace(mark, ".", literal=True)
    if is_percent.any():  # Dividing by 100 would round a second time.
        cells = (cells + "e-2").zip_with(is_percent, cells)
    if dtype.is_integer():
        cells = cells.str.replace(r"\.0+$", "")
    return cells.cast(dtype, strict=False)
