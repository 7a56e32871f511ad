"""Refusing to order numbers as text, where 100 comes before 9.

A few cells such as `12a` or `007` make a whole column text. That is right for tickets and
postcodes, so such a column is read. Only its order is in doubt, unless the user calls it text.
`misordered` tells which columns of a file are so, and this follows their text through a plan.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from mrclient.tables.datastore.source import TableError
from mrclient.tables.tall.arithmetic import leaf_types
from mrclient.tables.tall.expression_tree import name_of, operands_of
from mrclient.tables.tall.misordered import doubt_about_order
from mrclient.tables.tall.nodes import Derived, Node, Scan

_x = pl.col("x")
_ORDERING = {
    *map(name_of, [_x < _x, _x <= _x, _x > _x, _x >= _x, _x.is_between(_x, _x)]),
    *map(name_of, [pl.min_horizontal(_x, _x), pl.max_horizontal(_x, _x)]),
    *map(name_of, [_x.list.min(), _x.list.max(), _x.list.sort()]),
}


def check_can_be_ordered(table: Node, names: Iterable[str]) -> None:
    if doubt := next(_doubts(table, names), None):
        raise doubt


def check_comparisons(table: Node, expression: pl.Expr) -> None:
    for operand in operands_of(expression, _ORDERING):
        check_can_be_ordered(table, text_in(operand, table))


def numbers_as_text(table: Node) -> set[str]:
    """The columns whose order is in doubt."""
    return {name for name in table.empty().columns if next(_doubts(table, [name]), None)}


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


def _doubts(table: Node, names: Iterable[str]) -> Iterator[TableError]:
    """Follow the text of these columns back to the files that it came from."""
    seen, unseen = set(), [(table, name) for name in names]
    while unseen:
        node, name = column = unseen.pop()
        if column in seen or name not in node.empty() or not _has_text(node.empty()[name].dtype):
            continue
        seen.add(column)
        if isinstance(node, Derived):
            unseen += node.origins(name)
        elif isinstance(node, Scan) and (doubt := doubt_about_order(node.store, name)):
            yield doubt
