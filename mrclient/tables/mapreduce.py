"""`mapreduce`: Python functions over a table, or over pairs, run on the job engine.

A job over a datastore starts with column types guessed from the head of the data. If a task finds
the guess wrong, `speculating` has the whole table surveyed and runs the job again.
`datastore/source.py` says why that is sound.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import BinaryIO, TypeVar

from dfswire.errors import AlreadyExists, NotRunning
from dfswire.messages.tasks import Piece
from mrclient.submit.cluster import JobKilled
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.source import NeedsSurvey, Survey
from mrclient.tables.job import launch
from mrclient.tables.job.feeds import BatchInfo, PieceFeed
from mrclient.tables.job.launch import AnySource, Result, Runner, RunOptions
from mrclient.tables.job.program import Function, Functions, Partitioner, Writer

__all__ = ["BatchInfo", "Result", "mapreduce", "speculating", "write_parts"]

Answer = TypeVar("Answer")

_watched: ContextVar[tuple[Datastore, ...]] = ContextVar("watched", default=())


def mapreduce(
    source: AnySource,
    mapper: Function,
    reducer: Function | None = None,
    combiner: Function | None = None,
    *,
    columns: Sequence[str] | None = None,
    reducers: int = 1,
    maps: int | None = None,
    partition: Partitioner | None = None,
    runner: Runner | None = None,
    progress: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Result:
    """Run one job now, and give the pairs that its reducer yields.

    source: A datastore, for which `mapper(info, table)` gets a `BatchInfo` and a polars DataFrame
        for each batch. Or pairs, a dict or an earlier result, for `mapper(key, value)`.
    reducer: `reducer(key, values)` is called in the keys' natural order. `values` is an iterator,
        in the order of the input. Without a reducer, the result is the mapper's pairs as yielded.
    combiner: Like a reducer, but run in map tasks, any number of times, on some of a key's values.
    columns: The only ones of the datastore's columns to read.
    reducers, maps: How many tasks. By default there is a map task for each chunk.
    partition: Gives a key's reducer, from 0. The result is then in the order of the reducers.
    runner: "dfs" for the cluster, "inline" for this process. By default, where the data is.
    progress: Whether to show it on stderr. By default, only on a terminal or in a notebook.
    settings: The engine's, such as `mapreduce.map.memory.mb`.

    A value is anything that can be pickled. A reducer holds one from each of up to 48 map tasks
    at a time, so cut a large array or DataFrame into values of a MiB or two.
    """
    functions = Functions(mapper, reducer, combiner, partition)
    options = RunOptions(reducers, progress, settings or {})

    def run() -> Result:
        with launch.job_input(source, columns, maps, runner) as given:
            return launch.run_to_result(given, functions, options)

    return speculating(source, run, maps=maps, runner=runner, progress=progress)


def write_parts(
    source: AnySource,
    mapper: Function,
    reducer: Function | None = None,
    combiner: Function | None = None,
    *,
    write: Writer,
    folder: str,
    suffix: str = "",
    columns: Sequence[str] | None = None,
    reducers: int = 1,
    maps: int | None = None,
    partition: Partitioner | None = None,
    runner: Runner | None = None,
    progress: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> str:
    """Like `mapreduce`, but make files. Gives the folder's full path.

    write: Called once in each task of the last stage, with an iterator of all its pairs, of which
        there may be none. It yields the bytes of that task's `part-00000` + `suffix`.
    folder: A new one, which appears whole or not at all. A bare path is in the DFS if the job
        runs on the cluster, and otherwise local. `dfs://` and `file://` say which.
    """
    functions = Functions(mapper, reducer, combiner, partition, write)
    options = RunOptions(reducers, progress, settings or {})

    def run() -> str:
        with launch.job_input(source, columns, maps, runner) as given:
            return launch.run_to_folder(given, functions, options, folder, suffix)

    return speculating(source, run, maps=maps, runner=runner, progress=progress)


def speculating(
    table: AnySource,
    work: Callable[[], Answer],
    *,
    maps: int | None = None,
    runner: Runner | None = None,
    progress: bool | None = None,
) -> Answer:
    """Call `work`, and if `table.source` proves wrong, settle that and call `work` once more.

    `work` may plan by `table.source.schema` and run several jobs. Only the outermost call for a
    table starts again, so no job is rerun with a plan that was made for other types.
    """
    if not isinstance(table, Datastore) or table.source.is_settled or table in _watched.get():
        return work()
    speculation = table.source
    token = _watched.set((*_watched.get(), table))
    try:
        return work()
    except (AlreadyExists, JobKilled, NotRunning):
        raise  # No misreading could cause these.
    except Exception as error:
        failure = error
    finally:
        _watched.reset(token)
    _settle(table, maps, runner, progress)
    if not isinstance(failure, NeedsSurvey) and table.source.reads_like(speculation):
        raise failure
    return work()


def _settle(
    table: Datastore, maps: int | None, runner: Runner | None, progress: bool | None
) -> None:
    source = table.source
    if source.is_settled:
        return

    def survey(stream: BinaryIO, piece: Piece) -> Iterator[tuple[None, Survey]]:
        yield None, source.survey(stream, piece)

    given = launch.table_input(table, PieceFeed(), maps, runner)
    surveys = launch.run_to_result(given, Functions(survey), RunOptions(progress=progress))
    table.source = source.settled(found for _, found in surveys)
