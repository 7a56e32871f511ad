"""Arithmetic that is exact or an error.

Polars computes in its operands' type and wraps around, so an hour (Int8) of 10, times 60, is 88.
It has no checked mode. So `exact` puts a guard in place of each operation that could wrap.

A guard computes integers in 64 bits, and again in floats. Floats round but never wrap, so the two
answers are far apart only if the true one does not fit. Times and durations are integers too.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall import expression_tree
from mrclient.tables.tall.expression_tree import Call, Tree, Typed, name_of

Operation = Callable[..., Any]

DECIMAL_DIGITS = 38
_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_CENTURY_SECONDS = 100 * 365 * 86_400
"""A time that wraps is wrong by at least 2**64 nanoseconds, which is 584 years."""
_DURATION_PARTS = {
    "weeks": 7 * 86_400,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 1e-3,
    "microseconds": 1e-6,
    "nanoseconds": 1e-9,
}


def _duration(unit: Any, *parts: pl.Expr) -> pl.Expr:
    return pl.duration(**dict(zip(_DURATION_PARTS, parts, strict=True)), time_unit=unit)


_x = pl.col("x")
_MULTIPLY, _DIVIDE, _REMAINDER = name_of(_x * _x), name_of(_x / _x), name_of(_x % _x)
_SUM_ACROSS, _MEAN_ACROSS = name_of(pl.sum_horizontal(_x)), name_of(pl.mean_horizontal(_x))
_OFFSET, _CLIP = name_of(_x.dt.offset_by(_x)), name_of(_x.clip(_x, _x))

_SIMPLE: dict[str, Operation] = {
    name_of(_x + _x): operator.add,
    name_of(_x - _x): operator.sub,
    _MULTIPLY: operator.mul,
    name_of(_x // _x): operator.floordiv,
    name_of(_x.truncdiv(_x)): pl.Expr.truncdiv,
    _REMAINDER: operator.mod,
    name_of(-_x): lambda x: x * -1,  # Polars cannot negate an Int128.
    name_of(abs(_x)): operator.abs,
}
"""None of these gives more than the product of its operands' magnitudes, each plus 1."""

_DURATIONS: dict[str, Operation] = {
    name_of(_duration(unit, *[_x] * 8)): partial(_duration, unit) for unit in _SECONDS
}
_TICKS: dict[str, Operation] = {
    name_of(_x.dt.timestamp("ns")): lambda x: x.dt.timestamp("ns"),
    name_of(_x.dt.total_nanoseconds()): lambda x, **options: x.dt.total_nanoseconds(**options),
}
"""These give a missing value for what does not fit."""

_OPERATIONS: dict[str, Operation] = {
    **_SIMPLE,
    **_TICKS,
    **_DURATIONS,
    _DIVIDE: operator.truediv,
    _OFFSET: lambda x, by: x.dt.offset_by(by),
    _SUM_ACROSS: lambda x, **options: pl.sum_horizontal(x.struct.unnest(), **options),
    name_of(_x**_x): operator.pow,
    name_of(_x.round_sig_figs(1)): pl.Expr.round_sig_figs,
    name_of(_x.list.sum()): lambda x: x.list.sum(),
    name_of(_x.list.diff()): lambda x, n, null_behavior: x.list.diff(n, null_behavior.lower()),
    name_of(_x.arr.sum()): lambda x: x.arr.sum(),
    name_of(_x.arr.dot(_x)): lambda x, y: x.arr.dot(y),
}

_UNGUARDED = {
    *map(name_of, [_x.sum(), _x.product(), _x.cum_sum(), _x.cum_prod()]),
    *map(name_of, [_x.diff(), _x.diff(1, "drop"), pl.cum_sum_horizontal(_x).meta.undo_aliases()]),
}
"""They add up a column, which here is possible only within a row, as in `list.eval`."""


def exact(expression: pl.Expr) -> pl.Expr:
    """The same expression, but its integers do not wrap, nor its decimals lose digits."""
    return expression_tree.replaced(expression, _guarded)


def is_widest(dtype: pl.DataType) -> bool:
    return dtype in (pl.Int128, pl.UInt128)


def as_int64(sums: pl.Series) -> pl.Series:
    narrow = sums.cast(pl.Int64, strict=False)
    if narrow.null_count() > sums.null_count():
        raise _too_large(sums.name, sums.filter(narrow.is_null()).drop_nulls()[0], 64)
    return narrow


