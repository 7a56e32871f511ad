"""One pass over a table. Each batch goes down every branch: through its steps, into its sink."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import polars as pl

from dfswire.messages.tasks import Piece
from mrclient.engine.pickler import pickled
from mrclient.submit.committer import scratch_folder
from mrclient.submit.inputs import Dfs
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.mapreduce import Result, mapreduce, write_parts
from mrclient.tables.tall.blocks import ENCODERS, blocks_of, size_bytes
from mrclient.tables.tall.nodes import Columns, Operation
from mrclient.tables.tall.sinks import Sink
from mrclient.tables.tall.steps import SMALL_BYTES

PEEK_ROWS = 1_000_000

Key = tuple[int, int]
"""A range, which is also the number of its reducer, and a branch."""


class JobOptions(TypedDict, total=False):
    """The options of `mapreduce` that `gather` and `write` pass on."""

    maps: int | None
    progress: bool | None
    settings: Mapping[str, object] | None


class Stored(NamedTuple):
    """One branch's rows in the result of an earlier pass."""

    result: Result
    branch: int

    def blocks(self) -> Iterator[pl.DataFrame]:
        return (block for branch, block in self.result if branch == self.branch)


Table = Datastore | Stored | pl.DataFrame


@dataclass(frozen=True)
class Branch:
    """One barrier's share of a pass: the steps before it, and its sink."""

    operations: Sequence[Operation]
    sink: Sink

    def map(self, batch: pl.DataFrame) -> Iterator[tuple[int, Any]]:
        batch = applied(self.operations, batch)
        return self.sink.map(batch) if batch.height else iter(())


def applied(operations: Sequence[Operation], batch: pl.DataFrame) -> pl.DataFrame:
    for operation in operations:
        batch = operation(batch)
    return batch


@dataclass(frozen=True)
class _Tasks:
    """The functions of a pass's job."""

    branches: Sequence[Branch]
    stored_branch: int | None

    def tall_table(self, origin: Any, batch: pl.DataFrame) -> Iterator[tuple[Key, Any]]:
        """The mapper, whose name becomes the job's."""
        if self.stored_branch is None or origin == self.stored_branch:
            for number, branch in enumerate(self.branches):
                for range_number, value in branch.map(batch):
                    yield (range_number, number), value

    def reduce(self, key: Key, values: Iterable[Any]) -> Iterator[tuple[int, pl.DataFrame]]:
        _, number = key
        # A task's working folder is removed even if the task is killed.
        with scratch_folder(Path.cwd()) as scratch:
            for block in self.branches[number].sink.reduce(values, scratch):
                yield number, block


def run_pass(
    table: Table, columns: Columns, branches: Sequence[Branch], options: JobOptions
) -> Sequence[Stored | list[pl.DataFrame]]:
    """Each branch's result: its blocks, unless they are too large to keep in memory."""
    if isinstance(table, pl.DataFrame):
        # Rows that are in memory already are not worth a job, nor a division into ranges.
        return [_reduce_here(each, (value for _, value in each.map(table))) for each in branches]
    tasks = _Tasks(branches, table.branch if isinstance(table, Stored) else None)
    result = mapreduce(
        table.result if isinstance(table, Stored) else table,
        tasks.tall_table,
        tasks.reduce,
        columns=_columns_of(table, columns),
        reducers=max(branch.sink.ranges for branch in branches),
        partition=itemgetter(0),
        **options,
    )
    small: list[list[pl.DataFrame]] = [[] for _ in branches]
    sizes_bytes = [0] * len(branches)
    for number, block in result:
        sizes_bytes[number] += size_bytes(block)
        if sizes_bytes[number] <= SMALL_BYTES:
            small[number].append(block)
    return [
        # No reducer hears of a branch without rows, yet it may have something to say.
        Stored(result, number) if size > SMALL_BYTES else small[number] or _reduce_here(branch, [])
        for number, (branch, size) in enumerate(zip(branches, sizes_bytes, strict=True))
    ]


def _reduce_here(branch: Branch, values: Iterable[Any]) -> list[pl.DataFrame]:
    with scratch_folder() as scratch:
        return list(branch.sink.reduce(values, scratch))


def peek(
    store: Datastore, columns: Columns, branch: Branch, rows: int
) -> list[pl.DataFrame] | None:
    """Read a table's first rows in this process. None if they are too far in, or too large."""
    found: list[pl.DataFrame] = []
    rows_read = 0
    for file, _ in store.files:
        with store.open(file) as stream:
            whole = Piece(file, 0, file.size)
            for batch in store.source.batches(stream, whole, _columns_of(store, columns)):
                found += (block for _, block in branch.map(batch))
                rows_read += batch.height
                if sum(block.height for block in found) >= rows:
                    return [pl.concat(found).head(rows)] if rows else []
                if rows_read > PEEK_ROWS or sum(map(size_bytes, found)) > SMALL_BYTES:
                    return None
    return found


@dataclass(frozen=True)
class Parts:
    """What the last stage of a job that writes does with its blocks."""

    operations: Sequence[Operation]
    empty: pl.DataFrame
    format: str

    def encode(self, pairs: Iterable[tuple[Any, pl.DataFrame]]) -> Iterator[bytes]:
        blocks = (applied(self.operations, block) for _, block in pairs)
        with scratch_folder(Path.cwd()) as scratch:
            yield from ENCODERS[self.format](self.empty, blocks, scratch)


def write_pass(
    table: Table,
    columns: Columns,
    branch: Branch | None,
    parts: Parts,
    folder: str,
    cluster: Dfs | None,
    options: JobOptions,
) -> str:
    """The branch's reducers write the parts. Without a branch, the maps do."""
    if isinstance(table, pl.DataFrame):
        table = Stored(Result((pickled((0, block)) for block in blocks_of(table)), cluster), 0)
    stored_branch = table.branch if isinstance(table, Stored) else None
    tasks = _Tasks([branch] if branch else [], stored_branch)

    def tall_table(origin: Any, batch: pl.DataFrame) -> Iterator[tuple[None, pl.DataFrame]]:
        if stored_branch is None or origin == stored_branch:
            yield None, batch

    return write_parts(
        table.result if isinstance(table, Stored) else table,
        tasks.tall_table if branch else tall_table,
        tasks.reduce if branch else None,
        write=parts.encode,
        folder=folder,
        suffix=f".{parts.format}",
        columns=_columns_of(table, columns),
        reducers=branch.sink.ranges if branch else 1,
        partition=itemgetter(0) if branch else None,
        **options,
    )


def _columns_of(table: Table, columns: Columns) -> list[str] | None:
    if columns is None or not isinstance(table, Datastore):
        return None
    return [name for name in table.source.schema if name in columns]
