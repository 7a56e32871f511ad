"""The guard: a small process that forks a worker, watches it, and cleans up after it.

User code can hang, hold the interpreter lock, eat all memory or fill the disk, so the watching
cannot be left to a thread in the worker. Guard and worker share a process group, which the guard
kills when the worker's last attempt ends or the chunkserver hangs up. The kernel hangs up for a
chunkserver that has died.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

import msgspec
import psutil

from chunkserver.tasks import channel
from chunkserver.tasks.disk_space import DiskSpace, holds_more
from chunkserver.tasks.forked.worker import work
from chunkserver.tasks.logs import TaskLog
from dfswire.clock import AwakeTimer, Clock
from dfswire.messages.tasks import TaskFailure, TaskLimits, TaskResult
from dfswire.text import GIB, KIB, format_size

CHECK_EVERY_S = 0.1
LIST_PROCESSES_EVERY_S = 1.0
"""Finding a task's children, and the pages that they share, is slow, so it is done less often."""
FASTEST_WRITE_BYTES_PER_S = 8 * GIB
"""The guard looks at the disk again before tasks could have filled it at this rate."""
HARMLESS_SCRATCH_BYTES = 256 * KIB
_PR_SET_CHILD_SUBREAPER = 36
_ORPHANS_COME_TO_US = sys.platform == "linux"


def guard_worker(chunkserver: Connection) -> None:
    os.setsid()
    if _ORPHANS_COME_TO_US:
        # Orphans become our children, so one that left the process group is still found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        briefing = channel.receive_briefing(chunkserver)
        channel.send(chunkserver, channel.Started(os.getpid()))
        worker = _Worker(chunkserver)
        channel.send(chunkserver, worker.run(briefing))
        while worker.is_wanted_again():
            briefing = channel.receive_briefing(chunkserver)
            channel.send(chunkserver, channel.Started(os.getpid()))
            channel.send(chunkserver, worker.run(briefing))
    except EOFError:
        pass  # The chunkserver has no more work for it.
    except OSError as error:
        with suppress(OSError):
            channel.send(chunkserver, TaskFailure(f"the node cannot run the task: {error}"))
    finally:
        _kill_descendants()
        os.killpg(0, signal.SIGKILL)


