"""Which columns can be used together.

A formula is computed from the batches of one table, by its columns' names. That is right only if
each name still means there what it meant in the table that the column was taken from.
"""

from dfswire.errors import BadRequest
from mrclient.tables.tall.plan.formulas import Formula
from mrclient.tables.tall.plan.nodes import Node
from mrclient.tables.tall.plan.steps import Compute


def check_belongs(formula: Formula, table: Node) -> None:
    for source, name in formula.columns:
        if _rows_of(source) is not _rows_of(table):
            raise BadRequest(
                f"{name!r} is from a table with other rows (filtered, sorted or joined "
                "differently), so the rows would not line up; take the columns from one table"
            )
        if _maker_of(source, name) is not _maker_of(table, name):
            raise BadRequest(
                f"{name!r} is from another version of this table, and is missing or different "
                "here; take the columns from one table"
            )


def home_of(formula: Formula) -> Node:
    """A table that has all of the formula's columns."""
    *others, last = dict.fromkeys(source for source, _ in formula.columns)
    for table in others:
        try:
            check_belongs(formula, table)
        except BadRequest:
            continue
        return table
    check_belongs(formula, last)
    return last


def _rows_of(table: Node) -> Node:
    while isinstance(table, Compute):
        table = table.parent
    return table


def _maker_of(table: Node, name: str) -> Node:
    while isinstance(table, Compute) and not table.changes(name):
        table = table.parent
    return table