def _too_large(what: str, value: float, bits: int) -> BadRequest:
    wider = "pl.Int128 or pl.Float64" if bits == 64 else "pl.Float64"
    return BadRequest(
        f"{what} comes to {value:.3g}, which does not fit in {bits} bits; first cast the column "
        f"to {wider}"
    )


def _guarded(call: Call) -> Tree:
    name, inputs = call.name, call.inputs
    if name in _UNGUARDED:
        return call.on([expression_tree.by_type(inputs[:1], _refuse_integers), *inputs[1:]])
    if name == _MEAN_ACROSS:
        return call.on([expression_tree.by_type([each], _as_float) for each in inputs])
    if name == _CLIP:
        return call.on([expression_tree.by_type(inputs, _as_bounds_need), *inputs[1:]])
    if name not in _OPERATIONS:
        return call.on(inputs)
    place = expression_tree.by_type_as_struct if name == _SUM_ACROSS else expression_tree.by_type
    return place(inputs, _Guard(name, tuple(call.options.items())))


def _refuse_integers(inputs: Typed) -> pl.Expr:
    ((values, dtype),) = inputs
    if dtype.is_integer():
        raise BadRequest(
            "adding up or multiplying these integers could wrap around; use list.sum() or "
            "list.diff(), or first cast them to pl.Float64"
        )
    return values


def _as_float(inputs: Typed) -> pl.Expr:
    ((values, dtype),) = inputs
    return values.cast(pl.Float64) if dtype.is_integer() else values


def _as_bounds_need(inputs: Typed) -> pl.Expr:
    """Polars would cut a bound of 7.9 to 7, to suit the integers that it clips."""
    return _as_float(inputs[:1]) if any(dtype.is_float() for _, dtype in inputs) else inputs[0][0]


@dataclass(frozen=True)
class _Guard:
    """What stands in for one operation."""

    name: str
    options: tuple[tuple[str, Any], ...]

    def __call__(self, inputs: Typed) -> pl.Expr:
        operands, dtypes = [each for each, _ in inputs], tuple(dtype for _, dtype in inputs)
        scales = [dtype.scale for dtype in dtypes if isinstance(dtype, pl.Decimal)]
        # Polars rounds a result to its operands' decimal places, so 1 / 4 is 0, and 0.1 * 0.1 too.
        if self.name == _DIVIDE:
            return self.apply(*(each.cast(pl.Float64) if scales else each for each in operands))
        if self.name == _MULTIPLY and len(scales) == 2:
            operands[0] = operands[0].cast(pl.Decimal(DECIMAL_DIGITS, sum(scales)))
        if scales or (check := _check_for(self, dtypes)) is None:
            return self.apply(*operands)
        return pl.map_batches(operands, *check, is_elementwise=True)

    def apply(self, *operands: pl.Expr) -> pl.Expr:
        result: pl.Expr = _OPERATIONS[self.name](*operands, **dict(self.options))
        return result

    def compute(self, operands: Sequence[pl.Series]) -> pl.Series:
        return pl.select(self.apply(*map(pl.lit, operands))).to_series()

    def integers(self, operands: Sequence[pl.Series]) -> pl.Series:
        leaves = [leaf for each in operands for leaf in leaf_types(each.dtype)]
        bits = 128 if any(map(is_widest, leaves)) else 64
        held = pl.Int128() if bits == 128 else pl.Int64()
        working = pl.Int128() if pl.UInt64 in leaves else held
        result = self.compute([_retyped(each, working) for each in operands])
        if self.name == _REMAINDER and result.dtype == pl.Int128 and bits == 64:
            return as_int64(result)
        result = _retyped(result, held, wrap=True)
        # A remainder cannot wrap, and floats would get it wrong.
        if self.name == _REMAINDER or (self.name in _SIMPLE and _are_small(operands)):
            return result
        in_floats = self.compute([_retyped(each, pl.Float64()) for each in operands])
        for values, rough in zip(_flat(result), _flat(in_floats), strict=True):
            has_wrapped = (values.cast(pl.Float64) - rough).abs() > 2.0 ** (bits - 2)
            if values.dtype.is_integer() and has_wrapped.any():
                what = f"arithmetic on {operands[0].name!r}"
                raise _too_large(what, rough.filter(has_wrapped)[0], bits)
        return result

    def ticks(self, operands: Sequence[pl.Series]) -> pl.Series:
        result = self.compute(operands)
        if result.null_count() > operands[0].null_count():
            raise BadRequest("a time in nanoseconds does not fit in 64 bits; use a coarser unit")
        return result

    def times(self, operands: Sequence[pl.Series]) -> pl.Series:
        result = self.compute(operands)
        if self.name == _OFFSET:  # Months have no length in seconds, but milliseconds reach far.
            rough = _seconds(self.compute([operands[0].cast(pl.Datetime("ms")), operands[1]]))
        elif self.name in _DURATIONS:
            parts = map(operator.mul, map(_seconds, operands), _DURATION_PARTS.values())
            rough = sum(parts, pl.Series([0.0]))
        else:
            rough = self.compute([_seconds(each) for each in operands])
        is_wrong = ((_seconds(result) - rough).abs() > _CENTURY_SECONDS) | result.is_null()
        if (is_wrong & rough.is_finite()).any():
            raise BadRequest(
                f"a time or duration does not fit in a {result.dtype}; check the units of the "
                'numbers, or first choose a coarser unit with dt.cast_time_unit("ms")'
            )
        return result


