"""How a join finds its pairs of rows, in bounded memory however often a key recurs.

Both kinds of join look the left table's rows up in some of the right table's, which are in memory.
In a broadcast join that is all of a small table, in every task. In a shuffle join, maps deal both
tables' rows to the reducers by a hash of their keys, so that equal keys meet.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from dfswire.errors import BadRequest
from dfswire.text import MIB
from mrclient.tables.tall import blocks
from mrclient.tables.tall.blocks import Blocks, Spool, size_bytes
from mrclient.tables.tall.sinks import PLACE, Sink

if TYPE_CHECKING:
    import numpy as np  # It is slow to import, and a client seldom needs it.

How = Literal["inner", "left", "right", "full", "semi", "anti"]

MEMORY_BYTES = 64 * MIB
"""For the right table's rows in a reducer. The left's come half as many at a time."""
OUTPUT_BYTES = 8 * MIB
FAN_OUT = 16
LEFT_PLACE, RIGHT_PLACE = "\0left place", "\0right place"
_IS_RIGHT, _STAND_IN = "\0is right", "\0for "
_ROW, _START, _COUNT, _SHARE = "\0row", "\0start", "\0count", "\0share"


class Matching:
    """What a join takes from each table, and what it makes of that. It travels to tasks."""

    def __init__(
        self,
        how: How,
        left_keys: Sequence[pl.Expr],
        right_keys: Sequence[pl.Expr],
        left_columns: Mapping[str, pl.Expr],
        right_columns: Mapping[str, pl.Expr],
        stand_ins: Mapping[str, pl.Expr],
        left: pl.DataFrame,
        right: pl.DataFrame,
    ) -> None:
        """`stand_ins` fill the left's key columns in a row that only the right table has."""
        self.how = how
        self.keeps_left = how in ("left", "full", "anti")
        self.keeps_right = how in ("right", "full")
        """These two say whether a table's unmatched rows are in the answer."""
        self.keys = [f"\0key {number}" for number in range(len(left_keys))]
        self.stand_ins = {f"{_STAND_IN}{name}": name for name in stand_ins}
        self._left = {**left_columns, **dict(zip(self.keys, left_keys, strict=True))}
        self._right = {
            **right_columns,
            **dict(zip(self.keys, right_keys, strict=True)),
            **dict(zip(self.stand_ins, stand_ins.values(), strict=True)),
        }
        self.no_right = self.right_side(right)
        columns = [*self.left_side(left).drop(self.keys), *self.no_right[list(right_columns)]]
        self.empty = pl.DataFrame(columns)
        """The answer's columns."""

    def left_side(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.select(each.alias(name) for name, each in self._left.items())
        return rows if self.keeps_left else rows.drop_nulls(self.keys)

    def right_side(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.select(each.alias(name) for name, each in self._right.items())
        rows = rows if self.keeps_right else rows.drop_nulls(self.keys)
        return rows.unique() if self.how in ("semi", "anti") else rows


class Lookup:
    """Rows of the right table, in which to look up the left's."""

    def __init__(self, matching: Matching, right: pl.DataFrame) -> None:
        self._matching, self._right = matching, right

    def broadcast(self, batch: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The step of a broadcast join."""
        return self.matches(self._matching.left_side(batch))

    def matches(self, left: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """In the left's order, and then the right's. A few MiB at a time, however many they are."""
        import numpy as np

        matching, (groups, grouped_rows) = self._matching, self._index
        keys = left[matching.keys].lazy()
        query = keys.join(groups.lazy(), matching.keys, "left", maintain_order="left")
        found = query.collect(engine="streaming")  # Twice as quick as the engine of eager joins.
        left = left.drop(matching.keys)
        if matching.how in ("semi", "anti"):
            yield left.filter(found[_COUNT].is_null() == matching.keeps_left)
            return
        right = self._right.drop(*matching.keys, *matching.stand_ins)
        counts = found[_COUNT].fill_null(int(matching.keeps_left)).to_numpy()
        ends = counts.cumsum()
        # The answer's n-th row has the right row at n plus this, in `grouped_rows`.
        shifts = found[_START] - pl.Series(ends - counts)
        row_bytes = sum(
            size_bytes(side) // max(side.height, 1) for side in (left, right) if side.height
        )
        total, step = int(counts.sum()), max(OUTPUT_BYTES // max(row_bytes, 1), 1)
        for first in range(0, total, step):
            numbers = np.arange(first, min(first + step, total))
            left_rows = np.searchsorted(ends, numbers, side="right")
            right_rows = grouped_rows.gather(shifts.gather(left_rows) + pl.Series(numbers))
            if matching.keeps_right:
                self._is_matched[right_rows.drop_nulls().to_numpy()] = True
            yield left[left_rows].hstack([column.gather(right_rows) for column in right])

    def unmatched(self) -> pl.DataFrame:
        """The right's rows that no call of `matches` has given."""
        rows = self._right.filter(pl.Series(~self._is_matched))
        return rows.drop(self._matching.keys).rename(self._matching.stand_ins)

    @cached_property
    def _is_matched(self) -> "np.ndarray[tuple[int], np.dtype[np.bool_]]":
        import numpy as np

        return np.zeros(self._right.height, np.bool_)

    @cached_property
    def _index(self) -> tuple[pl.DataFrame, pl.Series]:
        """Each key with a start and a count in a list, and that list of the rows, key by key."""
        keys = self._matching.keys
        rows = self._right[keys].with_row_index(_ROW).drop_nulls()
        if rows.n_unique(keys) == rows.height:  # As is usual, and several times as quick.
            groups, listed = rows.with_columns(pl.lit(1, pl.Int64).alias(_COUNT)), rows[_ROW]
        else:
            groups = rows.group_by(keys).agg(_ROW, pl.len().cast(pl.Int64).alias(_COUNT))
            listed = groups[_ROW].explode()
        starts = pl.col(_COUNT).cum_sum() - pl.col(_COUNT)
        return groups.select(*keys, _COUNT, starts.alias(_START)), listed


class JoinSink(Sink):
    """The sink of a shuffle join. It must get all of the right table before any of the left.

    Its rows come in no useful order. If asked, they bear their places, for a stable sort. A left
    row's matches all leave one reducer in their order, so only unmatched rows need the right's.
    """

    def __init__(self, matching: Matching, ranges: int, numbers_rows: bool) -> None:
        self._matching, self._ranges, self.numbers_rows = matching, ranges, numbers_rows
        self._fingerprint = _fingerprint()
        self.places = [LEFT_PLACE] if numbers_rows else []
        if numbers_rows and matching.keeps_right:
            self.places.append(RIGHT_PLACE)

    @property
    def ranges(self) -> int:
        return self._ranges

    def right_side(self, batch: pl.DataFrame) -> pl.DataFrame:
        return self._matching.right_side(batch).with_columns(pl.lit(None).alias(_IS_RIGHT))

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, tuple[bool, pl.DataFrame]]]:
        if _fingerprint() != self._fingerprint:
            raise BadRequest(
                "polars hashes keys differently on this node than where the join was started, so "
                "equal keys would not meet; install the same version of it everywhere"
            )
        is_right = _IS_RIGHT in batch
        batch = batch.drop(_IS_RIGHT, strict=False)
        if self.numbers_rows:
            place = RIGHT_PLACE if is_right else LEFT_PLACE
            batch = batch.rename({PLACE: place}) if place in self.places else batch.drop(PLACE)
        for number, rows in _dealt(batch, self._hashes(batch, 0) % self._ranges):
            for block in blocks.blocks_of(rows):
                yield number, (is_right, block)

    def reduce(
        self, values: Iterable[tuple[bool, pl.DataFrame]], scratch: Path
    ) -> Iterator[pl.DataFrame]:
        unread, first_left = iter(values), []

        def right() -> Iterator[pl.DataFrame]:
            for is_right, block in unread:
                if not is_right:
                    first_left.append(block)
                    return
                yield block

        left = chain(first_left, (block for _, block in unread))
        places = (pl.Series(name, dtype=pl.Int64) for name in self.places)
        empty = self._matching.empty.with_columns(places)
        for rows in self._join(right(), left, scratch, 1):
            if rows.height:
                yield pl.concat([empty, rows], how="diagonal")

    def _join(
        self, right: Iterator[pl.DataFrame], left: Blocks, scratch: Path, depth: int
    ) -> Blocks:
        """If the right's rows do not fit in memory, divide both tables' on disk, and try again.

        No hash can divide the rows of one key. So the commonest gets a share to itself, which also
        makes sure that every other share is smaller than the whole.
        """
        held, held_bytes = [], 0
        for block in right:
            held.append(block)
            if (held_bytes := held_bytes + size_bytes(block)) > MEMORY_BYTES:
                break
        else:
            yield from self._probe(_taken(held) if held else self._matching.no_right, left)
            return
        counts = pl.concat(held).group_by(self._matching.keys, maintain_order=True).len(_COUNT)
        hot = counts[[counts[_COUNT].arg_max() or 0]].drop(_COUNT)
        del counts
        right = chain((held.pop(0) for _ in range(len(held))), right)
        hot_right, *rights = self._divided(right, hot, scratch, depth)
        hot_left, *lefts = self._divided(left, hot, scratch, depth)
        # Each load matches either all of the left's rows, or like the first none of them.
        adds_pairs = self._matching.how not in ("semi", "anti") and hot.drop_nulls().height
        for number, load in enumerate(blocks.joined(hot_right.drain(), MEMORY_BYTES // 2)):
            yield from self._probe(load, hot_left if adds_pairs or not number else ())
        for share, left_share in zip(rights, lefts, strict=True):
            yield from self._join(share.drain(), left_share.drain(), scratch, depth + 1)

    def _probe(self, right: pl.DataFrame, left: Blocks) -> Blocks:
        lookup = Lookup(self._matching, right)
        for load in blocks.joined(left, MEMORY_BYTES // 2):
            yield from lookup.matches(load)
        if self._matching.keeps_right:
            yield lookup.unmatched()

    def _divided(self, rows: Blocks, hot: pl.DataFrame, scratch: Path, depth: int) -> list[Spool]:
        """First the hot key's rows, and then the others' by a hash that is new at each depth."""
        spools = [Spool(scratch) for _ in range(FAN_OUT + 1)]
        for load in blocks.joined(rows, OUTPUT_BYTES):
            is_hot = pl.all_horizontal(pl.lit(load[key.name].eq_missing(key)) for key in hot)
            others = pl.lit(self._hashes(load, depth) % FAN_OUT + 1)
            shares = pl.select(pl.when(is_hot).then(0).otherwise(others)).to_series()
            for number, share in _dealt(load, shares):
                spools[number].extend(blocks.blocks_of(share))
        return spools

    def _hashes(self, rows: pl.DataFrame, seed: int) -> pl.Series:
        return rows[self._matching.keys].hash_rows(seed)


def _taken(held: list[pl.DataFrame]) -> pl.DataFrame:
    """As one frame. The list is emptied, so that the rows are not in memory twice."""
    rows = pl.concat(held, rechunk=True)
    held.clear()
    return rows


def _dealt(rows: pl.DataFrame, shares: pl.Series) -> Iterator[tuple[int, pl.DataFrame]]:
    import numpy as np

    numbers = shares.cast(pl.UInt16).to_numpy()
    # Picking text from a frame in several pieces takes ten times as long as joining them first.
    ordered, start = rows.rechunk()[np.argsort(numbers, kind="stable")], 0
    for number, count in enumerate(np.bincount(numbers).tolist()):
        if count:
            yield number, ordered.slice(start, count)
        start += count


def _fingerprint() -> int:
    """Polars does not promise the same hashes in another version, or on another machine."""
    sample = pl.DataFrame({"number": [1], "text": ["longer than sixteen bytes"]})
    return int(sample.hash_rows(0)[0])
