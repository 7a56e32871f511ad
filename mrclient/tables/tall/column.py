"""Columns of tall tables, and single values computed from them. Neither is known until gathered."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.execute.tallies import Measure
from mrclient.tables.tall.plan import formulas, lineage
from mrclient.tables.tall.plan.barriers import Histogram, Summary, head_of
from mrclient.tables.tall.plan.formulas import Formula
from mrclient.tables.tall.plan.nodes import Node, refusal
from mrclient.tables.tall.plan.steps import Compute

if TYPE_CHECKING:
    from mrclient.tables.tall.table import TallTable

_NAMESPACES = ("arr", "bin", "cat", "dt", "list", "name", "str", "struct")


def _operator(function: Callable[..., pl.Expr]) -> Callable[..., Any]:
    return lambda *operands: _apply(function, *operands)


def _both_ways(function: Callable[..., pl.Expr]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(getattr(pl.Expr, f"__r{function.__name__.strip('_')}__"))


class Lazy:
    """Has the operators and the row-by-row methods of a polars expression."""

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
    def __init__(self, owner: Lazy, name: str) -> None:
        self._owner, self._name = owner, name

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _method(self._owner, f"{self._name}.{name}")


def _method(owner: Lazy, path: str) -> Callable[..., Any]:
    method_of = operator.attrgetter(path)

    def call(expression: pl.Expr, *arguments: Any, **options: Any) -> Any:
        return method_of(expression)(*arguments, **options)

    return lambda *arguments, **options: _apply(call, owner, *arguments, **options)


def _apply(function: Callable[..., pl.Expr], *arguments: Any, **options: Any) -> Lazy:
    def unwrapped(each: Any) -> Any:
        return each.formula if isinstance(each, Lazy) else each

    formula = formulas.combined(
        function, *map(unwrapped, arguments), **{k: unwrapped(v) for k, v in options.items()}
    )
    return TallColumn(formula) if formula.columns else TallValue(formula)


class TallValue(Lazy):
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


class TallColumn(Lazy):
    """Reductions leave missing values out, and are of the whole table."""

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.table = Compute(lineage.home_of(formula), [formula], keeps_others=False)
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
        from mrclient.tables.tall.table import TallTable  # It imports this module.

        return TallTable(Histogram(self.table, self._name, bins))

    def _reduced(self, method: str) -> TallValue:
        return whole_table_value(self.table, Measure(f"{method}_{self._name}", method, self._name))


def whole_table_value(table: Node, measure: Measure) -> TallValue:
    if_no_rows = 0 if measure.method in ("count", "sum") else None
    return TallValue(formulas.of_value(Summary(table, [], [measure]), if_no_rows))
