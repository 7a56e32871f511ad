"""What a running task knows about itself, and what stands between it and the user's code.

A `TaskAttempt` keeps the counters, the progress and the record being worked on. Its `TaskStdout`
catches what user code prints, and its `ForkFence` stops a process that user code forks.
"""

import io
import mmap
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass
from operator import length_hint
from tempfile import TemporaryFile
from types import FrameType
from typing import IO, Any, BinaryIO, TypeVar, cast

from dfswire.errors import JobError
from dfswire.messages.tasks import Counters, InputFormat, RecordPlace, Step, Task
from mrclient.engine import counters
from mrclient.engine.input.lines import LineBlock, excerpt
from mrclient.engine.shuffle.records import Batch

MEMORY_BYTES = 100 << 20
"""The most that the shuffle holds in memory. A mapper's gathered pairs may hold as much again."""
INLINE_JOB = "inline"
"""The id of any job whose tasks run on the submitter's machine."""
REPORT_INTERVAL_S = 0.1
MAX_CALLS_BETWEEN_REPORTS = 256

Item = TypeVar("Item")
LinesOrKeys = LineBlock | list[bytes]
"""What a failure can be blamed on: lines of input, or encoded keys."""

_current: ContextVar["ForkFence | None"] = ContextVar("fence", default=None)

_DEBUGGER_MODULES = ("pdb", "cmd")


@dataclass(frozen=True)
class _Cursor:
    """A place among some lines or keys, worked out from how far their iterator has got."""

    source: LinesOrKeys
    length: int
    unread: Iterator[object]

    @property
    def index(self) -> int:
        """Of the item last handed out."""
        return max(self.length - length_hint(self.unread) - 1, 0)


class TaskAttempt:
    """One run of a task, as the process that runs it sees it."""

    def __init__(
        self,
        task: Task,
        report: Callable[[float, Counters], None],
        memory_bytes: int,
        step: Step | None = None,
    ) -> None:
        self.task = task
        self.is_helper = step is not None and step.is_helper
        self.keeps_pairs_apart = self.is_helper
        """Whether each pair must be a record of its own, because they are sampled or watched."""
        self.input_format = step.input_format if step else InputFormat()
        self.memory_bytes = memory_bytes
        self.counters: Counters = {}
        self.fraction_done = 0.0
        self.working_on: _Cursor | None = None
        """The input line or the encoded key to blame, should something raise now."""
        self.first_given: str | None = None
        """Set if any line or key from this one up to `working_on` may be to blame."""
        self.may_rerun_commands = False
        """Whether a command that has failed may be run again, side effects and all, to find out
        which line it fails on."""
        self.on_job_instance: Callable[[object], None] = lambda job: None
        """Told of each instance of the user's job class that is made for the task."""
        self.stdout = TaskStdout(log_is_terminal=task.job == INLINE_JOB)
        self.fence = ForkFence()
        self.check_room: Callable[[int], None] = lambda size: None
        """Called before the shuffle writes so many bytes. It raises if the disk is too full."""
        self._report = report
        self._counter_count = 0
        self._calls_between_reports = 1
        self._paced_at_s = time.monotonic()

    def count(self, name: str, amount: int = 1, group: str = counters.GROUP) -> None:
        """Add to a counter. Since that shows the task to be alive, it also reports."""
        amounts = self.counters.setdefault(group, {})
        if name not in amounts:
            self._counter_count += 1
            counters.check_new(group, name, self._counter_count)
        total = amounts.get(name, 0) + amount
        counters.check_amount(name, total)
        amounts[name] = total
        self.report()

    def counting(self, batches: Iterable[Batch], name: str) -> Iterator[Batch]:
        """Pass batches on, and add their records to a counter."""
        for batch in batches:
            self.count(name, len(batch))
            yield batch

    def report(self) -> None:
        self.fence.check()
        self._report(min(self.fraction_done, 1.0), self.counters)

    def pace(self) -> int:
        """Report, and say how many calls of user code to make before pacing again.

        A report for each call would slow a quick mapper down, and a report for each block would
        make a slow one look hung.
        """
        self.report()
        now_s = time.monotonic()
        was_quick = now_s - self._paced_at_s < REPORT_INTERVAL_S
        calls = self._calls_between_reports * 2 if was_quick else 1
        self._calls_between_reports = min(calls, MAX_CALLS_BETWEEN_REPORTS)
        self._paced_at_s = now_s
        return self._calls_between_reports

    def follow(self, source: LinesOrKeys, items: list[Item]) -> Iterator[Item]:
        """Iterate over one item for each line or key, blaming the one last handed out.

        This costs nothing per item: after a failure, the iterator itself says how far it got.
        """
        unread = iter(items)
        self.working_on = _Cursor(source, len(items), unread)
        return unread

    def blame(self, source: LinesOrKeys, index: int) -> None:
        self.working_on = _Cursor(source, index + 1, iter(()))

    def blame_range(self, first: LinesOrKeys, last: LinesOrKeys) -> None:
        """Blame all the lines or keys from the start of `first` to the end of `last`."""
        self.blame(last, (last.line_count if isinstance(last, LineBlock) else len(last)) - 1)
        self.first_given = (
            first.place(0).text if isinstance(first, LineBlock) else excerpt(first[0])
        )

    def current_record(self) -> RecordPlace | None:
        at = self.working_on
        return at.source.place(at.index) if at and isinstance(at.source, LineBlock) else None

    def current_key(self) -> str | None:
        at = self.working_on
        return excerpt(at.source[at.index]) if at and isinstance(at.source, list) else None


