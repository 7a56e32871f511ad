"""Bringing tall tables, columns and values into memory."""

from contextlib import suppress
from typing import Any, Unpack

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.column import TallColumn, TallValue
from mrclient.tables.tall.execute import rounds
from mrclient.tables.tall.execute.passes import JobOptions
from mrclient.tables.tall.plan.barriers import Rows
from mrclient.tables.tall.plan.nodes import Barrier, Node
from mrclient.tables.tall.table import TallTable

Tall = TallTable | TallColumn | TallValue


def gather(first: Tall, /, *more: Tall, **options: Unpack[JobOptions]) -> Any:
    """Compute these together, sharing every pass over the data that can be shared.

    A table gives a polars DataFrame, a column a Series, and a value a Python value. Several give
    a tuple. The options `maps`, `progress` and `settings` are those of `mapreduce`.
    """
    needs = [(each, _barriers_for(each)) for each in (first, *more)]
    rows = rounds.compute([barrier for _, barriers in needs for barrier in barriers], options)
    answers = tuple(_answer(each, barriers, rows) for each, barriers in needs)
    return answers if more else answers[0]


def _barriers_for(wanted: Tall) -> list[Barrier]:
    if isinstance(wanted, TallValue):
        nodes = wanted.formula.sides
    elif isinstance(wanted, TallColumn):
        nodes = (wanted.table,)
    elif isinstance(wanted, TallTable):
        nodes = (wanted.node,)
    else:
        raise BadRequest(f"expected a tall table, column or value, not {type(wanted).__name__}")
    return [node if isinstance(node, Barrier) else Rows(node) for node in nodes]


def _answer(wanted: Tall, barriers: list[Barrier], rows: dict[Node, pl.DataFrame]) -> Any:
    if isinstance(wanted, TallValue):
        return pl.select(wanted.formula.expression(rows.__getitem__)).item()
    table = pl.DataFrame([_narrowed(column) for column in rows[barriers[0]]])
    return table.to_series() if isinstance(wanted, TallColumn) else table


def _narrowed(column: pl.Series) -> pl.Series:
    """Sums have 128 bits, which numpy and pandas cannot take, but few sums need them."""
    if column.dtype == pl.Int128:
        with suppress(pl.exceptions.InvalidOperationError):
            return column.cast(pl.Int64)
    return column
