"""Summaries of groups, such as a mean for each: maps tally each batch, and a reducer merges.

A tally keeps rows of state for each group. Most statistics need only a few numbers of it, whatever
the group's size. Missing values are left out, and NaN is a value.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Literal

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall import blocks
from mrclient.tables.tall.arithmetic import as_int64, is_widest
from mrclient.tables.tall.sinks import Sink
from mrclient.tables.tall.sort import Order, Sorter
from mrclient.tables.tall.statistics import (
    MERGEABLE,
    check_method_suits,
    from_ticks,
    row_count,
    suits,
    widened,
)

_VALUE, _WEIGHT, _COUNT, _IS_VALUE = "\0value", "\0weight", "\0count", "\0is value"

_WHOLE_TABLE = "\0whole table"

Interpolation = Literal["linear", "nearest", "lower", "higher", "midpoint"]

METHODS = (*MERGEABLE, "median", "n_unique")

State = tuple[int, pl.DataFrame]
"""A tally's number, and rows of its state."""


@dataclass(frozen=True)
class Quantile:
    """The value that has this fraction of the others below it."""

    fraction: float
    interpolation: Interpolation = "linear"
    """What to give if that falls between two values."""


def quantile_named(method: str) -> Quantile | None:
    """The median, or a percentile such as `p90` or `p99.9`."""
    if re.fullmatch(r"p(100|\d\d?(\.\d+)?)", method):
        return Quantile(float(f"{method[1:]}e-2"))
    return Quantile(0.5) if method == "median" else None


@dataclass(frozen=True)
class Measure:
    """One column of a summary."""

    name: str
    method: str | Quantile | Callable[[pl.Series], Any]
    column: str | None
    """None to count rows."""
    returns: pl.DataType | None = None
    """The type of a function's results, or Int128 for a sum that is not to be narrowed."""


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
    quantiles: dict[str, dict[str, Quantile]] = {}
    for measure in measures:
        name, method, column = measure.name, measure.method, measure.column
        if column is None:
            mergeable.append(measure)
        elif callable(method):
            others.append(_Custom(keys, name, column, method, measure.returns))
        elif quantile := method if isinstance(method, Quantile) else quantile_named(method):
            check_method_suits("median" if method == "median" else "quantile", column, schema)
            quantiles.setdefault(column, {})[name] = quantile
        elif method == "n_unique":
            others.append(_Distinct(keys, name, column))
        else:
            check_method_suits(str(method), column, schema)
            mergeable.append(measure)
    others += [Quantiles(keys, each, column, schema[column]) for column, each in quantiles.items()]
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
            each.name: row_count(f"\0{number}")
            if each.column is None
            else MERGEABLE[str(each.method)](
                pl.col(each.column), schema[each.column], f"\0{number}"
            )
            for number, each in enumerate(measures)
        }
        self._narrowed = [
            each.name
            for each in measures
            if each.method == "sum"
            and each.returns != pl.Int128
            and not is_widest(schema[str(each.column)])
        ]

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        parts = [part for each in self._statistics.values() for part in each.start]
        return batch.group_by(self.keys).agg(parts)

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        parts = [part for each in self._statistics.values() for part in each.merge]
        return states.group_by(self.keys, maintain_order=True).agg(parts)

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        answers = states.select(each.finish.alias(name) for name, each in self._statistics.items())
        sums = [answers[name] for name in self._narrowed]
        return answers.with_columns(as_int64(each) for each in sums if each.dtype == pl.Int128)


