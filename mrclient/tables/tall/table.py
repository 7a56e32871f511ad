"""Tall tables and columns. Each operation is checked as it is written, and adds to the plan."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from numbers import Real
from operator import and_
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Unpack, get_args, overload

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.arrow_stream import arrow_stream
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import as_dtype
from mrclient.tables.tall import formulas, rounds, steps
from mrclient.tables.tall.barriers import (
    Description,
    GroupTop,
    Histogram,
    Method,
    Rows,
    Sample,
    Summary,
    Unique,
    head_of,
    measures_for,
)
from mrclient.tables.tall.combinations import Concat, Join, JoinOrder
from mrclient.tables.tall.formats import Parts, format_for
from mrclient.tables.tall.formulas import USE_DUCKDB, Formula
from mrclient.tables.tall.lazy import Lazy, TallValue, whole_table_value
from mrclient.tables.tall.matching import How
from mrclient.tables.tall.nodes import Given, Node, Scan, label_of
from mrclient.tables.tall.passes import JobOptions
from mrclient.tables.tall.sort import Order
from mrclient.tables.tall.steps import Compute, Filter, Rename
from mrclient.tables.tall.summaries import Interpolation, Measure, Quantile


class TallColumn(Lazy):
    """One column of a tall table. Its reductions, such as `mean`, leave missing values out."""

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.table = Compute(steps.home_of(formula), [formula], keeps_others=False)
        """A table of just this column."""
        if self.table.empty().width != 1:
            raise BadRequest("this gives several columns, so use it in select or with_columns")
        self._name = self.table.empty().columns[0]

    def __repr__(self) -> str:
        return f"<TallColumn {self._name}: {self.table.empty().dtypes[0]}, not yet gathered>"

    def count(self) -> TallValue:
        return self._reduced("count")

    def null_count(self) -> TallValue:
        return TallColumn(self.is_null().formula).sum()

    def sum(self) -> TallValue:
        return self._reduced("sum")

    def mean(self) -> TallValue:
        return self._reduced("mean")

    def min(self) -> TallValue:
        return self._reduced("min")

    def max(self) -> TallValue:
        return self._reduced("max")

    def std(self, ddof: int = 1) -> TallValue:
        return self._reduced("std") if ddof == 1 else TallValue(self.var(ddof).sqrt().formula)

    def median(self) -> TallValue:
        return self._reduced("median")

    def var(self, ddof: int = 1) -> TallValue:
        """It divides by the count less `ddof`: 1 for a sample, and 0 for a whole population."""
        if ddof == 1:
            return self._reduced("var")
        count = self.count()
        divisor = (count - ddof).clip(0).replace(0, None)
        return TallValue((self.var().fill_null(0) * (count - 1) / divisor).formula)

    def n_unique(self) -> TallValue:
        return self._reduced("n_unique")

    def quantile(self, quantile: float, interpolation: Interpolation = "linear") -> TallValue:
        """Exact. By default it lies between the two nearest values, as the median does."""
        is_fraction = isinstance(quantile, Real) and 0 <= quantile <= 1
        if not is_fraction or interpolation not in get_args(Interpolation):
            raise BadRequest(
                "a quantile is one number from 0 to 1, and its interpolation is one of "
                + ", ".join(get_args(Interpolation))
            )
        method = Quantile(quantile, interpolation)
        return whole_table_value(self.table, Measure(f"quantile_{self._name}", method, self._name))

    def head(self, n: int = 8) -> "TallColumn":
        return TallTable(self.table).head(n)[self._name]

    def sort(self, *, descending: bool = False) -> "TallColumn":
        return TallTable(self.table).sort(self._name, descending=descending)[self._name]

    def top_k(self, k: int) -> "TallColumn":
        return self.sort(descending=True).head(k)

    def unique(self) -> "TallColumn":
        return TallTable(self.table).unique()[self._name]

    def drop_nulls(self) -> "TallColumn":
        return TallTable(self.table).drop_nulls()[self._name]

    def sample(
        self, n: int | None = None, *, fraction: float | None = None, seed: int | None = None
    ) -> "TallColumn":
        return TallTable(self.table).sample(n, fraction=fraction, seed=seed)[self._name]

    def describe(self) -> "TallTable":
        return TallTable(self.table).describe()

    def value_counts(self, *, sort: bool = False, name: str = "count") -> "TallTable":
        """Each value and its count: in order, or if sorted, with the commonest first."""
        counts = TallTable(Summary(self.table, [self._name], [Measure(name, "count", None)]))
        return counts.sort(name, descending=True) if sort else counts

    def histogram(self, bins: int | Sequence[float] = 10) -> "TallTable":
        """`low`, `high` and `count` of each bin. Giving the edges saves a pass to find them."""
        return TallTable(Histogram(self.table, self._name, bins))

    def _reduced(self, method: str) -> TallValue:
        return whole_table_value(self.table, Measure(f"{method}_{self._name}", method, self._name))


Column = str | TallColumn | pl.Expr
OneOrMore = Column | Sequence[Column]


class _Keys(NamedTuple):
    """Columns that an operation needs by name, such as those to sort by."""

    table: Node
    """With a hidden column for each that had to be computed."""
    names: list[str]
    """In that table."""


def _listed(columns: Any) -> list[Any]:
    is_one = isinstance(columns, str | Lazy | pl.Expr) or not isinstance(columns, Iterable)
    listed = [columns] if is_one else columns
    return [each if isinstance(each, Lazy | pl.Expr) else str(each) for each in listed]


def _without_hidden(node: Node) -> "TallTable":
    if all(name == label_of(name) for name in node.empty().columns):
        return TallTable(node)
    return TallTable(Rename(node, lambda name: name if name == label_of(name) else None))


def _is_plain(column: object) -> bool:
    """Whether it is a tall column that needs no value of a whole table."""
    return isinstance(column, Lazy) and not column.formula.sides


def _order(keys: Sequence[str], descending: bool | Sequence[bool]) -> Order:
    directions = (descending,) * len(keys) if isinstance(descending, bool) else descending
    if not keys or len(set(keys)) != len(keys) or len(directions) != len(keys):
        raise BadRequest("sort by one or more different columns, with one direction or one each")
    return Order(tuple(keys), tuple(directions))


class TallTable:
    """A table not yet computed. For a column it also takes a name or a polars expression."""

    def __init__(self, node: Node) -> None:
        node.empty()
        self.node = node

    def __repr__(self) -> str:
        return f"<TallTable of {', '.join(self.node.empty().columns)}, not yet gathered>"

    @property
    def columns(self) -> list[str]:
        """For JSON Lines, where any row may bring a new key, this takes a pass the first time."""
        return self.node.all_columns()

    @property
    def schema(self) -> pl.Schema:
        """The types that `gather` will give. For text, this takes a pass the first time."""
        return self.node.final_schema()

    if not TYPE_CHECKING:  # Or a type checker would let every misspelt method pass.

        def __getattr__(self, name):
            hint = "For groups, use group_summary, or top_k with group_by=. " * ("group" in name)
            raise AttributeError(f"a tall table has no {name!r}. {hint}{USE_DUCKDB}")

    @overload
    def __getitem__(self, choice: str) -> TallColumn: ...
    @overload
    def __getitem__(self, choice: list[Any] | TallColumn | pl.Expr) -> "TallTable": ...
    def __getitem__(self, choice: object) -> "TallColumn | TallTable":
        """A name gives a column, a list of columns selects, and a condition filters."""
        if isinstance(choice, str):
            return TallColumn(formulas.of_column(self.node, choice))
        if isinstance(choice, Lazy | pl.Expr):
            return self.filter(choice)
        if isinstance(choice, list | tuple) and all(isinstance(each, Column) for each in choice):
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

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """For DuckDB, polars and pyarrow. The plan runs when they ask for the first rows."""
        node, schema = self.node, self.schema
        batches = (batch[schema.names()] for batch in rounds.stream(node))
        return arrow_stream(schema, batches, requested_schema)

    def select(self, /, *columns: Any, **named: Any) -> "TallTable":
        table = TallTable(Compute(self.node, list(self._formulas(columns, named)), False))
        if not table.node.empty().width:
            raise BadRequest("select at least one column")
        return table

    def with_columns(self, /, *columns: Any, **named: Any) -> "TallTable":
        return TallTable(Compute(self.node, list(self._formulas(columns, named)), True))

    def filter(self, condition: Any, *more: Any) -> "TallTable":
        """The rows for which every condition is true, and so not missing."""
        every = reduce(partial(formulas.combined, and_), map(self._formula, (condition, *more)))
        return TallTable(Filter(self.node, every))

    def rename(self, mapping: Mapping[str, str] | Callable[[str], str]) -> "TallTable":
        if callable(mapping):
            return TallTable(Rename(self.node, mapping))
        names = dict(mapping)
        self.node.require(names)
        return TallTable(Rename(self.node, lambda name: names.get(name, name)))

    def drop(self, *columns: OneOrMore) -> "TallTable":
        names = self._keys([each for some in columns for each in _listed(some)]).names
        if any(name != label_of(name) for name in names):
            raise BadRequest("only a column of the table can be dropped, not a formula")
        table = TallTable(Rename(self.node, lambda name: None if name in names else name))
        if not (table.node.empty().width or table.columns):
            raise BadRequest("keep at least one column")
        return table

    def drop_nulls(self, subset: OneOrMore | None = None) -> "TallTable":
        """The rows in which none of these columns is missing. By default, none at all."""
        if subset is None:
            return self.filter(pl.all_horizontal(pl.all().is_not_null()))
        table, names = self._keys(subset)
        present = pl.all_horizontal(True, *(pl.col(name).is_not_null() for name in names))
        return _without_hidden(Filter(table, formulas.of_expression(present)))

    def unique(
        self,
        subset: OneOrMore | None = None,
        *,
        keep: Literal["first", "last", "any"] = "first",
        maintain_order: bool = True,
    ) -> "TallTable":
        """One of the rows that are alike in these columns, or in all. The order is always kept."""
        if keep not in ("first", "last", "any"):
            raise BadRequest(f"keep must be first, last or any, not {keep!r}")
        if subset is None:
            return TallTable(Unique(self.node, None, keep == "last"))
        table, names = self._keys(subset)
        if not names:
            raise BadRequest("name at least one column, or leave the subset out")
        return _without_hidden(Unique(table, list(dict.fromkeys(names)), keep == "last"))

    def sample(
        self, n: int | None = None, *, fraction: float | None = None, seed: int | None = None
    ) -> "TallTable":
        """Random rows, none of them twice, in the table's order. All, if there are not so many."""
        if isinstance(n, float) or (n is not None and fraction is not None):
            raise BadRequest("give a sample a whole number n, or fraction=, but not both")
        return TallTable(Sample(self.node, 1 if n is None else n, fraction, seed))

    def describe(self) -> "TallTable":
        """For each column: count, null_count, mean, std, min, the quartiles and max."""
        return TallTable(Description(self.node))

    def count(self) -> TallValue:
        """The number of rows."""
        return whole_table_value(self.node, Measure("count", "count", None))

    def group_summary(
        self,
        by: OneOrMore,
        methods: Method | Sequence[Method] | Mapping[str, Method] = (),
        columns: OneOrMore | None = None,
        *,
        returns: object = float,
    ) -> "TallTable":
        """A row for each group, in order: its keys, `group_count`, and each method of each column.

        methods: count, sum, mean, min, max, std, var, median, n_unique, a quantile such as p90,
            or a function of a polars Series. That gets a group's whole column, missing values too,
            which must fit in memory. A dict gives each method the name that its columns begin with.
        columns: By default, all but the keys.
        returns: The type of what the functions return.
        """
        table, keys = self._keys(by)
        if not keys:
            raise BadRequest('name a column to group by; for the whole table, use t["x"].mean()')
        table, chosen = self._keys(() if columns is None else columns, table)
        labels, dtype = [label_of(key) for key in keys], as_dtype("returns", returns)

        def measures(names: list[str]) -> list[Measure]:
            others = [name for name in names if label_of(name) not in labels]
            labelled = [(label_of(name), name) for name in (others if columns is None else chosen)]
            return [Measure("group_count", "count", None), *measures_for(methods, labelled, dtype)]

        summary = Summary(table, keys, measures)
        return TallTable(summary if keys == labels else Rename(summary, label_of))

    def sort(
        self, by: OneOrMore, *more: Column, descending: bool | Sequence[bool] = False
    ) -> "TallTable":
        """Ties keep their order, and missing values come last."""
        table, keys = self._keys([*_listed(by), *more])
        return _without_hidden(Rows(table, _order(keys, descending)))

    def head(self, n: int = 8) -> "TallTable":
        return TallTable(head_of(self.node, n))

    def top_k(
        self,
        k: int,
        by: OneOrMore,
        *,
        reverse: bool | Sequence[bool] = False,
        group_by: OneOrMore = (),
    ) -> "TallTable":
        """The rows with the largest values, largest first; or in reverse, the smallest.

        group_by: Take so many from each of these groups, which come in the order of their keys.
        """
        descending = not reverse if isinstance(reverse, bool) else [not each for each in reverse]
        table, groups = self._keys(group_by)
        if not groups:
            return self.sort(by, descending=descending).head(k)
        table, keys = self._keys(by, table)
        return _without_hidden(GroupTop(table, groups, _order(keys, descending), k))

    def join(
        self,
        other: "TallTable | Datastore | pl.DataFrame",
        on: OneOrMore | Mapping[str, str] = (),
        how: How = "inner",
        *,
        left_on: OneOrMore = (),
        right_on: OneOrMore = (),
        maintain_order: JoinOrder = "left_right",
    ) -> "TallTable":
        """Rows keep their order, and those that only the other table has come last.

        on: If the keys' names differ, map this table's to the other's.
        how: inner, left, right, full, semi or anti.
        maintain_order: "none" lets rows come in any order, which saves a large join a job.
        """
        other = _as_tall(other)
        left, right = _listed(on), _listed(on.values() if isinstance(on, Mapping) else on)
        # A column of this table stands for the same formula on the other.
        right = [each.formula.draft() if _is_plain(each) else each for each in right]
        table, keys = self._keys(left + _listed(left_on))
        node, other_keys = other._keys(right + _listed(right_on))
        if not keys or len(keys) != len(other_keys):
            raise BadRequest("give a join on=, or as many keys in left_on= as in right_on=")
        pairs = list(zip(keys, other_keys, strict=True))
        return _without_hidden(Join(table, node, pairs, how, maintain_order))

    def histogram(self, column: Column, bins: int | Sequence[float] = 10) -> "TallTable":
        table, names = self._keys(column)
        if len(names) != 1:
            raise BadRequest("a histogram is of one column")
        return TallTable(Histogram(table, names[0], bins))

    def write(
        self,
        folder: str | os.PathLike[str],
        format: str | None = None,
        *,
        partition_by: OneOrMore = (),
        overwrite: bool = False,
        **options: Unpack[JobOptions],
    ) -> str:
        """Compute the table now, into a new folder of parts. Gives the folder's full path.

        format: csv, tsv, jsonl or parquet. By default the one that the name ends in, or else csv.
        partition_by: Columns whose values each get a subfolder, such as `year=2013`.
        overwrite: Replace what an earlier `write` or job made, once the new folder is complete.
        """
        node, folder = self.node, os.fspath(folder)
        chosen, keys = format_for(folder, format), self._keys(partition_by).names
        if any(name != label_of(name) for name in keys):
            raise BadRequest("partition_by takes columns of the table; add this with with_columns")

        def parts() -> Parts:
            return Parts(node.empty(), chosen, list(dict.fromkeys(keys)))

        node.type_checked(parts)
        return rounds.write(node, folder, parts, overwrite, options)

    def _keys(self, columns: OneOrMore, table: Node | None = None) -> _Keys:
        """Give columns names. `table` is this one with the hidden columns of an earlier call."""
        table = table or self.node
        names: list[str] = []
        for formula in map(self._formula, _listed(columns)):
            if formula.reads() is None:
                self.node.all_columns()  # What a selector picks is fixed here.
            outputs = list(formula.outputs(self.node))
            if formula.draft().meta.is_column_selection():
                names += outputs
                continue
            if len(outputs) != 1:
                raise BadRequest("this formula gives several columns; write one for each")
            names.append(f"{outputs[0]}\0{table.empty().width}")
            table = Compute(table, [formula.named(names[-1])], keeps_others=True)
        return _Keys(table, names)

    def _formulas(self, columns: Sequence[Any], named: Mapping[str, Any]) -> Iterator[Formula]:
        for each in columns:
            yield from map(self._formula, each if isinstance(each, list | tuple) else [each])
        for name, column in named.items():
            yield self._formula(column).named(name)

    def _formula(self, column: Any) -> Formula:
        if isinstance(column, Lazy):
            steps.check_belongs(column.formula, self.node)
            return column.formula
        if isinstance(column, str):
            return formulas.of_column(self.node, column)
        return formulas.of_expression(column if isinstance(column, pl.Expr) else pl.lit(column))


