"""The clock seam. Cores read time only through a `Clock`, so tests can run them in virtual time."""

import time
from typing import NamedTuple

FIRST_PAUSE_S = 0.005
LONGEST_PAUSE_S = 0.25


class Clock:
    """The machine's real clocks. A test or the simulator passes a subclass in its place."""

    def wall_s(self) -> float:
        """Seconds since 1970, for dates that people read. It can leap, so it times nothing."""
        return time.time()

    def monotonic_s(self) -> float:
        """Seconds since some fixed moment, for durations."""
        return time.monotonic()


class Pause(NamedTuple):
    """Instruction: wait. A core never sleeps, so it asks its shell to."""

    seconds: float


class Backoff:
    """The ever longer pauses between tries at something, until `patience_s` have gone by."""

    def __init__(self, clock: Clock, patience_s: float) -> None:
        self._clock = clock
        self._give_up_at_s = clock.monotonic_s() + patience_s
        self._pause_s = FIRST_PAUSE_S

    @property
    def is_over(self) -> bool:
        return self._clock.monotonic_s() >= self._give_up_at_s

    def next_pause(self) -> Pause:
        pause = Pause(self._pause_s)
        self._pause_s = min(self._pause_s * 1.5, LONGEST_PAUSE_S)
        return pause


class AwakeTimer:
    """A clock that counts only the seconds during which its owner was able to listen.

    A daemon that was paused, say in a closed laptop, heard no heartbeats through no fault of the
    senders. Its owner reads this timer at least once a tick, so a longer gap was a pause, and only
    `longest_gap_s` of it counts.
    """

    def __init__(self, clock: Clock, longest_gap_s: float) -> None:
        self._clock = clock
        self._longest_gap_s = longest_gap_s
        self._last_reading_s = clock.monotonic_s()
        self._awake_s = 0.0

    def now_s(self) -> float:
        reading_s = self._clock.monotonic_s()
        self._awake_s += min(reading_s - self._last_reading_s, self._longest_gap_s)
        self._last_reading_s = reading_s
        return self._awake_s
