"""What every model shares: the clock, the network, the machines and the record."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING

from dfslab.sim.world.disk import Disk
from dfslab.sim.world.network import Network
from dfslab.sim.world.timeline import Timeline
from dfslab.sim.world.trace import Trace
from dfswire.cluster.settings import Settings
from dfswire.topology import Peer

if TYPE_CHECKING:
    from dfslab.sim.hosts.chunkserver import Chunkserver


@dataclass(eq=False)
class Machine:
    """What outlasts a chunkserver's process."""

    peer: Peer
    """As it introduces itself."""
    rack: str
    """Where it really stands."""
    disk: Disk
    boots: int = 0
    server: "Chunkserver | None" = None
    may_seem_dead_until_s: float = 0

    @property
    def name(self) -> str:
        return self.peer.name


@dataclass
class Site:
    settings: Settings
    timeline: Timeline
    network: Network
    trace: Trace
    machines: dict[str, Machine]
    random_for: Callable[[str], Random]
    """A stream for each purpose, so that a change of policy leaves the workload as it was."""
    chancy_jobs: set[str] = field(default_factory=set)
    """Those whose mappers use chance, and give other output each time."""

    def server_at(self, node: str, seen_from: str) -> "Chunkserver | None":
        return self.machines[node].server if self.network.connects(seen_from, node) else None
