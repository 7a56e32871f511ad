"""Telling, from its first cells, whether a column of text is numbers or dates that sort wrongly.

The cells are those at the head of the files, whatever their format, so no cut changes the verdict.
"""

import re
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from itertools import islice, pairwise
from weakref import WeakKeyDictionary

import polars as pl

from mrclient.tables.datastore import dates
from mrclient.tables.datastore.blocks import Fault
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.kinds import MARKERS, Kind
from mrclient.tables.datastore.opening import whole
from mrclient.tables.datastore.source import TableError, TableSource
from mrclient.tables.datastore.text_source import TextSource

SAMPLE_CELLS = 10_000
SAMPLE_FILES = 10
MIN_SERIALS = 1000
"""So many rising numbers say nothing of the length of those after them."""

_NO_WORD = r"[\d\W]*"
_QUANTITY = rf"^\W*\d{_NO_WORD}(?:\pL+{_NO_WORD}(?:[a-z]+{_NO_WORD}){{0,2}})?$"
"""Digits and a unit: 12a, $9K, 5-9, 9:05 or 900 sq ft, but not 12 Elm St."""
_GROUPS_OF_DIGITS = r"^\W*\d+(?:[- ()]+\d+){2}|^\d+\.\d+\.\d|^\+\d{8}"
"""A telephone number, an IP address or a version, which is no amount."""
_AMOUNT = re.compile(r"((?:^-)?\d+(?:\.\d+)?(?:[eE][-+]\d+)?)")
_MONTH_OR_HOUR = (
    r"(?i:january|february|march|april|june|july|august|september|october|november|december"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|\b\d\d? ?[ap]\.?m\b)"
)
_AROUND_A_DATE = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:[A-Z]{2,3}T|UTC|at|st|nd|rd|th)\b"
_MONTH_AND_YEAR = r"^(?:0?[1-9]|1[0-2])[-/.](?:19|20)\d\d$"
_MAKE_TEXT = (Kind.TEXT, Kind.CODE, Kind.PLACEHOLDER, Kind.PAST_128_BITS, Kind.TRUTH)

_samples: WeakKeyDictionary[TableSource, dict[str, pl.Series]] = WeakKeyDictionary()


def doubt(
    store: Datastore, column: str, steps: Iterable[Callable[[pl.Series], pl.Series]]
) -> TableError | None:
    """Why the column cannot be ordered once it has been through these steps."""
    source = store.source
    if column in source.options.declared:
        return None
    cells = sample = _sample(store, column)
    for step in steps:
        cells = step(cells)
    cells = cells.explode() if cells.dtype == pl.List else cells
    if (fault := _fault_in(sample if cells.dtype.is_nested() else _telling(cells))) is None:
        return None
    as_text = f"or to order it as text, pass types={{{column!r}: str}}"
    if sample.dtype.is_nested():
        as_text = f"or to order it as text, give the type of {column!r} in types="
    if not _fault_in(sample):
        return TableError(f"in text computed from {column!r}, {fault}; cast it, {as_text}")
    advice = (
        f"pass types={{{column!r}: float}}, and list any words in missing="
        if 2 * sample.cast(pl.Float64, strict=False).count() >= len(sample)
        else "first compute numbers or dates, as with .str.extract(…).cast(int) or .str.to_datetime"
    )
    why = f"text, in which {fault}; {advice}; {as_text}"
    if isinstance(source, TextSource):
        odd = [kind for kind in _MAKE_TEXT if kind in source.evidence.get(column, {})]
        if odd:
            return source.refusal(column, odd[0], f"makes it {why}")
    return TableError(f"column {column!r} is {why}")


def _fault_in(cells: pl.Series) -> str | None:
    """What is wrong with their order as text, if half of them are dates or numbers."""
    if cells.dtype.is_nested():
        return None
    if len(cells) >= MIN_SERIALS and cells.is_sorted() and cells.str.contains(r"^[1-9]\d*$").all():
        return f"a longer number, further on, would come before {cells[-1]!r}"
    cells = cells.sort()
    if 2 * len(found := _dates_among(cells)) >= len(cells) > 1:
        return f"dates and times such as {found[0]!r} are out of order"
    if cells.str.len_chars().n_unique() == 1 and not cells.str.contains("[.,]|^-").any():
        return None  # Codes.
    numbers = cells.filter(cells.str.contains(_QUANTITY) & ~cells.str.contains(_GROUPS_OF_DIGITS))
    for first, second in pairwise(numbers if 2 * len(numbers) >= len(cells) else ()):
        if _by_value(first) > _by_value(second):
            return f"{first!r} comes before {second!r}"
    return None


def _dates_among(cells: pl.Series) -> pl.Series:
    """Those that do not start with the year, or that spell a month or a half of the day."""
    has_words = cells.str.replace_all(f"{_MONTH_OR_HOUR}|{_AROUND_A_DATE}", "").str.contains(r"\pL")
    cells = cells.filter(~has_words & cells.str.contains(r"(?:^|\D)(?:\d\d?|\d{4})(?:\D|$)"))
    days = cells.str.extract(r"^(\d\d?[-/.]\d\d?[-/.]\d+)(?: |$)").str.replace_all("-", "/")
    is_date = cells.str.contains(f"{_MONTH_OR_HOUR}|{_MONTH_AND_YEAR}")
    for day_first in True, False:
        is_date |= dates.parse(days, pl.Date(), day_first).is_not_null()
    return cells.filter(is_date)


def _by_value(cell: str) -> tuple[list[float], list[str], list[float]]:
    """Later numbers count only if the same text leads to them, as in 2024-9 and 2024-10."""
    parts = _AMOUNT.split(re.sub(r",(?=\d{3})", "", cell))
    amounts = list(map(float, parts[1::2]))
    return amounts[:1], parts[2:3], amounts


def _sample(store: Datastore, column: str) -> pl.Series:
    known = _samples.setdefault(store.source, {})
    if column not in known:
        dtype = store.source.schema[column]
        cells = pl.Series(dtype=dtype if dtype.is_nested() else pl.String)
        with closing(_heads(store, column)) as heads:
            while len(cells) < SAMPLE_CELLS and (more := next(heads, None)) is not None:
                cells.append(store.source.options.present(more.cast(cells.dtype)))
        cells = cells.head(SAMPLE_CELLS)
        known[column] = cells if dtype.is_nested() else _telling(cells)
    return known[column]


def _telling(cells: pl.Series) -> pl.Series:
    """Each spelling once, less those of a missing value."""
    cells = cells.cast(pl.String).drop_nulls().unique(maintain_order=True)
    return cells.filter(~cells.is_in(MARKERS))


def _heads(store: Datastore, column: str) -> Generator[pl.Series, None, None]:
    source = store.source
    if column in source.folders:
        yield source.folders[column].unique(maintain_order=True)
        return
    files = islice((file for file, _ in store.files if file.size), SAMPLE_FILES)
    for stream, piece in whole(files, store.open):
        if not isinstance(source, TextSource):
            yield from (batch[column] for batch in source.batches(stream, piece, [column]))
            continue
        syntax = source.layouts[piece.file.name].syntax
        with suppress(Fault):  # The job will report a bad row, with its line.
            for block in source.head(stream, piece.file.name):
                cells = block.cells(syntax, [column]).table[column]
                yield source.readings[column].parse(cells)[0]
