"""Which kinds of cell a column holds, each with an example to show the user."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from mrclient.tables.reading.values import dates, numbers
from mrclient.tables.reading.values.kinds import MARKERS, Kind, Sieve

_MARKER = "|".join(re.sub(r"\\", r"\\\\", marker) for marker in MARKERS)
_PLACEHOLDER = r"#[A-Z/0]+[!?]|#{3,}|[-?.]|--"


class Example(NamedTuple):
    file: str
    line: int
    cell: str


Evidence = Mapping[Kind, Example]


def kinds_in(cells: pl.Series, date_format: str | None = None) -> dict[Kind, str]:
    """The first cell of each kind that occurs."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    sieve = Sieve(distinct)
    numbers.sift_integers(sieve)
    sieve.take(_MARKER, Kind.MARKER)
    numbers.sift_others(sieve)
    sieve.take("(?i)true|false", Kind.TRUTH)
    sieve.take(_PLACEHOLDER, Kind.PLACEHOLDER)
    dates.sift(sieve)
    sieve.note(Kind.TEXT, sieve.left)
    if date_format:
        present = distinct.filter(~distinct.is_in(MARKERS))
        fits = dates.parse_as(present, dates.dtype_of(date_format), date_format).is_not_null()
        sieve.note(Kind.FITS_FORMAT, present.filter(fits))
        sieve.note(Kind.DEFIES_FORMAT, present.filter(~fits))
    return sieve.examples
