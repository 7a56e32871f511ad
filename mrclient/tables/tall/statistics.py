"""The statistics that need only a few numbers for each group, and the types that each suits."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.arithmetic import is_widest
from mrclient.tables.tall.nodes import label_of


class Statistic(NamedTuple):
    """A statistic as three sets of expressions.

    `start` sums up a batch's values in a state, `merge` makes one state of several, and `finish`
    gives the answer.
    """

    start: list[pl.Expr]
    merge: list[pl.Expr]
    finish: pl.Expr


def _count(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    return _added(values.count().cast(pl.Int64), state)


def row_count(state: str) -> Statistic:
    return _added(pl.len().cast(pl.Int64), state)


def _added(start: pl.Expr, state: str) -> Statistic:
    return Statistic([start.alias(state)], [pl.col(state).sum()], pl.col(state))


def _sum(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    total = _added((values if dtype.is_decimal() else widened(values, dtype)).sum(), state)
    if dtype == pl.Duration:
        return total._replace(finish=total.finish.cast(pl.Int64).cast(dtype))
    if is_widest(dtype):
        # There is no wider type to add these in. The cast fails if the true sum does not fit.
        rough = _added(values.cast(pl.Float64).sum(), f"{state} rough")
        checked = total.finish + rough.finish.cast(pl.Int128) * 0
        return Statistic(total.start + rough.start, total.merge + rough.merge, checked)
    return total


def _mean(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    total = _added(
        (values.cast(pl.Float64) if is_widest(dtype) else widened(values, dtype)).sum(), state
    )
    count = _count(values, dtype, f"{state} count")
    if dtype.is_temporal():
        mean = from_ticks(total.finish // count.finish, dtype)
    else:
        mean = pl.when(count.finish > 0).then(total.finish.cast(pl.Float64) / count.finish)
    return Statistic(total.start + count.start, total.merge + count.merge, mean)


def _min(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    return Statistic([values.min().alias(state)], [pl.col(state).min()], pl.col(state))


def _max(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    return Statistic([values.max().alias(state)], [pl.col(state).max()], pl.col(state))


def _var(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    """The state is a count, a mean, and the sum of squared distances from that mean.

    Subtracting the square of the sum from the sum of squares would lose every digit of a small
    spread around a large mean. Even the mean would lose some, so it is kept as an offset from one
    of the values, the origin.
    """
    names = [f"{state} {part}" for part in ("count", "origin", "offset", "squares")]
    count, origin, offset, squares = map(pl.col, names)

    values = widened(values, dtype)
    shifted = (values - values.min()).cast(pl.Float64)
    own_count = values.count().cast(pl.Int64)
    start = [own_count, values.min(), shifted.mean(), shifted.var(ddof=0) * own_count]

    offsets = (origin - origin.min()).cast(pl.Float64) + offset
    mean = (offsets * count).sum() / count.sum()
    between = (count * (offsets - mean) ** 2).sum()
    merge = [count.sum(), origin.min(), mean, squares.sum() + between]

    return Statistic(
        [part.alias(name) for part, name in zip(start, names, strict=True)],
        [part.alias(name) for part, name in zip(merge, names, strict=True)],
        pl.when(count > 1).then(squares / (count - 1)),
    )


def _std(values: pl.Expr, dtype: pl.DataType, state: str) -> Statistic:
    variance = _var(values, dtype, state)
    return variance._replace(finish=variance.finish.sqrt())


MERGEABLE: dict[str, Callable[[pl.Expr, pl.DataType, str], Statistic]] = {
    "count": _count,
    "sum": _sum,
    "mean": _mean,
    "min": _min,
    "max": _max,
    "std": _std,
    "var": _var,
}


def suits(method: str, dtype: pl.DataType) -> bool:
    is_number = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
    return {
        "count": True,
        "sum": is_number or dtype == pl.Duration,
        "std": is_number,
        "var": is_number,
        "quantile": is_number or dtype.is_temporal(),
        "histogram": is_number,
        "mean": is_number or dtype.is_temporal(),
        "median": is_number or dtype.is_temporal(),
    }.get(method, not dtype.is_nested())


def check_method_suits(method: str, column: str, schema: pl.Schema) -> None:
    dtype, label = schema[column], label_of(column)
    if not suits(method, dtype):
        raise BadRequest(
            f"cannot take the {method} of {label!r}, which is {dtype}; choose other columns, or "
            "if it should hold numbers, give the datastore missing= or types="
        )


def widened(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As numbers that can be added up. Polars lets a sum of 64-bit integers wrap around."""
    if dtype.is_temporal():
        return values.cast(_between(dtype)).to_physical().cast(pl.Int128)
    return values.cast(pl.Int128 if dtype.is_integer() or dtype == pl.Boolean else pl.Float64)


def from_ticks(ticks: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The reverse of `widened`, for dates and times."""
    return ticks.cast(pl.Int64).cast(_between(dtype))


def _between(dtype: pl.DataType) -> pl.DataType:
    """The type of a point between two values."""
    return pl.Datetime("us") if dtype == pl.Date else dtype
