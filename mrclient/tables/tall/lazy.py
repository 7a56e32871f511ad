"""The operators that tall columns and values share, and the values of a whole table."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall import formulas
from mrclient.tables.tall.barriers import Value
from mrclient.tables.tall.formulas import USE_DUCKDB, Formula
from mrclient.tables.tall.nodes import Node, refusal
from mrclient.tables.tall.summaries import Measure

_NAMESPACES = ("arr", "bin", "cat", "dt", "list", "name", "str", "struct")


def _operator(function: Callable[..., pl.Expr]) -> Callable[..., Any]:
    return lambda *operands: _apply(function, *operands)


def _both_ways(function: Callable[..., pl.Expr]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(getattr(pl.Expr, f"__r{function.__name__.strip('_')}__"))


class Lazy:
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
        if name == "over":
            raise BadRequest(f"over does not work row by row; use group_summary. {USE_DUCKDB}")
        if name in _NAMESPACES:
            return _Namespace(self, name)
        return _method(self, name)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "this is not known until it is gathered, so `if`, `and`, `or` and `not` cannot test "
            "it; combine conditions with &, | and ~, or call gather() first"
        )

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "this is not known until it is gathered; call gather() first, or in a function of "
            'polars, such as pl.when, write pl.col("x") for t["x"]'
        )


class _Namespace:
    """A group of polars methods, such as `column.str`."""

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
    operands = [each for each in (*arguments, *options.values()) if isinstance(each, Lazy)]
    # Values alone give a value, and anything with a column gives a column.
    return type(max(operands, key=lambda each: len(each.formula.columns)))(formula)


class TallValue(Lazy):
    """One value, such as a mean. It can be used with the columns of any table."""

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        if formula.reads() != frozenset():
            raise BadRequest('combine a value with t["x"], not with pl.col("x")')
        try:
            formula.value(Node.empty)
        except pl.exceptions.PolarsError as error:
            raise refusal(error) from None

    def __repr__(self) -> str:
        return "<TallValue, not yet gathered>"


def whole_table_value(table: Node, measure: Measure) -> TallValue:
    if_no_rows = 0 if measure.method in ("count", "sum", "n_unique") else None
    summary = Value(table, measure)
    summary.empty()
    return TallValue(formulas.of_value(summary, if_no_rows))
