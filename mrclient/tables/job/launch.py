"""Running a table program, inline or on the cluster, and collecting what its tasks wrote."""

import heapq
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from dfswire.errors import BadRequest
from dfswire.messages.jobs import JobProgress
from dfswire.messages.tasks import Counters
from dfswire.paths import SUCCESS_FILE
from mrclient.engine import counters
from mrclient.engine.settings import current_name, note_idle_settings, step_from
from mrclient.engine.shipping import own_modules_by_value, pickled
from mrclient.engine.shuffle.records import Record, by_key
from mrclient.submit.cluster import ClusterJob
from mrclient.submit.inline import run_inline, scratch_folder
from mrclient.submit.progress import ProgressDisplay
from mrclient.tables.datastore.source import NeedsSurvey
from mrclient.tables.job.feeds import read_frames
from mrclient.tables.job.program import (
    PICKLE_FILE,
    SURVEYS_ASKED,
    Functions,
    TableProgram,
)
from mrclient.tables.job.results import Result
from mrclient.tables.job.sources import JobInput

# Choosing how to show a job's progress. A library call stays quiet in a pipe.


REDRAW_S = 0.2
BAR_CHARS = 20

Show = Callable[[JobProgress], None]


@contextmanager
def progress_display(is_wanted: bool | None) -> Iterator[Show]:
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    if not (is_notebook or sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield lambda progress: None
        return
    with _rewritten_line() if is_notebook else _terminal_display() as show:
        # Unasked, a job that is over at once shows nothing: a loop may run hundreds.
        due_s = time.monotonic() + (0 if is_wanted else REDRAW_S)

        def show_if_due(progress: JobProgress) -> None:
            nonlocal due_s
            if (now_s := time.monotonic()) >= due_s:
                due_s = now_s + REDRAW_S
                show(progress)

        yield show_if_due


@contextmanager
def _terminal_display() -> Iterator[Show]:
    with ProgressDisplay() as display:
        yield display.progressed


@contextmanager
def _rewritten_line() -> Iterator[Show]:
    """Every notebook honours a carriage return, where rich's bars would need widgets."""
    width = 0

    def show(progress: JobProgress) -> None:
        nonlocal width
        line = f"map {_bar(progress.map_fraction)}"
        line += f"  reduce {_bar(progress.reduce_fraction)}" if progress.reducers else ""
        line += f" (waiting for {progress.waiting_for})" if progress.waiting_for else ""
        width = max(width, len(line))
        print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


def _bar(fraction: float) -> str:
    return f"{'█' * round(fraction * BAR_CHARS):░<{BAR_CHARS}} {fraction:4.0%}"


OpenPart = Callable[[], BinaryIO]


@dataclass(frozen=True)
class RunOptions:
    reducers: int = 1
    progress: bool | None = None
    settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.reducers, int) and self.reducers >= 1):
            raise BadRequest(f"reducers must be a whole number from 1, not {self.reducers!r}")


class Output(NamedTuple):
    parts: list[OpenPart]
    counters: Counters


def run_to_result(given: JobInput, functions: Functions, options: RunOptions) -> Result:
    with run_job(given, functions, options) as output:
        parts = map(_frames, output.parts)
        is_hashed = functions.reducer and not functions.partition
        frames = heapq.merge(*parts, key=by_key) if is_hashed else chain.from_iterable(parts)
        cluster = given.dfs if given.is_on_cluster else None
        return Result((pair for _, pair in frames), cluster, output.counters)


@contextmanager
def run_job(
    given: JobInput, functions: Functions, options: RunOptions, dfs_folder: str | None = None
) -> Iterator[Output]:
    """A job on the cluster may be given a folder to publish. Other output lasts for the block."""
    settings = {current_name(name): str(value) for name, value in options.settings.items()}
    note_idle_settings(settings)
    step = step_from(settings, options.reducers if functions.reducer else 0, given.maps)
    program = TableProgram(functions, given.feed, (step,), (settings,))
    run = partial(_on_cluster, folder=dfs_folder) if given.is_on_cluster else _inline
    with (
        scratch_folder() as scratch,
        progress_display(options.progress) as show,
        run(program, given, scratch, show) as output,
    ):
        if SURVEYS_ASKED in output.counters.get(counters.GROUP, {}):
            raise NeedsSurvey
        yield output


@contextmanager
def _inline(program: TableProgram, given: JobInput, scratch: Path, show: Show) -> Iterator[Output]:
    folder = scratch / "output"
    (counted,) = run_inline(program, given.files, given.open, folder, show=show)
    parts = [cast(OpenPart, partial(part.open, "rb")) for part in sorted(folder.glob("part-*"))]
    yield Output(parts, counted)


@contextmanager
def _on_cluster(
    program: TableProgram, given: JobInput, scratch: Path, show: Show, folder: str | None
) -> Iterator[Output]:
    with own_modules_by_value():
        (scratch / PICKLE_FILE).write_bytes(pickled((program.functions, program.feed)))
    program.side_files = {PICKLE_FILE: scratch / PICKLE_FILE}
    fs = given.dfs.fs
    with ClusterJob(fs, program, folder, is_draft=True) as job:
        job.submit(given.inputs)
        for file, _ in given.files:  # It fails unless what was just staged is what was planned for.
            given.open(file).close()
        report = job.wait(show)
        job.raise_unless_succeeded(report)
        paths = [
            entry.path for entry in fs.scandir(job.output_folder) if entry.name != SUCCESS_FILE
        ]
        parts = [cast(OpenPart, partial(fs.open, path, "rb")) for path in paths]
        yield Output(parts, report.step_counters[0])


def _frames(open_part: OpenPart) -> Iterator[Record]:
    with open_part() as part:
        yield from read_frames(part)
