"""Telling, from its first cells, whether a column of text is numbers or dates that sort wrongly.

The cells are those at the head of the files, whatever their format, so no cut changes the verdict.
"""

import re
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice, pairwise
from weakref import WeakKeyDictionary

import polars as pl

from mrclient.tables.datastore.blocks import HEAD_BYTES, Fault, read_blocks
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.kinds import MARKERS, Kind
from mrclient.tables.datastore.opening import whole
from mrclient.tables.datastore.source import TableError, TableSource
from mrclient.tables.datastore.text_source import TextSource

SAMPLE_CELLS = 10_000
SAMPLE_FILES = 10

_NO_WORD = r"[\d\W]*"
_QUANTITY = rf"^\W*\d{_NO_WORD}(?:\pL+{_NO_WORD})?$"
"""Digits with at most one word among them: 12a, $9K, 5-9, 9:05 or 9 days."""
_AMOUNT = re.compile(r"((?:^-)?\d+(?:\.\d+)?(?:[eE][-+]\d+)?)")
_IP_ADDRESS = r"^\d+(?:\.\d+){3}"
_MONTH_OR_HOUR = (
    r"(?i:january|february|march|april|june|july|august|september|october|november|december"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|\d ?[ap]\.?m\b)"
)
_WEEKDAY_OR_ZONE = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*|[A-Z]{2,4}\b"
_YEAR_LAST = r"^\d\d?(?:[-/.]\d\d?[-/.]\d\d(?:\d\d)?|[-/](?:19|20)\d\d)\b"
_MAKE_TEXT = (Kind.TEXT, Kind.CODE, Kind.PLACEHOLDER, Kind.PAST_128_BITS, Kind.TRUTH)

_samples: WeakKeyDictionary[TableSource, dict[str, pl.Series]] = WeakKeyDictionary()


def doubt_about_order(store: Datastore, column: str) -> TableError | None:
    source = store.source
    if column in source.options.declared or source.schema[column].is_nested():
        return None
    cells = _sample(store, column)
    if (fault := _fault_in(cells)) is None:
        return None
    is_plain = cells.cast(pl.Float64, strict=False).is_not_null()
    advice = (
        f"pass types={{{column!r}: float}}, and list any words in missing="
        if 2 * is_plain.sum() >= len(cells)
        else "first compute numbers or dates from it, as with .str.extract or .str.to_datetime"
    )
    why = (
        f"text, in which {fault}; {advice}; or to order it as text, pass types={{{column!r}: str}}"
    )
    if isinstance(source, TextSource):
        for kind in filter(source.evidence.get(column, {}).get, _MAKE_TEXT):
            return source.refusal(column, kind, f"makes it {why}")
    return TableError(f"column {column!r} is {why}")


def _fault_in(cells: pl.Series) -> str | None:
    """What is wrong with the order of these sorted cells, if half of them are dates or numbers."""
    rest = cells.str.replace_all(f"{_MONTH_OR_HOUR}|{_WEEKDAY_OR_ZONE}", " ")
    is_bare = ~rest.str.contains(r"\pL") & cells.str.contains(r"\d")
    dates = cells.filter(is_bare & cells.str.contains(f"{_MONTH_OR_HOUR}|{_YEAR_LAST}"))
    if 2 * len(dates) >= len(cells) > 1:
        return f"dates and times such as {dates[0]!r} are out of order"
    numbers = cells.filter(cells.str.contains(_QUANTITY) & ~cells.str.contains(_IP_ADDRESS))
    for first, second in pairwise(numbers if 2 * len(numbers) >= len(cells) else ()):
        if _by_value(first) > _by_value(second):
            return f"{first!r} comes before {second!r}"
    return None


def _by_value(cell: str) -> tuple[list[float], list[str], list[float]]:
    """Later numbers count only if the same text leads to them, as in 2024-9 and 2024-10."""
    parts = _AMOUNT.split(re.sub(r",(?=\d{3})", "", cell))
    amounts = list(map(float, parts[1::2]))
    return amounts[:1], parts[2:3], amounts


def _sample(store: Datastore, column: str) -> pl.Series:
    """The different ones among the column's first cells, sorted."""
    known = _samples.setdefault(store.source, {})
    if column not in known:
        cells = pl.Series(dtype=pl.String)
        with closing(_heads(store, column)) as heads:
            while len(cells) < SAMPLE_CELLS and (more := next(heads, None)) is not None:
                cells.append(store.source.options.present(more.cast(pl.String)))
        cells = cells.head(SAMPLE_CELLS).drop_nulls().unique()
        known[column] = cells.filter(~cells.is_in(MARKERS)).sort()
    return known[column]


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
        layout = source.layouts[piece.file.name]
        # The job will report a bad row, with its line.
        with layout.open(stream) as (text, start), suppress(Fault):
            end = min(start + HEAD_BYTES, layout.end)
            for block in read_blocks(text, layout.syntax, start, end):
                yield block.cells(layout.syntax, [column]).table[column]