class TaskStdout(io.BufferedIOBase):
    """A task's standard output, which goes to the task's log or becomes the task's output.

    It notes whether any went to the log, since someone who looks for it in the output should be
    told where it is.
    """

    def __init__(self, log_is_terminal: bool) -> None:
        self.has_logged = False
        self._log = sys.stderr
        self._log_is_terminal = log_is_terminal
        self._held: IO[bytes] | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        text = io.TextIOWrapper(
            cast(BinaryIO, self), "utf-8", "surrogateescape", "\n", write_through=True
        )
        with redirect_stdout(text):
            yield

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return (self._held or self._log).fileno()

    def close(self) -> None:
        """A script may wrap this anew, and drop a wrapper, which closes what it wraps."""

    def write(self, data: Any) -> int:
        is_debugger = sys._getframe(1).f_globals.get("__name__") in _DEBUGGER_MODULES
        held = None if is_debugger else self._held
        if held:
            held.write(data)
            held.flush()  # Children write to the same file.
        # A task that is killed has no later chance to log. But a terminal would show output twice.
        if not (held and self._log_is_terminal):
            self._log.write(bytes(data).decode(errors="replace"))
            self._log.flush()
        self.has_logged |= not (held or is_debugger)
        return len(data)

    def with_printed(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The lines, and then those that the task or its children printed meanwhile."""
        with TemporaryFile(dir=".") as held:
            usual_stdout = os.dup(1)
            os.dup2(held.fileno(), 1)
            self._held = held
            try:
                yield from lines
                sys.stdout.flush()
            except Exception:
                if self._log_is_terminal:
                    held.seek(0)
                    self._log.writelines(line.decode(errors="replace") for line in held)
                raise
            finally:
                self._held = None
                os.dup2(usual_stdout, 1)
                os.close(usual_stdout)
            held.seek(0)
            yield from (line.removesuffix(b"\n") for line in held)


class ForkFence:
    """A check that keeps a child that user code forks out of its parent's task.

    The child has copies of the task's files and sockets. If it came back into the engine, it could
    take input from under its parent, or publish its own half of the output as the whole. So it is
    stopped, and since whatever it brought is lost, the task fails.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._was_crossed = mmap.mmap(-1, 1)  # One byte that children share with their parent.

    @property
    def is_in_child(self) -> bool:
        return os.getpid() != self._pid

    def check(self) -> None:
        """Raise in a child and, from then on, in the parent too."""
        if self.is_in_child:
            self._was_crossed[0] = 1
        if self._was_crossed[0]:
            raise JobError(
                "a process that the job forked went on with the task's own work, which would be "
                "lost. A child cannot yield, count or return: have it send its results to its "
                "parent, and then exit."
            )

    def passing(self, results: Iterable[Item]) -> Iterator[Item]:
        """What user code gives, on its way to being written."""
        with self.ending_children():
            for result in results:
                self.check()
                yield result

    @contextmanager
    def ending_children(self) -> Iterator[None]:
        """A child ends here, as a program would, before it can clean up after the task."""
        _current.set(self)
        try:
            yield
            self.check()
        except BaseException as error:
            if not self.is_in_child:
                raise
            status = 1
            try:
                if isinstance(error, SystemExit) and isinstance(error.code, int | None):
                    status = error.code or 0
                else:
                    traceback.print_exception(error, limit=-1)
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(status)


def _watch_for_yields() -> None:
    """Pairs are checked a batch at a time, so a child could yield a few and exit unseen."""
    if (fence := _current.get()) is None:
        return
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    if packages[1] in sys.stdlib_module_names or "mrclient" not in packages[1:]:
        return  # A child of `multiprocessing` never comes back, and this one may be in no task.
    called_by_engine = frames[packages.index("mrclient", 1) - 1]

    def on_event(frame: FrameType, event: str, value: object) -> None:
        if frame is called_by_engine and event == "return" and value is not None:
            fence.check()

    sys.setprofile(on_event)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watch_for_yields)