def concat(
    tables: Iterable[TallTable | Datastore | pl.DataFrame],
    *,
    how: Literal["vertical", "diagonal"] = "vertical",
) -> TallTable:
    """The tables end to end. Columns are matched by name, and numbers are widened.

    how: With "diagonal", a column that a table lacks is missing in its rows, and no error.
    """
    if how not in ("vertical", "diagonal"):
        raise BadRequest(f"how must be vertical or diagonal, not {how!r}")
    is_one = isinstance(tables, TallTable | Datastore | pl.DataFrame)
    if is_one or not (nodes := [_as_tall(table).node for table in tables]):
        raise BadRequest("concat takes a list of one or more tables, as in concat([a, b])")
    return TallTable(Concat(nodes, how == "diagonal"))


def _as_tall(table: TallTable | Datastore | pl.DataFrame) -> TallTable:
    return table if isinstance(table, TallTable) else tall(table)


def tall(source: Datastore | pl.DataFrame) -> TallTable:
    """A lazy table. Nothing is read until `gather` or `write`."""
    if isinstance(source, Datastore):
        return TallTable(Scan(source))
    if isinstance(source, pl.DataFrame):
        return TallTable(Given(source))
    found = type(source).__name__
    if type(source).__module__.startswith("pandas"):
        found = f"pandas' {found}; convert it with polars.from_pandas"
    raise BadRequest(f"expected a datastore(...) or a polars DataFrame, not {found}")
