"""The three places where a daemon meets the world, and so where faults can be put in."""

from typing import NamedTuple

from chunkserver.storage.disk import Disk
from dfswire.clock import Clock
from dfswire.cluster.home import ClusterHome
from dfswire.rpc.network import Network


class Seams(NamedTuple):
    clock: Clock
    network: Network
    disk: Disk


def real_seams(home: ClusterHome, daemon: str) -> Seams:
    return Seams(Clock(), Network(), Disk())
