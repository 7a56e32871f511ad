"""A table whose operations are checked when they are written, and run when they are gathered."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, Unpack, overload

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import as_dtype, as_tuple
from mrclient.tables.tall.column import Lazy, TallColumn, TallValue, whole_table_value
from mrclient.tables.tall.execute import rounds
from mrclient.tables.tall.execute.blocks import ENCODERS
from mrclient.tables.tall.execute.passes import JobOptions
from mrclient.tables.tall.execute.sort import Order
from mrclient.tables.tall.execute.tallies import Measure
from mrclient.tables.tall.plan import formulas, lineage
from mrclient.tables.tall.plan.barriers import Method, Rows, Summary, head_of, measures_for
from mrclient.tables.tall.plan.formulas import Formula
from mrclient.tables.tall.plan.nodes import Given, Node, Scan
from mrclient.tables.tall.plan.steps import SMALL_ROWS, Compute, Filter, How, Join, check_small

Names = str | Sequence[str]

_PORTABLE_INTEGERS = formulas.of_expression(pl.col(pl.Int128).cast(pl.Decimal(38, 0)))
"""Only polars can read its own 128-bit integers from Parquet."""


class TallTable:
    """Made by `tall`. Wherever a column is wanted, a name or a polars expression will do too."""

    def __init__(self, node: Node) -> None:
        node.empty()
        self.node = node

    def __repr__(self) -> str:
        return f"<TallTable of {', '.join(self.columns)}, not yet gathered>"

    @property
    def columns(self) -> list[str]:
        return self.node.empty().columns

    @overload
    def __getitem__(self, choice: str) -> TallColumn: ...
    @overload
    def __getitem__(self, choice: list[str] | TallColumn | pl.Expr) -> "TallTable": ...
    def __getitem__(self, choice: object) -> "TallColumn | TallTable":
        """A name gives a column, a list of names selects, and a condition filters."""
        if isinstance(choice, str):
            return TallColumn(formulas.of_column(self.node, choice))
        if isinstance(choice, Lazy | pl.Expr):
            return self.filter(choice)
        if isinstance(choice, list | tuple) and all(isinstance(name, str) for name in choice):
            return self.select(*choice)
        raise BadRequest("a tall table's rows have no numbers; use a condition, or head()")

    def __setitem__(self, name: str, column: object) -> None:
        """Tables and columns that were taken from this one earlier do not change."""
        value = pl.lit(column) if isinstance(column, str) else column
        self.node = self.with_columns(**{name: value}).node

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> NoReturn:
        raise TypeError("the rows are not known until they are gathered; use gather(t.count())")

    def __iter__(self) -> NoReturn:
        raise TypeError("the rows are not known until they are gathered; call gather() first")

    def select(self, /, *columns: Any, **named: Any) -> "TallTable":
        table = TallTable(Compute(self.node, list(self._formulas(columns, named)), False))
        if not table.columns:
            raise BadRequest("select at least one column")
        return table

    def with_columns(self, /, *columns: Any, **named: Any) -> "TallTable":
        return TallTable(Compute(self.node, list(self._formulas(columns, named)), True))

    def filter(self, condition: Any) -> "TallTable":
        """Rows for which the condition is missing are dropped."""
        return TallTable(Filter(self.node, self._formula(condition)))

    def count(self) -> TallValue:
        """The number of rows."""
        return whole_table_value(self.node, Measure("count", "count", None))

    def group_summary(
        self,
        by: Names,
        methods: Method | Sequence[Method] | Mapping[str, Method] = (),
        columns: Names | None = None,
        *,
        returns: object = float,
    ) -> "TallTable":
        """A row for each group, in order: its keys, `group_count`, and each method of each column.

        methods: count, sum, mean, min, max, std, median, or a function of a polars Series. A
            function gets a group's whole column, missing values too, so that must fit in memory.
            A dict gives each method the name that its columns begin with.
        columns: By default, all but the keys.
        returns: The type of what the functions return.
        """
        if not (keys := as_tuple(by)):
            raise BadRequest('name a column to group by; for the whole table, use t["x"].mean()')
        others = [name for name in self.columns if name not in keys]
        chosen = others if columns is None else as_tuple(columns)
        measures = measures_for(methods, chosen, as_dtype("returns", returns))
        rows = Measure("group_count", "count", None)
        return TallTable(Summary(self.node, keys, [rows, *measures]))

    def sort(self, by: Names, *more: str, descending: bool | Sequence[bool] = False) -> "TallTable":
        """Ties keep their order, and missing values come last."""
        keys = (*as_tuple(by), *more)
        directions = (descending,) * len(keys) if isinstance(descending, bool) else descending
        if not keys or len(set(keys)) != len(keys) or len(directions) != len(keys):
            raise BadRequest(
                "sort by one or more different columns, with one direction or one each"
            )
        return TallTable(Rows(self.node, Order(keys, tuple(directions))))

    def head(self, rows: int = 8) -> "TallTable":
        return TallTable(head_of(self.node, rows))

    def top_k(self, k: int, by: Names, *, reverse: bool | Sequence[bool] = False) -> "TallTable":
        """The rows with the largest values, largest first; or in reverse, the smallest."""
        descending = not reverse if isinstance(reverse, bool) else [not each for each in reverse]
        return self.sort(by, descending=descending).head(k)

    def join(
        self,
        small: "TallTable | Datastore | pl.DataFrame",
        on: Names | Mapping[str, str],
        how: How = "inner",
    ) -> "TallTable":
        """Rows keep their order. If the keys' names differ, map this table's to the small one's."""
        if isinstance(small, pl.DataFrame):
            check_small(small)
        node = small.node if isinstance(small, TallTable) else tall(small).node
        keys = dict(on) if isinstance(on, Mapping) else {name: name for name in as_tuple(on)}
        # One row too many is enough to tell that it is not small.
        return TallTable(Join(self.node, Rows(node, limit=SMALL_ROWS + 1), keys, how))

    def histogram(self, column: str, bins: int | Sequence[float] = 10) -> "TallTable":
        return self[column].histogram(bins)

    def write(
        self,
        folder: str | os.PathLike[str],
        format: str | None = None,
        **options: Unpack[JobOptions],
    ) -> str:
        """Compute the table now, into a new folder of parts. Gives the folder's full path.

        format: "csv" or "parquet". By default CSV, unless the folder's name ends in `.parquet`.
        """
        folder = os.fspath(folder)
        format = format or ("parquet" if folder.rstrip("/").endswith(".parquet") else "csv")
        if format not in ENCODERS:
            raise BadRequest(f"the format must be {' or '.join(ENCODERS)}, not {format!r}")
        node = self.node
        if format == "parquet":
            node = Compute(node, [_PORTABLE_INTEGERS], keeps_others=True)
        else:
            node.type_checked(lambda: node.empty().clear(1).write_csv())
        return rounds.write(node, folder, format, options)

    def _formulas(self, columns: Sequence[Any], named: Mapping[str, Any]) -> Iterator[Formula]:
        for each in columns:
            yield from map(self._formula, each if isinstance(each, list | tuple) else [each])
        for name, column in named.items():
            yield self._formula(column).named(name)

    def _formula(self, column: Any) -> Formula:
        if isinstance(column, Lazy):
            lineage.check_belongs(column.formula, self.node)
            return column.formula
        if isinstance(column, str):
            return formulas.of_column(self.node, column)
        return formulas.of_expression(column if isinstance(column, pl.Expr) else pl.lit(column))


def tall(source: Datastore | pl.DataFrame) -> TallTable:
    """A lazy table. Nothing is read until `gather` or `write`."""
    if isinstance(source, Datastore):
        return TallTable(Scan(source))
    if isinstance(source, pl.DataFrame):
        return TallTable(Given(source))
    raise BadRequest(
        f"expected a datastore(...) or a polars DataFrame, not {type(source).__name__}"
    )
