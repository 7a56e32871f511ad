"""The seams that `FAULTY_SEAMS` names: a clock, a network and a disk that obey the switchboard."""

import time

from chunkserver.storage.disk import Disk
from dfslab.faults.disk import FaultyDisk, Platter
from dfslab.faults.network import FaultyNetwork
from dfslab.faults.state import Switchboard
from dfslab.local.seams import Seams
from dfswire.clock import Clock
from dfswire.cluster.home import CHUNKSERVER, ClusterHome, kind_of


def faulty_seams(home: ClusterHome, daemon: str) -> Seams:
    switchboard, disk = Switchboard(home.folder), Disk()
    if kind_of(daemon) == CHUNKSERVER:
        disk = FaultyDisk(switchboard, daemon, Platter(home.folder_of(daemon)))
    return Seams(StoppableClock(switchboard), FaultyNetwork(switchboard), disk)


class StoppableClock(Clock):
    """A clock that can be stopped, so that no lease or heartbeat runs out while a class thinks.

    Dates go on. Only durations stand still, and the daemon goes on answering.
    """

    def __init__(self, switchboard: Switchboard) -> None:
        self._switchboard = switchboard

    def monotonic_s(self) -> float:
        stoppage = self._switchboard.read().stoppage
        return (stoppage.since_s or time.monotonic()) - stoppage.earlier_s
