"""Tall tables, columns and values: checked as they are written, and computed by `gather`."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn, Unpack, overload

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import as_dtype, as_tuple
from mrclient.tables.tall import formulas, rounds, steps
from mrclient.tables.tall.barriers import Histogram, Method, Rows, Summary, head_of, measures_for
from mrclient.tables.tall.blocks import ENCODERS
from mrclient.tables.tall.formulas import Formula
from mrclient.tables.tall.nodes import Barrier, Given, Node, Scan, refusal
from mrclient.tables.tall.passes import JobOptions
from mrclient.tables.tall.sort import Order
from mrclient.tables.tall.steps import Compute, Filter, How, Join
from mrclient.tables.tall.summaries import Measure

_NAMESPACES = ("arr", "bin", "cat", "dt", "list", "name", "str", "struct")

Names = str | Sequence[str]

_PORTABLE_INTEGERS = formulas.of_expression(pl.col(pl.Int128).cast(pl.Decimal(38, 0)))
"""Only polars can read its own 128-bit integers from Parquet."""


def _operator(function: Callable[..., pl.Expr]) -> Callable[..., Any]:
    return lambda *operands: _apply(function, *operands)


def _both_ways(function: Callable[..., pl.Expr]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(getattr(pl.Expr, f"__r{function.__name__.strip('_')}__"))


class _Lazy:
    """A column or value not yet computed, with a polars expression's row-by-row methods."""

    __array_ufunc__ = None  # So that a numpy number leaves arithmetic to us.

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __neg__, __abs__ = _operator(operator.neg), _operator(operator.abs)
    __invert__ = _operator(operator.invert)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pl.Expr, name):
            raise AttributeError(f"neither a {type(self).__name__} nor polars has {name!r}")
        if name in _NAMESPACES:
            return _Namespace(self, name)
        return _method(self, name)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "this is not known until it is gathered, so `if`, `and`, `or` and `not` cannot test "
            "it; combine conditions with &, | and ~, or call gather() first"
        )

    def __iter__(self) -> NoReturn:
        raise TypeError("this is not known until it is gathered; call gather() first")


class _Namespace:
    """A group of polars methods, such as `column.str`."""

    def __init__(self, owner: _Lazy, name: str) -> None:
        self._owner, self._name = owner, name

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _method(self._owner, f"{self._name}.{name}")


def _method(owner: _Lazy, path: str) -> Callable[..., Any]:
    method_of = operator.attrgetter(path)

    def call(expression: pl.Expr, *arguments: Any, **options: Any) -> Any:
        return method_of(expression)(*arguments, **options)

    return lambda *arguments, **options: _apply(call, owner, *arguments, **options)


def _apply(function: Callable[..., pl.Expr], *arguments: Any, **options: Any) -> _Lazy:
    def unwrapped(each: Any) -> Any:
        return each.formula if isinstance(each, _Lazy) else each

    formula = formulas.combined(
        function, *map(unwrapped, arguments), **{k: unwrapped(v) for k, v in options.items()}
    )
    return TallColumn(formula) if formula.columns else TallValue(formula)


class TallValue(_Lazy):
    """One value, such as a mean. It can be used with the columns of any table."""

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        if formula.reads() != frozenset():
            raise BadRequest('combine a value with t["x"], not with pl.col("x")')
        try:
            pl.select(formula.draft())
        except pl.exceptions.PolarsError as error:
            raise refusal(error) from None

    def __repr__(self) -> str:
        return "<TallValue, not yet gathered>"


class TallColumn(_Lazy):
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

    def sum(self) -> TallValue:
        return self._reduced("sum")

    def mean(self) -> TallValue:
        return self._reduced("mean")

    def min(self) -> TallValue:
        return self._reduced("min")

    def max(self) -> TallValue:
        return self._reduced("max")

    def std(self) -> TallValue:
        """Of a sample: it divides by one less than the count."""
        return self._reduced("std")

    def median(self) -> TallValue:
        return self._reduced("median")

    def head(self, rows: int = 8) -> "TallColumn":
        return TallColumn(formulas.of_column(head_of(self.table, rows), self._name))

    def histogram(self, bins: int | Sequence[float] = 10) -> "TallTable":
        """`low`, `high` and `count` of each bin. Giving the edges saves a pass to find them."""
        return TallTable(Histogram(self.table, self._name, bins))

    def _reduced(self, method: str) -> TallValue:
        return _whole_table_value(self.table, Measure(f"{method}_{self._name}", method, self._name))


def _whole_table_value(table: Node, measure: Measure) -> TallValue:
    if_no_rows = 0 if measure.method in ("count", "sum") else None
    return TallValue(formulas.of_value(Summary(table, [], [measure]), if_no_rows))


class TallTable:
    """A table not yet computed. For a column it also takes a name or a polars expression."""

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
        if isinstance(choice, _Lazy | pl.Expr):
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
        return _whole_table_value(self.node, Measure("count", "count", None))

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
            steps.check_small(small)
        node = small.node if isinstance(small, TallTable) else tall(small).node
        keys = dict(on) if isinstance(on, Mapping) else {name: name for name in as_tuple(on)}
        # One row too many is enough to tell that it is not small.
        return TallTable(Join(self.node, Rows(node, limit=steps.SMALL_ROWS + 1), keys, how))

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
        if isinstance(column, _Lazy):
            steps.check_belongs(column.formula, self.node)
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


_Tall = TallTable | TallColumn | TallValue


def gather(first: _Tall, /, *more: _Tall, **options: Unpack[JobOptions]) -> Any:
    """Compute these together, sharing every pass over the data that can be shared.

    A table gives a polars DataFrame, a column a Series, and a value a Python value. Several give
    a tuple. The options `maps`, `progress` and `settings` are those of `mapreduce`.
    """
    needs = [(each, _barriers_for(each)) for each in (first, *more)]
    rows = rounds.compute([barrier for _, barriers in needs for barrier in barriers], options)
    answers = tuple(_answer(each, barriers, rows) for each, barriers in needs)
    return answers if more else answers[0]


def _barriers_for(wanted: _Tall) -> list[Barrier]:
    if isinstance(wanted, TallValue):
        nodes = wanted.formula.sides
    elif isinstance(wanted, TallColumn):
        nodes = (wanted.table,)
    elif isinstance(wanted, TallTable):
        nodes = (wanted.node,)
    else:
        raise BadRequest(f"expected a tall table, column or value, not {type(wanted).__name__}")
    return [node if isinstance(node, Barrier) else Rows(node) for node in nodes]


def _answer(wanted: _Tall, barriers: list[Barrier], rows: dict[Node, pl.DataFrame]) -> Any:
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