class _Worker:
    """A worker process as its guard sees it: forked here, and watched through each attempt."""

    def __init__(self, chunkserver: Connection) -> None:
        self._chunkserver = chunkserver
        self._updates, to_guard = Pipe()
        self._printed, printing = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            chunkserver.close()
            self._updates.close()
            os.dup2(printing, 1)
            os.dup2(printing, 2)
            work(to_guard)
        to_guard.close()
        os.close(printing)
        os.set_blocking(self._printed, False)
        self._processes = [psutil.Process(self._pid)]
        self._timer = AwakeTimer(Clock(), longest_gap_s=1)
        self._checked_s = self._listed_s = self._heard_s = 0.0
        self._disk_check_due_s = 0.0
        self._proportional_bytes: int | None = None
        self._is_staying = False

    def run(self, briefing: channel.Briefing) -> channel.Outcome:
        log = TaskLog(Path(briefing.log_file), Path(briefing.node_folder))
        self._heard_s, self._is_staying = self._timer.now_s(), False
        channel.send(self._updates, briefing)
        outcome = self._watch(briefing, log)
        self._is_staying &= isinstance(outcome, TaskResult)
        if self._is_staying:
            channel.send(self._chunkserver, channel.Staying())
        else:
            self._kill()
            _kill_descendants()
        with suppress(BlockingIOError):
            while log.take_from(self._printed):
                pass
        log_tail = log.close()
        if isinstance(outcome, TaskFailure):
            return msgspec.structs.replace(outcome, log_tail=log_tail)
        return outcome

    def is_wanted_again(self) -> bool:
        """Waits until the chunkserver speaks or hangs up. A worker that stirs first has died."""
        return self._is_staying and self._updates not in wait([self._chunkserver, self._updates])

    def _watch(self, briefing: channel.Briefing, log: TaskLog) -> channel.Outcome:
        sources: list[Connection | int] = [self._chunkserver, self._updates, self._printed]
        while True:
            if trouble := self._disk_trouble(briefing):
                return trouble
            ready = wait(sources, self._disk_check_due_s - self._timer.now_s())
            if self._chunkserver in ready:
                return TaskFailure("it was told to stop")
            if self._printed in ready and not log.take_from(self._printed):
                sources.remove(self._printed)
            if self._updates in ready:
                try:
                    update = channel.receive_update(self._updates)
                except (EOFError, OSError):
                    sources.remove(self._updates)
                    continue
                if isinstance(update, channel.Outcome):
                    return update
                if isinstance(update, channel.Staying):
                    self._is_staying = True
                if isinstance(update, channel.Progress):
                    self._heard_s = self._timer.now_s()
                    channel.send(self._chunkserver, update)
            elif trouble := self._trouble(briefing.launch.limits):
                return trouble

    def _kill(self) -> None:
        with suppress(ChildProcessError):  # It has died, and been reaped, already.
            if _ORPHANS_COME_TO_US and os.waitpid(self._pid, os.WNOHANG)[0] == 0:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)

    def _disk_trouble(self, briefing: channel.Briefing) -> TaskFailure | None:
        """The shuffle asks before it writes, but what user code writes can only be watched.

        A task with next to nothing in its folder is left alone, until half of the reserve is gone:
        then it may be writing elsewhere.
        """
        if self._timer.now_s() < self._disk_check_due_s:
            return None
        space, scratch = DiskSpace.at(Path(briefing.node_folder)), briefing.scratch
        is_to_blame = not space.has_room(0, scratch) and holds_more(scratch, HARMLESS_SCRATCH_BYTES)
        if is_to_blame or space.free_bytes < space.reserve_bytes / 2:
            return TaskFailure(str(space.full_error(briefing.node)))
        pause_s = min(space.free_bytes / FASTEST_WRITE_BYTES_PER_S, CHECK_EVERY_S)
        self._disk_check_due_s = self._timer.now_s() + pause_s
        return None

    def _trouble(self, limits: TaskLimits) -> TaskFailure | None:
        now_s = self._timer.now_s()
        if now_s - self._checked_s < CHECK_EVERY_S:
            return None
        self._checked_s = now_s
        if limits.timeout_s and now_s - self._heard_s > limits.timeout_s:
            return TaskFailure(
                f"the task timed out: it showed no progress for {limits.timeout_s:g} s",
                hint="If it is only slow, raise mapreduce.task.timeout (in milliseconds), or have "
                "it set a status or count something now and then.",
            )
        if (used := self._memory_bytes(now_s, limits.memory_bytes)) > limits.memory_bytes:
            return TaskFailure(
                f"the task was killed for using {format_size(used)} of memory, past its memory "
                f"limit of {format_size(limits.memory_bytes)}",
                hint="Go through the values one by one instead of keeping them, or raise "
                "mapreduce.map.memory.mb or mapreduce.reduce.memory.mb.",
            )
        return self._death()

    def _memory_bytes(self, now_s: float, limit_bytes: int) -> int:
        """What the task's processes hold together. It is exact only near the limit.

        A forked child shares its parent's pages, so the sum of resident sizes is only an upper
        bound. It is quick to find, and settles most cases.
        """
        if now_s - self._listed_s >= LIST_PROCESSES_EVERY_S:
            self._listed_s, self._processes = now_s, psutil.Process().children(recursive=True)
            self._proportional_bytes = None
        resident = _sizes(self._processes, lambda process: process.memory_info().rss)
        if sum(resident) <= limit_bytes:
            return sum(resident)
        if self._proportional_bytes is None:
            self._proportional_bytes = _proportional_bytes(self._processes)
            if self._proportional_bytes > limit_bytes:  # Shares shift when a child ends meanwhile.
                self._proportional_bytes = _proportional_bytes(self._processes)
        return max(*resident, self._proportional_bytes)

    def _death(self) -> TaskFailure | None:
        # A worker that has sent its outcome waits for more, so any other end is a failure.
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if not pid:
            return None
        code = os.waitstatus_to_exitcode(status)
        how = f"exited with status {code}" if code >= 0 else f"died of {signal.Signals(-code).name}"
        return TaskFailure(f"the task's process {how}")


def _proportional_bytes(processes: list[psutil.Process]) -> int:
    """Each page is divided among those that share it. Only Linux can tell; elsewhere this is 0."""
    return sum(_sizes(processes, lambda process: getattr(process.memory_full_info(), "pss", 0)))


def _sizes(processes: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> list[int]:
    sizes = []
    for process in processes:
        with suppress(psutil.Error):  # It has ended.
            sizes.append(measure(process))
    return sizes


def _kill_descendants() -> None:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return  # There are none, which spares most tasks the reading of /proc.
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
