"""Refusing to order numbers as text, where 100 comes before 9.

A few cells such as `12a` or `007` make a whole column text. That is right for tickets and
postcodes, so such a column is read. Only its order is in doubt, unless the user calls it text.
`misordered` judges cells, and this finds those that a plan is about to order.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from mrclient.tables.datastore.source import TableError
from mrclient.tables.tall import misordered
from mrclient.tables.tall.arithmetic import leaf_types
from mrclient.tables.tall.expression_tree import calls_python, name_of, operands_of
from mrclient.tables.tall.nodes import Derived, Node, Scan

_x = pl.col("x")
_ORDERING = {
    *map(name_of, [_x < _x, _x <= _x, _x > _x, _x >= _x, _x.is_between(_x, _x)]),
    *map(name_of, [pl.min_horizontal(_x, _x), pl.max_horizontal(_x, _x)]),
    *map(name_of, [_x.list.min(), _x.list.max(), _x.list.sort()]),
}


_Trial = Callable[[pl.Series], pl.Series]


def check_can_be_ordered(table: Node, names: Iterable[str]) -> None:
    if doubt := doubt_about_order(table, names):
        raise doubt


def check_comparisons(table: Node, expression: pl.Expr) -> None:
    for operand in operands_of(expression, _ORDERING):
        if doubt := doubt_about_order(table, text_in(operand, table), [partial(tried, operand)]):
            raise doubt


def doubt_about_order(
    table: Node, names: Iterable[str], then: Sequence[_Trial] = ()
) -> TableError | None:
    """Follow these columns' text back to files, and try the steps between on its first cells."""
    unseen = [(table, name, then) for name in names]
    while unseen:
        node, name, steps = unseen.pop()
        column = node.empty().get_column(name, default=None)
        if column is None or not _has_text(column.dtype):
            continue
        steps = [partial(pl.Series.alias, name=name), *steps]
        if isinstance(node, Derived):
            unseen += ((*each, [partial(node.trial, name), *steps]) for each in node.origins(name))
        elif isinstance(node, Scan) and (doubt := misordered.doubt(node.store, name, steps)):
            return doubt
    return None


def tried(expression: pl.Expr, cells: pl.Series) -> pl.Series:
    """What it makes of one column's cells. If that cannot be told, they count as unchanged."""
    with suppress(pl.exceptions.PolarsError):  # It needs other columns, or refuses some cells.
        if not calls_python(expression):
            return cells.to_frame().select(expression).to_series()
    return cells


def text_in(expression: pl.Expr, table: Node) -> set[str]:
    """The columns whose text may reach its values. None passes through a number or a condition."""
    try:
        outputs = table.empty().select(expression)
    except pl.exceptions.PolarsError:  # Such as `pl.element()`, outside its `list.eval`.
        return set(expression.meta.root_names())
    text = {column.name for column in outputs if _has_text(column.dtype)}
    if not text or expression.meta.is_column_selection():
        return text
    return {name for part in expression.meta.pop() for name in text_in(part, table)}


def _has_text(dtype: pl.DataType) -> bool:
    """An `Enum` has an order of its own."""
    return any(leaf in (pl.String, pl.Categorical) for leaf in leaf_types(dtype))
