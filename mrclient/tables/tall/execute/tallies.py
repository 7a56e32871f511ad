"""A tally is one way of summing up groups: rows of state, and how to merge those of a group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.execute import blocks, statistics
from mrclient.tables.tall.execute.sinks import Sink
from mrclient.tables.tall.execute.sort import Order, Sorter
from mrclient.tables.tall.execute.statistics import check_method_suits

_VALUE, _WEIGHT, _HIGH, _IS_VALUE = "\0value", "\0weight", "\0high", "\0is value"


@dataclass(frozen=True)
class Measure:
    """One column of a summary."""

    name: str
    method: str | Callable[[pl.Series], Any]
    column: str | None
    """None to count rows."""
    returns: pl.DataType | None = None
    """The type of a function's results."""


class Tally(ABC):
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


class Mergeable(Tally):
    def __init__(self, keys: Sequence[str], measures: Sequence[Measure], schema: pl.Schema) -> None:
        super().__init__(keys)
        self._statistics = {
            each.name: statistics.rows(f"\0{number}")
            if each.column is None
            else statistics.MERGEABLE[str(each.method)](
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


class Median(Tally):
    """Exact, in one walk over the sorted values, with a balance that tips at the middle.

    Each batch puts a weight of minus its count in front of a group's values, and each value weighs
    two. So the running total reaches zero at the lower middle value, and passes it at the upper.
    """

    def __init__(self, keys: Sequence[str], name: str, column: str, dtype: pl.DataType) -> None:
        super().__init__(keys)
        self.order = Order.ascending(*keys, _IS_VALUE, _VALUE)
        self._name, self._column, self._dtype = name, column, dtype

    def start(self, batch: pl.DataFrame) -> pl.DataFrame:
        values = statistics.widened(pl.col(self._column), self._dtype).alias(_VALUE)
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
            middle = statistics.from_ticks((low + high) // 2, self._dtype)
        else:
            middle = pl.when(low == high).then(low.cast(pl.Float64)).otherwise(low / 2 + high / 2)
        return states.select(middle.alias(self._name))


class Custom(Tally):
    """A user's function needs all of a group's column at once, so the state is a list of it."""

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


# Summing up groups. Maps tally each batch; the reducer sorts the tallies by group and merges.


_WHOLE_TABLE = "\0whole table"

State = tuple[int, pl.DataFrame]
"""A tally's number, and rows of its state."""


class SummarySink(Sink):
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
) -> list[Tally]:
    mergeable: list[Measure] = []
    others: list[Tally] = []
    for measure in measures:
        name, method, column = measure.name, measure.method, measure.column
        if column is None:
            mergeable.append(measure)
        elif callable(method):
            others.append(Custom(keys, name, column, method, measure.returns))
        else:
            check_method_suits(method, column, schema[column])
            if method == "median":
                others.append(Median(keys, name, column, schema[column]))
            else:
                mergeable.append(measure)
    return [Mergeable(keys, mergeable, schema), *others] if mergeable else others


def _whole_groups(tally: Tally, sorted_states: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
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
