"""Skipping the `key=value` folders in which a filter can find no row."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgpack
import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.tall.arithmetic import exact
from mrclient.tables.tall.combinations import Concat, Join
from mrclient.tables.tall.expression_tree import calls_python
from mrclient.tables.tall.nodes import Node, RowsOf
from mrclient.tables.tall.steps import ColumnStep, Filter


def files_needed(store: Datastore, steps: Iterable[Node], rows_of: RowsOf) -> pl.Series:
    """For each file, whether any of its rows could come through these steps."""
    known = store.partitions
    is_needed = pl.repeat(True, len(store.files), eager=True)
    for step in steps:
        if isinstance(step, ColumnStep):
            known = known.drop([name for name in known.columns if step.changes(name)])
        elif isinstance(step, Concat | Join):
            schema = step.empty().schema
            known = known.drop(each.name for each in known if schema.get(each.name) != each.dtype)
        elif isinstance(step, Filter) and known.width:
            condition = step.condition.expression(lambda side: side.as_cells(rows_of(side)))
            for part in _conjuncts(condition):
                # It may fail on a folder whose rows an earlier filter would have dropped.
                with suppress(pl.exceptions.PolarsError, BadRequest):
                    if _is_settled_by(part, known.columns):
                        is_needed &= known.select(exact(part)).to_series().fill_null(False)
    return is_needed


def _conjuncts(condition: pl.Expr) -> Iterator[pl.Expr]:
    """The parts of `a & b & c`, each of which must be true."""
    match msgpack.unpackb(condition.meta.serialize(), strict_map_key=False):
        case {"BinaryExpr": {"op": "And" | "LogicalAnd"}}:
            for part in condition.meta.pop():
                yield from _conjuncts(part)
        case _:
            yield condition


def _is_settled_by(condition: pl.Expr, columns: list[str]) -> bool:
    """A user's function may give each row its own answer, as one that draws lots does."""
    names = set(condition.meta.root_names())
    is_opaque = condition.meta.has_multiple_outputs() or calls_python(condition)
    return bool(names) and names <= set(columns) and not is_opaque
