"""Refusing to order numbers as text, where 100 comes before 9.

A few cells such as `12a` or `007` make a whole column text. That is right for tickets and
postcodes, so such a column is read. Only its order is in doubt, unless the user calls it text.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from mrclient.tables.datastore.kinds import Kind
from mrclient.tables.datastore.source import TableError
from mrclient.tables.datastore.text_source import TextSource
from mrclient.tables.tall.nodes import Derived, Node, Scan
from mrclient.tables.tall.steps import Compute

_MAKE_TEXT = (Kind.TEXT, Kind.CODE, Kind.PAST_128_BITS, Kind.TRUTH, Kind.DATE, Kind.MOSTLY_NUMBERS)


def check_can_be_ordered(table: Node, names: Iterable[str]) -> None:
    for name in names:
        if doubt := doubt_about_order(table, name):
            raise doubt


def doubt_about_order(table: Node, name: str) -> TableError | None:
    is_text = table.empty().schema.get(name) == pl.String
    for source, column in _origins(table, name) if is_text else ():
        kinds = source.evidence.get(column, {})
        is_guessed = source.stored.get(column) == pl.String and column not in source.options.types
        if is_guessed and Kind.MOSTLY_NUMBERS in kinds:
            odd = next(kind for kind in _MAKE_TEXT if kind in kinds)
            why = (
                f"makes it text, in which 100 comes before 9; pass types={{{column!r}: float}}, or "
                "datetime or time, and list any words in missing=; to order it as text or to "
                f"compute numbers from it, pass types={{{column!r}: str}}"
            )
            return source.refusal(column, odd, why)
    return None


def _origins(table: Node, name: str) -> Iterator[tuple[TextSource, str]]:
    """The columns of text files whose cells reach this column unchanged."""
    if isinstance(table, Scan) and isinstance(table.store.source, TextSource):
        yield table.store.source, name
    elif isinstance(table, Derived) and not (isinstance(table, Compute) and table.computes(name)):
        demands = zip(table.demands(frozenset([name])), table.demands(frozenset()), strict=True)
        for (parent, read), (_, read_anyway) in demands:
            for each in (read or frozenset([name])) - ((read_anyway or frozenset()) - {name}):
                yield from _origins(parent, each)
