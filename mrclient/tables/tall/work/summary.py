"""Summing up groups. Maps tally each batch; the reducer sorts the tallies by group and merges."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from mrclient.tables.tall.work import blocks
from mrclient.tables.tall.work.sinks import Sink
from mrclient.tables.tall.work.sorting import Sorter
from mrclient.tables.tall.work.statistics import check_method_suits
from mrclient.tables.tall.work.tallies import Custom, Measure, Median, Mergeable, Tally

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
