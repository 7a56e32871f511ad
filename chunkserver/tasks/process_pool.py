"""The chunkserver's fork servers, one for each Python that jobs have asked for."""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import NamedTuple

from chunkserver.tasks.channel import FORK_REQUEST_BYTES
from dfswire.messages.tasks import PYTHON_VARIABLES, TaskLimits
from dfswire.messages.workers import StepId

IDLE_S = 600
"""A fork server that has been idle for this long gives its memory back."""

TASK_ENVIRONMENT = {
    **PYTHON_VARIABLES,
    # glibc would hand each large buffer back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    # So would the jemalloc inside polars, after half a second.
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:5000",
    # A task has one slot, and so one core.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}


@dataclass
class _ForkServer:
    process: subprocess.Popen[bytes]
    socket: socket.socket
    used_s: float = 0

    def stop(self) -> None:
        self.socket.close()
        self.process.kill()
        self.process.wait()


class Spawner:
    def __init__(self) -> None:
        self._servers: dict[str, _ForkServer] = {}
        self._lock = threading.Lock()

    def spawn_guard(self, interpreter: str, preload: str) -> Connection:
        """The connection to a new guard process. Closing it kills the guard and all below it."""
        ours, theirs = Pipe()
        # macOS may discard a socket that its sender closes while it is on its way. So it stays
        # open until the server has it, as in `multiprocessing.reduction.sendfds`, or has died.
        with theirs:
            server = self._request_fork(interpreter, preload, theirs)
            wait([ours, server.socket])
        ours.recv_bytes()
        return ours

    def _request_fork(self, interpreter: str, preload: str, end: Connection) -> _ForkServer:
        with self._lock:
            server = self._servers.get(interpreter)
            if server is None or server.process.poll() is not None:
                server = self._servers[interpreter] = _start(interpreter)
            server.used_s = time.monotonic()
            request = preload.encode().ljust(FORK_REQUEST_BYTES)
            socket.send_fds(server.socket, [request], [end.fileno()])
        return server

    def stop_idle_servers(self) -> None:
        with self._lock:
            for interpreter, server in list(self._servers.items()):
                if time.monotonic() - server.used_s > IDLE_S:
                    self._servers.pop(interpreter).stop()


def _start(interpreter: str) -> _ForkServer:
    ours, theirs = socket.socketpair()
    with theirs:
        # -P keeps the current folder off the import path, where a user's file could shadow ours.
        process = subprocess.Popen(
            [interpreter, "-P", "-m", "chunkserver.tasks.forked.forkserver"],
            stdin=theirs.fileno(),
            env=os.environ | TASK_ENVIRONMENT,
            start_new_session=True,  # Ctrl-C is for the chunkserver. This ends when that does.
        )
    return _ForkServer(process, ours)


# Workers that wait for another task of their step, as Hadoop's reused JVMs do.
#
# A fresh process pays for every page that it touches, and polars touches thousands.


WAIT_S = 2
"""The next task comes within milliseconds, unless the step has none left for this node."""


class _Waiting(NamedTuple):
    guard: Connection
    step: StepId
    limits: TaskLimits
    since_s: float


class Standby:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()

    def keep(self, guard: Connection, step: StepId, limits: TaskLimits) -> None:
        with self._lock:
            self._waiting.append(_Waiting(guard, step, limits, time.monotonic()))

    def take(self, step: StepId, limits: TaskLimits) -> Connection | None:
        """If none suits, the oldest makes room, so a node has no more workers than slots."""
        self._dismiss(lambda each: each.guard.poll())  # Only a guard's death makes it readable.
        with self._lock:
            for each in self._waiting:
                if (each.step, each.limits) == (step, limits):
                    self._waiting.remove(each)
                    return each.guard
            if self._waiting:
                self._waiting.pop(0).guard.close()
        return None

    def dismiss_step(self, step: StepId) -> None:
        self._dismiss(lambda each: each.step == step)

    def dismiss_idle(self) -> None:
        self._dismiss(lambda each: time.monotonic() - each.since_s > WAIT_S)

    def _dismiss(self, is_unwanted: Callable[[_Waiting], bool]) -> None:
        with self._lock:
            for each in list(filter(is_unwanted, self._waiting)):
                self._waiting.remove(each)
                each.guard.close()
