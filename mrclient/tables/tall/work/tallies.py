"""A tally is one way of summing up groups: rows of state, and how to merge those of a group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dfswire.errors import BadRequest
from mrclient.tables.tall.work import statistics
from mrclient.tables.tall.work.sorting import Order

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
