"""The three places where a daemon meets the world, and so where faults can be put in."""

from typing import NamedTuple

from chunkserver.storage.disk import Disk
from dfswire.clock import Clock
from dfswire.cluster.home import ClusterHome
from dfswire.rpc.network import Network
from scheduler.policy import TaskPolicy


class Seams(NamedTuple):
    """What one daemon is handed for its clock, its network and its disk."""

    clock: Clock
    network: Network
    disk: Disk
    task_policy: TaskPolicy | None = None
    """For an experiment that replaces the scheduler's own."""


def real_seams(home: ClusterHome, daemon: str) -> Seams:
    return Seams(Clock(), Network(), Disk())