@cache
def _check_for(
    guard: _Guard, dtypes: tuple[pl.DataType, ...]
) -> tuple[Callable[[Sequence[pl.Series]], pl.Series], pl.DataType] | None:
    """How to compute the operation with a check, and the result's type. None if it cannot wrap."""
    empty = [pl.Series(dtype=dtype) for dtype in dtypes]
    leaves = [leaf for dtype in dtypes for leaf in leaf_types(dtype)]
    if guard.name in _TICKS:
        return guard.ticks, guard.compute(empty).dtype
    if guard.name in _DURATIONS or any(leaf.is_temporal() for leaf in leaves):
        dtype = guard.compute(empty).dtype
        can_wrap = guard.name in (*_SIMPLE, *_DURATIONS, _OFFSET) and guard.name != _REMAINDER
        return (guard.times, dtype) if can_wrap and dtype.is_temporal() else None
    if not any(map(_is_whole, leaves)):
        return None
    dtype = guard.integers(empty).dtype
    return (guard.integers, dtype) if any(map(_is_whole, leaf_types(dtype))) else None


def _are_small(operands: Sequence[pl.Series]) -> bool:
    """Whether a simple operation on them is sure to fit, which spares most batches the floats."""
    if any(each.dtype.is_nested() for each in operands):
        return False
    extremes: list[Any] = [(each.min() or 0, each.max() or 0) for each in operands]
    return bool(prod(max(-low, high) + 1 for low, high in extremes) < 2**63)


def _seconds(values: pl.Series) -> pl.Series:
    dtype, numbers = values.dtype, values.to_physical().cast(pl.Float64)
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return numbers * _SECONDS[dtype.time_unit]
    return numbers * (86_400 if dtype == pl.Date else 1e-9 if dtype == pl.Time else 1)


def _is_whole(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype == pl.Boolean


def leaf_types(dtype: Any) -> list[pl.DataType]:
    """The types of the single values that lists and structs hold."""
    if isinstance(dtype, pl.Struct):
        return [leaf for field in dtype.fields for leaf in leaf_types(field.dtype)]
    return leaf_types(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else [dtype]


def _retyped(values: pl.Series, leaf: pl.DataType, wrap: bool = False) -> pl.Series:
    """With its whole numbers in another type, however deep they lie."""

    def retyped(dtype: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: retyped(field.dtype) for field in dtype.fields})
        if isinstance(dtype, pl.Array):
            return pl.Array(retyped(dtype.inner), dtype.size)
        if isinstance(dtype, pl.List):
            return pl.List(retyped(dtype.inner))
        return leaf if _is_whole(dtype) else dtype

    return values.cast(retyped(values.dtype), wrap_numerical=wrap)


def _flat(values: pl.Series) -> Iterator[pl.Series]:
    if not values.dtype.is_nested():
        yield values
        return
    for part in values.struct.unnest() if values.dtype == pl.Struct else [values.explode()]:
        yield from _flat(part)
