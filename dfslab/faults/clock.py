"""A clock that can be stopped, so that no lease or heartbeat runs out while a class thinks."""

import time

from dfslab.faults.switchboard import Switchboard
from dfswire.clock import Clock


class StoppableClock(Clock):
    """Dates go on. Only durations stand still, and the daemon goes on answering."""

    def __init__(self, switchboard: Switchboard) -> None:
        self._switchboard = switchboard

    def monotonic_s(self) -> float:
        stoppage = self._switchboard.read().stoppage
        return (stoppage.since_s or time.monotonic()) - stoppage.earlier_s
