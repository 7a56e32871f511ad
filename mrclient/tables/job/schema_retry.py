"""Speculate, survey, settle and run again. `reading.source` says why that is sound."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import BinaryIO, TypeVar

from dfswire.errors import AlreadyExists, NotRunning
from dfswire.messages.tasks import Piece
from mrclient.submit.runner import JobKilled
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.source import NeedsSurvey, Survey
from mrclient.tables.job.launch import RunOptions, run_to_result
from mrclient.tables.job.sources import Runner, table_input
from mrclient.tables.job.task.feeds import PieceFeed
from mrclient.tables.job.task.program import Functions

Answer = TypeVar("Answer")

_watched: ContextVar[tuple[Datastore, ...]] = ContextVar("watched", default=())


def speculating(
    table: Datastore,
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
    speculation = table.source
    if speculation.is_settled or table in _watched.get():
        return work()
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

    given = table_input(table, PieceFeed(), maps, runner)
    surveys = run_to_result(given, Functions(survey), RunOptions(progress=progress))
    table.source = source.settled(found for _, found in surveys)
