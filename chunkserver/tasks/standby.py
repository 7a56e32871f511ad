"""Workers that wait for another task of their step, as Hadoop's reused JVMs do.

A fresh process pays for every page that it touches, and polars touches thousands.
"""

import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

from dfswire.messages.tasks import TaskLimits
from dfswire.messages.workers import StepId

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
