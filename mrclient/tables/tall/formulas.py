"""A formula is a polars expression with holes, for values such as a mean that are not yet known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.arithmetic import exact
from mrclient.tables.tall.expression_tree import name_of, operands_of
from mrclient.tables.tall.nodes import Columns, Node, RowsOf

USE_DUCKDB = 'For windows, pivots and SQL, hand the table to DuckDB: duckdb.sql("select … from t")'

_SQL_PRODUCT = name_of(pl.sql_expr("x * x"))
"""Unlike a sum in SQL, it has rules of its own in polars, so `exact` does not guard it."""


@dataclass(frozen=True, eq=False)
class Formula:
    """A function that gives the expression, once it is told the rows of its `sides`."""

    expression: Callable[[RowsOf], pl.Expr]
    columns: tuple[tuple[Node, str], ...] = ()
    """The tall columns that it uses, each with the table that it was taken from."""
    sides: tuple[Node, ...] = ()

    def draft(self) -> pl.Expr:
        """With stand-ins of the right types in the holes."""
        return self.expression(Node.empty)

    def for_batches(self, rows_of: RowsOf) -> pl.Expr:
        return exact(self.expression(lambda side: side.as_cells(rows_of(side))))

    def value(self, rows_of: RowsOf) -> Any:
        """The answer of a formula that has no columns."""
        return pl.select(exact(self.expression(rows_of))).item()

    def named(self, name: str) -> "Formula":
        return combined(pl.Expr.alias, self, name)

    def reads(self) -> Columns:
        draft = self.draft()
        # What a selector such as `pl.all()` or `pl.nth(2)` picks depends on every column.
        return None if draft.meta.has_multiple_outputs() else frozenset(draft.meta.root_names())

    def outputs(self, table: Node) -> pl.Schema:
        """What it makes of a table. Refused unless batch by batch is the same as all at once."""
        table.require(self.reads() or ())
        table.type_checked(lambda: table.empty().select(self.draft()))
        draft, schema = self.draft(), table.empty().schema
        # Polars counts a constant as of length 1, unless there is a column beside it.
        beside = pl.struct(pl.first().alias("\0"), draft).meta
        if not (
            beside.is_row_separable(schema=schema) and beside.is_length_preserving(schema=schema)
        ):
            raise BadRequest(
                f"{draft} does not work row by row, so its answer would depend on how the table "
                'is cut into batches. For a value of the whole table write t["x"].mean(), and for '
                "one of each group use group_summary. Parsing dates needs a format. " + USE_DUCKDB
            )
        if operands_of(draft, [_SQL_PRODUCT]):
            raise BadRequest(f"a product in SQL could wrap around; use pl.col. {USE_DUCKDB}")
        if "physical()" in str(draft) and self._has_categories(schema):
            raise BadRequest("each task numbers categories in its own way; cast to a pl.Enum first")
        return table.type_checked(lambda: table.empty().select(self.for_batches(Node.empty)).schema)

    def _has_categories(self, schema: pl.Schema) -> bool:
        dtypes = [schema[name] for name in self.reads() or schema]
        return pl.Categorical in dtypes or "cast(Categorical)" in str(self.draft())


def of_expression(expression: pl.Expr) -> Formula:
    return Formula(lambda _: expression)


def of_column(table: Node, name: str) -> Formula:
    table.require([name])
    return Formula(lambda _: pl.col(name), columns=((table, name),))


def of_value(summary: Node, if_no_rows: int | None) -> Formula:
    """The one value of a summary of a whole table."""

    def expression(rows_of: RowsOf) -> pl.Expr:
        value = rows_of(summary).to_series()
        # Staying inside polars keeps what Python's types would lose, such as nanoseconds.
        literal = pl.lit(value).first() if len(value) else pl.lit(if_no_rows).cast(value.dtype)
        return literal.alias(value.name)

    return Formula(expression, sides=(summary,))


def combined(function: Callable[..., pl.Expr], *arguments: Any, **options: Any) -> Formula:
    """Call a function of expressions, with formulas for any of its arguments."""

    def expression(rows_of: RowsOf) -> pl.Expr:
        def filled(each: Any) -> Any:
            return each.expression(rows_of) if isinstance(each, Formula) else each

        return function(*map(filled, arguments), **{k: filled(v) for k, v in options.items()})

    parts = [each for each in (*arguments, *options.values()) if isinstance(each, Formula)]
    return Formula(
        expression,
        tuple(dict.fromkeys(column for part in parts for column in part.columns)),
        tuple(dict.fromkeys(side for part in parts for side in part.sides)),
    )
