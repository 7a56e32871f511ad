"""Summaries of groups, such as a mean for each: maps tally each batch, and a reducer merges.

A tally keeps rows of state for each group. Most statistics need only a few numbers of it, whatever
the group's size. Missing values are left out, and NaN is a value.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall import blocks
from mrclient.tables.tall.sinks import Sink
from mrclient.tables.tall.sort import Order, Sorter

_VALUE, _WEIGHT, _HIGH, _IS_VALUE = "\0value", "\0weight", "\0high", "\0is value"

_WHOLE_TABLE = "\0whole table"

State = tuple[int, pl.DataFrame]
"""A tally's number, and rows of its state."""


@dataclass(frozen=True)
class Measure:
    """One column of a summary."""

    name: str
    method: str | Callable[[pl.Series], Any]
    column: str | None
    """None to count rows."""
    returns: pl.DataType | None = None
    """The type of a function's results."""


class _Tally(ABC):
    """One way of summing up groups: rows of state, and how to merge those of a group."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = keys
        self.order = Order.ascending(*keys)
        """The order in which `merge` must see the state."""

    @abstractmethod
    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Rows of state, at least one for each of the batch's groups."""

    @abstractmethod
    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        """One row of state for each group. It can be merged again with rows that follow."""

    @abstractmethod
    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        """The answers for groups that are complete, without their keys."""


