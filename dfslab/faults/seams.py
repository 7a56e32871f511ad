"""What `FAULTY_SEAMS` names."""

from chunkserver.storage.disk import Disk
from dfslab.faults.clock import StoppableClock
from dfslab.faults.disk import FaultyDisk
from dfslab.faults.network import FaultyNetwork
from dfslab.faults.platter import Platter
from dfslab.faults.switchboard import Switchboard
from dfslab.local.seams import Seams
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome


def faulty_seams(home: ClusterHome, daemon: str) -> Seams:
    switchboard, disk = Switchboard(home.folder), Disk()
    if daemon not in (NAMENODE, SCHEDULER):
        disk = FaultyDisk(switchboard, daemon, Platter(home.folder_of(daemon)))
    return Seams(StoppableClock(switchboard), FaultyNetwork(switchboard), disk)