class Quantiles(_Tally):
    """The tally of a column's exact quantiles, found in one walk over its sorted values.

    Each batch puts its count in front of a group's values. So the walk knows from the start at
    which places the quantiles lie, and keeps only the values on either side of those.
    """

    def __init__(
        self, keys: Sequence[str], wanted: dict[str, Quantile], column: str, dtype: pl.DataType
    ) -> None:
        super().__init__(keys)
        self.order = Order.ascending(*keys, _IS_VALUE, _VALUE)
        self._wanted, self._column, self._dtype = wanted, column, dtype

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.select(*self.keys, widened(pl.col(self._column), self._dtype).alias(_VALUE))
        counts = rows.group_by(self.keys).agg(pl.col(_VALUE).count().alias(_COUNT))
        weights = rows.drop_nulls(_VALUE).group_by(*self.keys, _VALUE).len(_WEIGHT)
        return pl.concat([counts, weights], how="diagonal").with_columns(
            pl.col(_COUNT, _WEIGHT).cast(pl.Int64), pl.col(_VALUE).is_not_null().alias(_IS_VALUE)
        )

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        count, passed = pl.col(_COUNT).sum(), pl.col(_WEIGHT).cum_sum()
        neighbours = []
        for name, quantile in self._wanted.items():
            place = (count - 1) * quantile.fraction
            for side, index in (f"\0low {name}", place.floor()), (f"\0high {name}", place.ceil()):
                values = pl.coalesce(each for each in (side, _VALUE) if each in states)
                neighbours.append(values.filter(passed > index).drop_nulls().first().alias(side))
        groups = states.group_by(self.keys, maintain_order=True)
        return groups.agg(count, pl.col(_WEIGHT).sum(), *neighbours)

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        return states.select(self._answer(*each).alias(each[0]) for each in self._wanted.items())

    def _answer(self, name: str, quantile: Quantile) -> pl.Expr:
        low, high = pl.col(f"\0low {name}"), pl.col(f"\0high {name}")
        between = (pl.col(_COUNT) - 1) * quantile.fraction % 1
        share = {
            "linear": between,
            "nearest": (between >= 0.5).cast(pl.Float64),
            "lower": pl.lit(0.0),
            "higher": pl.lit(1.0),
            "midpoint": pl.lit(0.5),
        }[quantile.interpolation]
        if self._dtype.is_temporal():  # In integers, since a float would lose nanoseconds.
            step = (high - low) * (share * 2**53).cast(pl.Int128) // 2**53
            return from_ticks(low + step, self._dtype)
        low, high = low.cast(pl.Float64), high.cast(pl.Float64)
        ends = pl.when((low == high) | (share == 0)).then(low).when(share == 1).then(high)
        return ends.otherwise(low * (1 - share) + high * share)


class _Distinct(_Tally):
    """The tally of different values: a count, and the last value counted, which may come again."""

    def __init__(self, keys: Sequence[str], name: str, column: str) -> None:
        super().__init__(keys)
        self.order = Order.ascending(*keys, _VALUE)
        self._name, self._column = name, column

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.select(*self.keys, pl.col(self._column).alias(_VALUE)).unique()
        return rows.with_columns(pl.col(_VALUE).is_not_null().cast(pl.Int64).alias(_COUNT))

    def merge(self, states: pl.DataFrame) -> pl.DataFrame:
        values = pl.col(_VALUE).drop_nulls()
        count = pl.col(_COUNT).sum() - values.len() + values.n_unique()
        return states.group_by(self.keys, maintain_order=True).agg(count, values.last())

    def finish(self, states: pl.DataFrame) -> pl.DataFrame:
        return states.select(pl.col(_COUNT).alias(self._name))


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


class DescriptionSink(Sink):
    """The sink of `describe`: a summary of the whole table, turned to have a row a statistic."""

    _METHODS: Final = {
        "count": "count",
        "mean": "mean",
        "std": "std",
        "min": "min",
        "25%": "p25",
        "50%": "p50",
        "75%": "p75",
        "max": "max",
    }

    def __init__(self, columns: Sequence[str], schema: pl.Schema, unordered: set[str]) -> None:
        self._dtypes = {name: schema[name] for name in columns}
        measures = [
            Measure(f"{label} {name}", method, name)
            for name in columns
            for label, method in self._METHODS.items()
            if suits("quantile" if quantile_named(method) else method, schema[name])
            if method == "count" or name not in unordered
        ]
        self._summary = SummarySink([], [Measure("rows", "count", None), *measures], schema)

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, State]]:
        return self._summary.map(batch)

    def reduce(self, values: Iterable[State], scratch: Path) -> Iterator[pl.DataFrame]:
        yield self.table(next(self._summary.reduce(values, scratch), pl.DataFrame()))

    def table(self, summary: pl.DataFrame) -> pl.DataFrame:
        """As in polars, a column is of floats if it describes numbers, and otherwise of text."""
        found = {column.name: column for column in summary}
        labels = ["count", "null_count", *list(self._METHODS)[1:]]
        columns = [pl.Series("statistic", labels)]
        for name, dtype in self._dtypes.items():
            count = found.setdefault(f"count {name}", pl.Series([0]))
            found[f"null_count {name}"] = found.get("rows", count) - count
            cells = [found.get(f"{label} {name}", pl.Series([None])) for label in labels]
            if suits("std", dtype):
                columns.append(pl.concat(each.cast(pl.Float64) for each in cells).alias(name))
            else:
                texts = [None if each[0] is None else str(each[0]) for each in cells]
                columns.append(pl.Series(name, texts, pl.String))
        return pl.DataFrame(columns)
