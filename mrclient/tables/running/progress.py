"""Choosing how to show a job's progress. A library call stays quiet in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dfswire.messages.jobs import JobProgress
from mrclient.launch.terminal.display import ProgressDisplay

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
