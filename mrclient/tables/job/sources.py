"""What a job reads, and so where it runs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal, get_args

from dfswire.errors import BadRequest
from mrclient.engine.input.splits import SizedFiles
from mrclient.engine.shipping import own_modules_by_value, pickled
from mrclient.submit.inline import Opener
from mrclient.submit.inputs import Dfs, InlineInputs, Input
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import as_tuple, require_columns
from mrclient.tables.job.feeds import BatchFeed, Feed, PairFeed
from mrclient.tables.job.results import Result
from mrclient.tables.job.shuffle import Pair

AnySource = Datastore | Iterable[Pair] | Mapping[Any, Any]
Runner = Literal["dfs", "inline"]

MAPS_FOR_A_LIST = 8
"""A few pairs may stand for much work, as seeds do, so their size is no guide."""


@dataclass(frozen=True)
class JobInput:
    feed: Feed
    maps: int | None
    dfs: Dfs
    is_on_cluster: bool
    inputs: list[Input]
    """As a cluster is told of them. An inline job has `files` and `open`."""
    files: SizedFiles
    open: Opener


@contextmanager
def job_input(
    source: AnySource, columns: Sequence[str] | None, maps: int | None, runner: Runner | None
) -> Iterator[JobInput]:
    """It can be read for as long as the `with` block lasts."""
    if runner not in (None, *get_args(Runner)):
        raise BadRequest(f'runner must be "dfs" or "inline", not {runner!r}')
    if maps is not None and not (isinstance(maps, int) and maps >= 1):
        raise BadRequest(f"maps must be a whole number from 1, not {maps!r}")
    if isinstance(source, Datastore):
        columns = None if columns is None else as_tuple(columns)
        require_columns(columns or (), source.source.schema, None)
        feed = BatchFeed(source.source, columns)
        yield table_input(source, feed, maps, runner)
        return
    if columns is not None:
        raise BadRequest("only a datastore has columns")
    pairs = source if isinstance(source, Result) else _stored(source)
    if pairs is not source:
        maps = maps or max(min(len(pairs), MAPS_FOR_A_LIST), 1)
    dfs = pairs.cluster or Dfs()
    is_on_cluster = runner == "dfs" if runner else pairs.cluster is not None
    inputs = [Input(str(file), is_local=True) for file in pairs.files]
    local = InlineInputs(inputs, dfs, Path(gettempdir()))
    yield JobInput(PairFeed(), maps, dfs, is_on_cluster, inputs, local.files, local.open)


def table_input(table: Datastore, feed: Feed, maps: int | None, runner: Runner | None) -> JobInput:
    is_on_cluster = runner == "dfs" if runner else not all(i.is_local for i in table.inputs)
    return JobInput(feed, maps, table.dfs, is_on_cluster, table.inputs, table.files, table.open)


def _stored(source: Iterable[Pair] | Mapping[Any, Any]) -> Result:
    if isinstance(source, str | os.PathLike):
        raise BadRequest(f"to read files, pass datastore({os.fspath(source)!r})")
    with own_modules_by_value():
        pairs = source.items() if isinstance(source, Mapping) else source
        return Result(pickled(_as_pair(pair)) for pair in pairs)


def _as_pair(item: object) -> Pair:
    if not (isinstance(item, tuple | list) and len(item) == 2):
        raise BadRequest(
            "the source must be a datastore, a result, or (key, value) pairs, "
            f"but holds a {type(item).__name__} that is no pair"
        )
    return item[0], item[1]
