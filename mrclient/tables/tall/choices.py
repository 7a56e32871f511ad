"""The sinks that choose among rows: the distinct ones, the best of each group, and a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mrclient.tables.tall import blocks
from mrclient.tables.tall.blocks import Blocks
from mrclient.tables.tall.sinks import Sink
from mrclient.tables.tall.sort import Order, sorted_blocks

_NUMBER, _RANK, _LOT = "\0number", "\0rank", "\0drawn"
_LOT_BINS = 2**16


@dataclass(frozen=True)
class UniqueSink(Sink):
    """The sink that keeps the first, or the last, of the rows that have the same keys."""

    columns: Sequence[str]
    keys: Sequence[str]
    keeps_last: bool

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        rows = batch[list(self.columns)].unique(
            self.keys, keep="last" if self.keeps_last else "first", maintain_order=True
        )
        return ((0, block) for block in blocks.blocks_of(rows))

    def reduce(self, values: Blocks, scratch: Path) -> Iterator[pl.DataFrame]:
        order = Order((*self.keys, _NUMBER), (False,) * len(self.keys) + (self.keeps_last,))
        groups = sorted_blocks(_numbered(values), order, scratch)
        return _in_row_order(_first_of_each(groups, self.keys, 1), scratch)


@dataclass(frozen=True)
class GroupTopSink(Sink):
    """The sink that keeps the first rows of each group, in an order that begins with the keys."""

    columns: Sequence[str]
    keys: Sequence[str]
    order: Order
    count: int

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        for rows in _first_of_each(
            [self.order.sort(batch[list(self.columns)])], self.keys, self.count
        ):
            yield from ((0, block) for block in blocks.blocks_of(rows))

    def reduce(self, values: Blocks, scratch: Path) -> Iterator[pl.DataFrame]:
        return _first_of_each(sorted_blocks(values, self.order, scratch), self.keys, self.count)


@dataclass(frozen=True)
class SampleSink(Sink):
    """The sink that draws a lot for each row, and keeps the rows with the lowest.

    The reducer draws them. A map knows no row's number, so its lots would depend on the cuts; and
    a hash of the row would keep or drop equal rows together.
    """

    columns: Sequence[str]
    count: int
    seed: int

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        return ((0, block) for block in blocks.blocks_of(batch[list(self.columns)]))

    def reduce(self, values: Blocks, scratch: Path) -> Iterator[pl.DataFrame]:
        by_lot = sorted_blocks(self._candidates(values), Order.ascending(_LOT), scratch)
        lowest = blocks.first_rows(by_lot, self.count)
        return _in_row_order((block.drop(_LOT) for block in lowest), scratch)

    def _candidates(self, values: Blocks) -> Iterator[pl.DataFrame]:
        """A histogram of the lots so far rules out most rows, which then need no sorting."""
        import numpy as np  # Late, since it is slow to import and a client seldom needs it.

        chance, counts = np.random.default_rng(self.seed), np.zeros(_LOT_BINS, np.int64)
        for block in _numbered(values):
            lots = chance.random(block.height) * _LOT_BINS
            counts += np.bincount(lots.astype(np.int64), minlength=_LOT_BINS)
            last_bin = int(np.searchsorted(counts.cumsum(), self.count))
            rows = block.with_columns(pl.Series(_LOT, lots)).filter(pl.col(_LOT) < last_bin + 1)
            if rows.height:
                yield rows


def _numbered(rows: Blocks) -> Iterator[pl.DataFrame]:
    start = 0
    for block in blocks.joined(rows, blocks.BLOCK_BYTES):
        yield block.with_columns(pl.int_range(start, start + block.height).alias(_NUMBER))
        start += block.height


def _in_row_order(rows: Blocks, scratch: Path) -> Iterator[pl.DataFrame]:
    return (block.drop(_NUMBER) for block in sorted_blocks(rows, Order.ascending(_NUMBER), scratch))


def _first_of_each(groups: Blocks, keys: Sequence[str], count: int) -> Iterator[pl.DataFrame]:
    """Rank sorted rows in their groups. A block's last row carries its rank on to the next."""
    carried: list[pl.DataFrame] = []
    for block in groups:
        ranked = pl.concat([*carried, block.with_columns(pl.lit(1, pl.Int64).alias(_RANK))])
        ranked = ranked.with_columns(pl.col(_RANK).cum_sum().over(keys)).slice(len(carried))
        carried = [ranked.tail(1)]
        if (first := ranked.filter(pl.col(_RANK) <= count)).height:
            yield first.drop(_RANK)
