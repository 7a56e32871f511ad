"""What a cell can look like.

A column's type depends only on the set of kinds that occur in it. Sets can be united in any order
and grouping, so the type cannot depend on how the data was cut.
"""

from enum import Enum, auto

import polars as pl

MARKERS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", r"\N", "NaN", "nan", "NaT")
"""Missing among numbers, dates and truth values, but text in text: NA is also Namibia."""


class Kind(Enum):
    """What one cell looks like. The comments give examples."""

    MARKER = auto()
    NAN = auto()  # A marker that only floats have.
    PLACEHOLDER = auto()  # Odd among numbers, however common: #DIV/0!, .. or 1 200
    TEXT = auto()
    CODE = auto()  # 007, or JSON's "7"
    MOSTLY_TEXT = auto()  # Said only of the head, which no cut changes.
    TRUTH = auto()

    INTEGER = auto()
    HUNDREDS = auto()  # 762
    PAST_64_BITS = auto()
    PAST_128_BITS = auto()
    EXPONENT = auto()  # 1e6 or 1.
    NOT_FINITE = auto()  # inf, but Nan is also a name
    DECIMAL_POINT = auto()  # 1.5 or 1,234.5
    DECIMAL_COMMA = auto()  # 1,5 or 1.234,5
    DOUBTFUL_POINT = auto()  # 1.234
    DOUBTFUL_COMMA = auto()  # 1,234
    ROUND_THOUSANDS = auto()  # 1,400. What writes the fraction so would write 762 as 762,000.
    GROUPING_POINTS = auto()  # 1.234.567
    GROUPING_COMMAS = auto()  # 1,234,567
    LEDGER_NEGATIVE = auto()  # (12) or 12-
    DRESSED_NUMBER = auto()  # 12 kg, or the digits of another script
    PERCENT = auto()
    DOLLARS = auto()
    EUROS = auto()
    POUNDS = auto()
    YEN = auto()

    DATE = auto()
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_FIRST = auto()  # 01/02/2024
    SHORT_YEAR = auto()  # 01/02/24
    YEAR_LAST = auto()  # 01/31/24, or 31/01/24, since 2031 is not read as a year
    EITHER_CENTURY = auto()  # 01/31/65, which is 1965 to Excel and 2065 to C
    LOCAL_TIME = auto()
    ZONED_TIME = auto()

    FITS_FORMAT = auto()  # The user's date_format.
    DEFIES_FORMAT = auto()


class Sieve:
    """Sorts cells into kinds. Each test sees only what earlier ones left, often nothing."""

    def __init__(self, cells: pl.Series) -> None:
        self.left = cells
        self.examples: dict[Kind, str] = {}
        """The first cell of each kind."""

    def note(self, kind: Kind, cells: pl.Series) -> None:
        if len(cells):
            self.examples.setdefault(kind, cells[0])

    def take(self, pattern: str, kind: Kind | None = None) -> pl.Series:
        if not (len(self.left) and (fits := self.left.str.contains(f"^(?:{pattern})$")).any()):
            return self.left.clear()
        taken, self.left = self.left.filter(fits), self.left.filter(~fits)
        if kind:
            self.note(kind, taken)
        return taken


def without(is_out: pl.Series, values: pl.Series) -> pl.Series:
    """With null in those places."""
    return pl.select(pl.when(~is_out.fill_null(False)).then(values)).to_series()