class SummarySink(Sink):
    """The sink of a summary. Its reducer sorts the tallies by group, and merges each group."""

    def __init__(self, keys: Sequence[str], measures: Sequence[Measure], schema: pl.Schema) -> None:
        """With no keys, the whole table is one group."""
        self._keys = keys
        self._names = [measure.name for measure in measures]
        self._tallies = _tallies_for(keys or [_WHOLE_TABLE], measures, schema)

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, State]]:
        batch = self._keyed(batch)
        for number, tally in enumerate(self._tallies):
            for block in blocks.blocks_of(tally.start(batch)):
                yield 0, (number, block)

    def reduce(self, values: Iterable[State], scratch: Path) -> Iterator[pl.DataFrame]:
        sorters = [Sorter(each.order, scratch, 1 / len(self._tallies)) for each in self._tallies]
        for number, block in values:
            sorters[number].add(block)
        groups = [
            _whole_groups(tally, sorter.blocks())
            for tally, sorter in zip(self._tallies, sorters, strict=True)
        ]
        # Every tally has the same groups, in the same order.
        return map(self._finish, blocks.side_by_side(groups))

    def of_nothing(self, empty: pl.DataFrame) -> pl.DataFrame:
        """The summary's columns, with no rows."""
        empty = self._keyed(empty)
        return self._finish([tally.merge(tally.start(empty)) for tally in self._tallies])

    def _keyed(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch if self._keys else batch.with_columns(pl.lit(0).alias(_WHOLE_TABLE))

    def _finish(self, states: list[pl.DataFrame]) -> pl.DataFrame:
        answers = [tally.finish(state) for tally, state in zip(self._tallies, states, strict=True)]
        columns = {column.name: column for answer in answers for column in answer}
        keys = [states[0][key] for key in self._keys]
        return pl.DataFrame([*keys, *(columns[name] for name in self._names)])


def _tallies_for(
    keys: Sequence[str], measures: Sequence[Measure], schema: pl.Schema
) -> list[_Tally]:
    mergeable: list[Measure] = []
    others: list[_Tally] = []
    for measure in measures:
        name, method, column = measure.name, measure.method, measure.column
        if column is None:
            mergeable.append(measure)
        elif callable(method):
            others.append(_Custom(keys, name, column, method, measure.returns))
        else:
            check_method_suits(method, column, schema[column])
            if method == "median":
                others.append(Median(keys, name, column, schema[column]))
            else:
                mergeable.append(measure)
    return [_Mergeable(keys, mergeable, schema), *others] if mergeable else others


def _whole_groups(tally: _Tally, sorted_states: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Merge block by block, holding back the last group, which may go on in the next."""
    held: list[pl.DataFrame] = []
    spare_bytes = 0
    for block in blocks.joined(sorted_states, blocks.BLOCK_BYTES):
        held.append(block)
        spare_bytes += blocks.size_bytes(block)
        # Waiting until the new outweighs the old keeps the copying of a growing state linear.
        if spare_bytes >= 0:
            merged = tally.merge(pl.concat(held, how="diagonal"))
            if merged.height > 1:
                yield merged.head(-1)
            held = [merged.tail(1)]
            spare_bytes = -blocks.size_bytes(held[0])
    if held:
        yield tally.merge(pl.concat(held, how="diagonal"))


class _Mergeable(_Tally):
    """The tally of all those statistics that need only a few numbers for each group."""

    def __init__(self, keys: Sequence[str], measures: Sequence[Measure], schema: pl.Schema) -> None:
        super().__init__(keys)
        self._statistics = {
            each.name: _row_count(f"\0{number}")
            if each.column is None
            else _MERGEABLE[str(each.method)](
                pl.col(each.column), schema[each.column], f"\0{number}"
            )
            for number, each in enumerate(measures)
        }

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        parts = [part for each in self._statistics.values() for part in each.start]
        return batch.group_by(self.keys).agg(parts)

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        parts = [part for each in self._statistics.values() for part in each.merge]
        return states.group_by(self.keys, maintain_order=True).agg(parts)

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        return states.select(each.finish.alias(name) for name, each in self._statistics.items())


class Median(_Tally):
    """The tally of an exact median, found in one walk over the sorted values.

    Each batch puts a weight of minus its count in front of a group's values, and each value weighs
    two. So the running total reaches zero at the lower middle value, and passes it at the upper.
    """

    def __init__(self, keys: Sequence[str], name: str, column: str, dtype: pl.DataType) -> None:
        super().__init__(keys)
        self.order = Order.ascending(*keys, _IS_VALUE, _VALUE)
        self._name, self._column, self._dtype = name, column, dtype

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        values = _widened(pl.col(self._column), self._dtype).alias(_VALUE)
        rows, count = batch.select(*self.keys, values), pl.col(_VALUE).count().cast(pl.Int64)
        counterweights = rows.group_by(self.keys).agg((-count).alias(_WEIGHT))
        weights = rows.drop_nulls(_VALUE).group_by(*self.keys, _VALUE).len(_WEIGHT)
        weights = weights.with_columns(pl.col(_WEIGHT).cast(pl.Int64) * 2)
        return pl.concat([counterweights, weights], how="diagonal").with_columns(
            pl.col(_VALUE).alias(_HIGH), pl.col(_VALUE).is_not_null().alias(_IS_VALUE)
        )

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        balance = pl.col(_WEIGHT).cum_sum()
        return states.group_by(self.keys, maintain_order=True).agg(
            pl.col(_WEIGHT).sum(),
            pl.col(_VALUE).filter(balance >= 0).drop_nulls().first(),
            pl.col(_HIGH).filter(balance > 0).drop_nulls().first(),
            pl.col(_IS_VALUE).last(),
        )

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        low, high = pl.col(_VALUE), pl.col(_HIGH)
        if self._dtype.is_temporal():
            middle = _from_ticks((low + high) // 2, self._dtype)
        else:
            middle = pl.when(low == high).then(low.cast(pl.Float64)).otherwise(low / 2 + high / 2)
        return states.select(middle.alias(self._name))


class _Custom(_Tally):
    """The tally for a user's function. That needs a group's whole column, so the state lists it."""

    def __init__(
        self,
        keys: Sequence[str],
        name: str,
        column: str,
        function: Callable[[pl.Series], Any],
        returns: pl.DataType | None,
    ) -> None:
        super().__init__(keys)
        self._name, self._column, self._function = name, column, function
        self._returns = returns or pl.Float64()

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch.group_by(self.keys).agg(pl.col(self._column).alias(_VALUE))

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        values = pl.col(_VALUE).list.explode()
        return states.group_by(self.keys, maintain_order=True).agg(values)

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        results = [self._function(values.alias(self._column)) for values in states[_VALUE]]
        try:
            return pl.Series(self._name, results, self._returns).to_frame()
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            # A type taken from the results would depend on which groups share a block.
            raise BadRequest(
                f"the function for {self._name!r} must give one {self._returns} or None for each "
                f"group; name another type with returns= ({str(error).splitlines()[0]})"
            ) from None


class _Statistic(NamedTuple):
    """A statistic as three sets of expressions.

    `start` sums up a batch's values in a state, `merge` makes one state of several, and `finish`
    gives the answer.
    """

    start: list[pl.Expr]
    merge: list[pl.Expr]
    finish: pl.Expr


def _count(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    return _added(values.count().cast(pl.Int64), state)


def _row_count(state: str) -> _Statistic:
    return _added(pl.len().cast(pl.Int64), state)


def _added(start: pl.Expr, state: str) -> _Statistic:
    return _Statistic([start.alias(state)], [pl.col(state).sum()], pl.col(state))


def _sum(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    total = _added((values if dtype.is_decimal() else _widened(values, dtype)).sum(), state)
    if dtype == pl.Duration:
        return total._replace(finish=total.finish.cast(pl.Int64).cast(dtype))
    if dtype in (pl.Int128, pl.UInt128):
        # There is no wider type to add these in. The cast fails if the true sum does not fit.
        rough = _added(values.cast(pl.Float64).sum(), f"{state} rough")
        checked = total.finish + rough.finish.cast(pl.Int128) * 0
        return _Statistic(total.start + rough.start, total.merge + rough.merge, checked)
    return total


def _mean(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    is_widest = dtype in (pl.Int128, pl.UInt128)
    total = _added((values.cast(pl.Float64) if is_widest else _widened(values, dtype)).sum(), state)
    count = _count(values, dtype, f"{state} count")
    if dtype.is_temporal():
        mean = _from_ticks(total.finish // count.finish, dtype)
    else:
        mean = pl.when(count.finish > 0).then(total.finish.cast(pl.Float64) / count.finish)
    return _Statistic(total.start + count.start, total.merge + count.merge, mean)


def _min(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    return _Statistic([values.min().alias(state)], [pl.col(state).min()], pl.col(state))


def _max(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    return _Statistic([values.max().alias(state)], [pl.col(state).max()], pl.col(state))


def _std(values: pl.Expr, dtype: pl.DataType, state: str) -> _Statistic:
    """The state is a count, a mean, and the sum of squared distances from that mean.

    Subtracting the square of the sum from the sum of squares would lose every digit of a small
    spread around a large mean. Even the mean would lose some, so it is kept as an offset from one
    of the values, the origin.
    """
    names = [f"{state} {part}" for part in ("count", "origin", "offset", "squares")]
    count, origin, offset, squares = map(pl.col, names)

    values = _widened(values, dtype)
    shifted = (values - values.min()).cast(pl.Float64)
    own_count = values.count().cast(pl.Int64)
    start = [own_count, values.min(), shifted.mean(), shifted.var(ddof=0) * own_count]

    offsets = (origin - origin.min()).cast(pl.Float64) + offset
    mean = (offsets * count).sum() / count.sum()
    between = (count * (offsets - mean) ** 2).sum()
    merge = [count.sum(), origin.min(), mean, squares.sum() + between]

    return _Statistic(
        [part.alias(name) for part, name in zip(start, names, strict=True)],
        [part.alias(name) for part, name in zip(merge, names, strict=True)],
        pl.when(count > 1).then((squares / (count - 1)).sqrt()),
    )


_MERGEABLE: dict[str, Callable[[pl.Expr, pl.DataType, str], _Statistic]] = {
    "count": _count,
    "sum": _sum,
    "mean": _mean,
    "min": _min,
    "max": _max,
    "std": _std,
}
METHODS = (*_MERGEABLE, "median")


def check_method_suits(method: str, column: str, dtype: pl.DataType) -> None:
    is_number = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
    suits = {
        "count": True,
        "sum": is_number or dtype == pl.Duration,
        "std": is_number,
        "histogram": is_number,
        "mean": is_number or dtype.is_temporal(),
        "median": is_number or dtype.is_temporal(),
    }.get(method, not dtype.is_nested())
    if not suits:
        raise BadRequest(
            f"cannot take the {method} of {column!r}, which is {dtype}; choose other columns, or "
            "if it should hold numbers, give the datastore missing= or types="
        )


def _widened(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As numbers that can be added up. Polars lets a sum of 64-bit integers wrap around."""
    if dtype.is_temporal():
        return values.cast(_between(dtype)).to_physical().cast(pl.Int128)
    return values.cast(pl.Int128 if dtype.is_integer() or dtype == pl.Boolean else pl.Float64)


def _from_ticks(ticks: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The reverse of `_widened`, for dates and times."""
    return ticks.cast(pl.Int64).cast(_between(dtype))


def _between(dtype: pl.DataType) -> pl.DataType:
    """The type of a point between two values."""
    return pl.Datetime("us") if dtype == pl.Date else dtype
