"""Virtual time, and processes that live in it.

Models are coroutines, so they read like the blocking code that they stand for. Only one runs at a
time, and the order depends on nothing but what was scheduled, and when.
"""

import heapq
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from itertools import count
from math import ceil
from typing import Any, Generic, TypeVar, cast

from dfswire.clock import Clock

T = TypeVar("T")
Activity = Coroutine[Any, Any, object]

START_WALL_S = 1_700_000_000
INSTANTS_PER_S = 2**20
"""Sums of such times are exact, so reading a core's timer more often changes no result."""


class Promise(Generic[T]):
    """A value that one coroutine waits for. Only the first `settle` counts."""

    __slots__ = ("is_settled", "value", "wake")

    def __init__(self) -> None:
        self.is_settled = False
        self.wake: Callable[[], None] | None = None

    def settle(self, value: T) -> None:
        if not self.is_settled:
            self.is_settled, self.value = True, value
            if wake := self.wake:
                self.wake = None
                wake()

    def __await__(self) -> Generator["Promise[T]", None, T]:
        if not self.is_settled:
            yield self
        return self.value


class Timeline(Clock):
    """The one clock of a run, and the queue of all that is due."""

    def __init__(self) -> None:
        self.now_s = 0.0
        self.steps = 0
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._arrivals = count()

    def wall_s(self) -> float:
        return START_WALL_S + self.now_s

    def monotonic_s(self) -> float:
        return self.now_s

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        due_s = self.now_s + ceil(delay_s * INSTANTS_PER_S) / INSTANTS_PER_S
        heapq.heappush(self._due, (due_s, next(self._arrivals), action))

    def sleep(self, seconds: float) -> Promise[None]:
        alarm: Promise[None] = Promise()
        self.after(seconds, partial(alarm.settle, None))
        return alarm

    def step(self) -> None:
        self.now_s, _, action = heapq.heappop(self._due)
        self.steps += 1
        action()


class MachineClock(Clock):
    """One machine's view of the timeline. Its date can be wrong."""

    def __init__(self, timeline: Timeline) -> None:
        self.error_s = 0.0
        self._timeline = timeline

    def wall_s(self) -> float:
        return self._timeline.wall_s() + self.error_s

    def monotonic_s(self) -> float:
        return self._timeline.monotonic_s()


class Process:
    """Coroutines that are paused together and die together, wherever each has got to."""

    def __init__(self, timeline: Timeline) -> None:
        self.alive = True
        self.is_paused = False
        self._held_up: list[Callable[[], object]] = []
        self._timeline = timeline
        self._activities: dict[Activity, None] = {}

    @property
    def is_idle(self) -> bool:
        return not self._activities

    def spawn(self, activity: Activity) -> None:
        self._activities[activity] = None
        self._timeline.after(0, partial(self._resume, activity))

    def cancel(self, activity: Activity) -> None:
        self._activities.pop(activity, None)
        activity.close()

    def kill(self) -> None:
        self.alive = False
        for activity in list(self._activities):
            self.cancel(activity)
        self.go_on()

    def hold_up(self, action: Callable[[], object]) -> None:
        """Keep an action until the pause ends."""
        self._held_up.append(action)

    def go_on(self) -> None:
        """End a pause. All that fell due during it happens at once, in order."""
        self.is_paused = False
        for action in self._held_up:
            self._timeline.after(0, action)
        self._held_up.clear()

    def _resume(self, activity: Activity) -> None:
        if self.is_paused:
            self.hold_up(partial(self._resume, activity))
        elif activity in self._activities:
            try:
                activity.send(None).wake = partial(self._resume, activity)
            except StopIteration:
                del self._activities[activity]


async def run_steps(
    steps: Generator[Any, Any, T], carry_out: Callable[[Any], Awaitable[object]]
) -> T:
    """`dfswire.rpc.client.run_steps`, where carrying an instruction out takes virtual time."""
    try:
        instruction = next(steps)
        while True:
            try:
                answer = await carry_out(instruction)
            except OSError as error:
                instruction = steps.throw(error)
            else:
                instruction = steps.send(answer)
    except StopIteration as end:
        return cast(T, end.value)


class Doorbell:
    """Cuts one coroutine's sleep short. A ring that no one is waiting for is lost."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._sleeper: Promise[None] | None = None

    def wait(self, at_most_s: float) -> Promise[None]:
        self._sleeper = self._timeline.sleep(at_most_s)
        return self._sleeper

    def ring(self) -> None:
        if self._sleeper:
            self._timeline.after(0, partial(self._sleeper.settle, None))
            self._sleeper = None


class Flag:
    """Like `threading.Event`, for one coroutine: it stays set until it is cleared."""

    def __init__(self, timeline: Timeline) -> None:
        self._is_set = False
        self._bell = Doorbell(timeline)

    def set(self) -> None:
        self._is_set = True
        self._bell.ring()

    def clear(self) -> None:
        self._is_set = False

    async def wait(self, at_most_s: float) -> bool:
        if not self._is_set:
            await self._bell.wait(at_most_s)
        return self._is_set
