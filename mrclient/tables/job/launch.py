"""Handing a table job to `submit`: finding its input, and keeping its `Result` or its files."""

import heapq
import os
import pickle
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any, Literal, get_args

from dfswire.errors import BadRequest
from dfswire.messages.tasks import Counters
from dfswire.paths import SUCCESS_FILE
from dfswire.text import MIB, count_of
from mrclient.engine import counters
from mrclient.engine.input.splits import SizedFiles
from mrclient.engine.pickler import own_modules_by_value, pickled
from mrclient.engine.settings import current_name, note_idle_settings, step_from
from mrclient.engine.shuffle.records import Record, by_key
from mrclient.submit.cluster import ClusterJob
from mrclient.submit.committer import LocalCommitter, OpenPart, committer_for, scratch_folder
from mrclient.submit.inline import run_inline
from mrclient.submit.inputs import Dfs, InlineInputs, Input, Opener
from mrclient.submit.progress import progress_display
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.options import as_tuple, require_columns
from mrclient.tables.datastore.source import NeedsSurvey
from mrclient.tables.job.feeds import BatchFeed, Feed, PairFeed, frame, read_frames
from mrclient.tables.job.program import PICKLE_FILE, SURVEYS_ASKED, Functions, TableProgram
from mrclient.tables.job.shuffle import Pair

AnySource = Datastore | Iterable[Pair] | Mapping[Any, Any]
Runner = Literal["dfs", "inline"]

MAPS_FOR_A_LIST = 8
"""A few pairs may stand for much work, as seeds do, so their size is no guide."""
FILE_BYTES = 32 * MIB
"""A task that is given part of a file skips through it from the start, so files are short."""


class Result:
    """A job's pairs, which can be read any number of times.

    They lie in local temporary files, which go when this object does. So they take no memory, and
    the job's staging can be freed.
    """

    def __init__(
        self,
        pickled_pairs: Iterable[bytes],
        cluster: Dfs | None = None,
        counters: Counters | None = None,
    ) -> None:
        self.cluster = cluster
        """Where the job ran, and so where one that reads this result will."""
        self.counters = counters or {}
        self.files: list[Path] = []
        self._count = 0
        folder = Path(mkdtemp(prefix="minidfs-result-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        unwritten = iter(pickled_pairs)
        for first in unwritten:
            self.files.append(folder / f"pairs-{len(self.files)}")
            with self.files[-1].open("wb") as file:
                for pickled_pair in chain([first], unwritten):
                    file.write(frame(b"", pickled_pair))
                    self._count += 1
                    if file.tell() >= FILE_BYTES:
                        break

    def __repr__(self) -> str:
        return f"<Result of {count_of(self._count, 'pair')}>"

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Pair]:
        for path in self.files:
            with path.open("rb") as file:
                for _, pickled_pair in read_frames(file):
                    yield pickle.loads(pickled_pair)

    def read_all(self) -> list[Pair]:
        return list(self)


@dataclass(frozen=True)
class JobInput:
    """What a table job reads, and so where it runs."""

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
    """The input can be read for as long as the `with` block lasts."""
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


@dataclass(frozen=True)
class RunOptions:
    """The arguments of `mapreduce` that say how to run the job."""

    reducers: int = 1
    progress: bool | None = None
    settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.reducers, int) and self.reducers >= 1):
            raise BadRequest(f"reducers must be a whole number from 1, not {self.reducers!r}")


def run_to_result(given: JobInput, functions: Functions, options: RunOptions) -> Result:
    with _run_job(given, functions, options) as (openers, counted):
        parts = map(_frames, openers)
        is_hashed = functions.reducer and not functions.partition
        frames = heapq.merge(*parts, key=by_key) if is_hashed else chain.from_iterable(parts)
        cluster = given.dfs if given.is_on_cluster else None
        return Result((pair for _, pair in frames), cluster, counted)


def run_to_folder(
    given: JobInput, functions: Functions, options: RunOptions, folder: str, suffix: str
) -> str:
    """Publish the parts, with `suffix` after their names. Gives the folder's full path."""
    committer = committer_for(folder, given.dfs, local_by_default=not given.is_on_cluster)
    if given.is_on_cluster and committer.is_in_dfs:
        # The cluster publishes only a draft, since the job may yet ask for a survey and run again.
        fs = given.dfs.fs
        with committer.draft() as path, _run_job(given, functions, options, path):
            for name in fs.listdir(path):
                if suffix and name != SUCCESS_FILE:
                    fs.rename(f"{path}/{name}", f"{path}/{name}{suffix}")
        return committer.path
    with _run_job(given, functions, options) as (parts, _), committer.local_draft() as draft:
        draft.mkdir()
        for number, open_part in enumerate(parts):
            with open_part() as part, (draft / f"part-{number:05}{suffix}").open("wb") as file:
                shutil.copyfileobj(part, file)
    return committer.path


@contextmanager
def _run_job(
    given: JobInput, functions: Functions, options: RunOptions, dfs_folder: str | None = None
) -> Iterator[tuple[list[OpenPart], Counters]]:
    """Gives the parts and the counters. The parts last for the block, unless in `dfs_folder`."""
    settings = {current_name(name): str(value) for name, value in options.settings.items()}
    note_idle_settings(settings)
    step = step_from(settings, options.reducers if functions.reducer else 0, given.maps)
    program = TableProgram(functions, given.feed, (step,), (settings,))
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        show = stack.enter_context(progress_display(options.progress))
        if given.is_on_cluster:
            with own_modules_by_value():
                (scratch / PICKLE_FILE).write_bytes(pickled((functions, given.feed)))
            program.side_files = {PICKLE_FILE: scratch / PICKLE_FILE}
            job = stack.enter_context(ClusterJob(given.dfs.fs, program, dfs_folder, is_draft=True))
            job.submit(given.inputs)
            for file, _ in given.files:  # Fails unless what was staged is what was planned for.
                given.open(file).close()
            job.raise_unless_succeeded(report := job.wait(show))
            parts, (counted,) = job.parts(), report.step_counters
        else:
            committer = LocalCommitter(scratch / "output")
            (counted,) = run_inline(program, given.files, given.open, committer, show=show)
            parts = committer.parts()
        if SURVEYS_ASKED in counted.get(counters.GROUP, {}):
            raise NeedsSurvey
        yield parts, counted


def _frames(open_part: OpenPart) -> Iterator[Record]:
    with open_part() as part:
        yield from read_frames(part)
