"""What an operator asks the NameNode."""

from typing import Annotated, Literal

from msgspec import Meta

from dfswire.events import LoggedEvent
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Count, Message, Mutation, Name, Request
from dfswire.messages.nodes import DiskState
from dfswire.topology import RACK_PATTERN

Liveness = Literal["live", "stale", "dead"]
Service = Literal["active", "retiring", "retired"]
SafeModeKind = Literal["starting", "manual", "unknown-chunks", "disk-full"]


class NodeReport(Message, frozen=True):
    """What the NameNode knows of one chunkserver."""

    name: Name
    rack: str
    url: str
    folder: str
    boot: Count
    liveness: Liveness
    service: Service
    reported: bool
    """Whether its chunk report is complete."""
    silent_s: float
    disk: DiskState
    """As of its last heartbeat, with the replicas that it has since given receipts for."""
    is_disk_known: bool = True
    """If not, `disk` says nothing: there has been no heartbeat since it or the NameNode started."""


class SafeMode(Message, frozen=True):
    """Why the cluster is in safe mode."""

    kind: SafeModeKind
    explanation: str


class Space(Message, frozen=True):
    """The bytes of the whole cluster's disks, as `df` shows them."""

    capacity: int
    used: int
    free: int


class ClusterReport(Message, frozen=True):
    """The state of the whole cluster, like that of `hdfs dfsadmin -report`."""

    nodes: list[NodeReport]
    safe_mode: SafeMode | None
    chunks: Count
    missing_chunks: Count
    """Those of which no good replica is left on a node that is not dead."""
    chunks_to_repair: Count
    """Those with too few copies, too many, a damaged one, or that have yet to be judged."""
    damaged_replicas: Count
    open_writes: Count
    pending_orders: Count
    exposed_chunks: Count = 0
    """Those known to have too few copies, or all on one rack when they need not be."""
    degraded_chunks: Count = 0
    """Those of the exposed that are coded, and lack a fragment."""
    one_rack_chunks: Count = 0
    """Those that have all their replicas, but on one rack, since no other can take one."""

    def racks_in_service(self) -> list[str]:
        """The rack of each node that is neither dead nor being decommissioned."""
        return [n.rack for n in self.nodes if n.liveness != "dead" and n.service == "active"]

    def space(self) -> Space:
        """Nodes that share a disk, as those of a local cluster do, count its space once."""
        nodes = [n for n in self.nodes if n.liveness != "dead" and n.service != "retired"]
        disks = {node.disk.device: node.disk for node in nodes}.values()
        return Space(
            capacity=sum(disk.capacity_bytes for disk in disks),
            used=sum(node.disk.used_bytes for node in nodes),
            free=sum(disk.free_bytes for disk in disks),
        )


class GetReport(Request[ClusterReport], frozen=True):
    """Ask for the state of the cluster."""


class EnterSafeMode(Mutation[None], frozen=True):
    """Make the cluster read-only until an operator says otherwise."""


class LeaveSafeMode(Mutation[int], frozen=True):
    """End safe mode. Unknown chunks become files in /lost+found, and the reply is how many."""


class ReserveNode(Mutation[str], frozen=True):
    """Ask for a name for a new node on the rack, which no other machine will be given."""

    rack: Annotated[str, Meta(pattern=rf"\A{RACK_PATTERN}\Z")]


class SetRetiring(Mutation[None], frozen=True):
    """Begin to decommission a node, or put it back in service."""

    node: Name
    retiring: bool


class CheckRetirement(Mutation[int], frozen=True):
    """Ask how many chunks still need a retiring node. At 0 it is retired."""

    node: Name


class Balance(Mutation[list[int]], frozen=True):
    """Start one round of moves from fuller nodes to emptier ones. The reply is their sizes."""

    tolerance: float
    """How far a node's share may be from the mean, as a fraction of the mean."""


class ReadEvents(Request[list[LoggedEvent]], frozen=True):
    """One page of the event log. The scheduler answers this too, from its own log."""

    after: Count | None = 0
    """None asks for the last page."""


PING = ReadEvents(after=2**62)
"""Asks for nothing. The NameNode and the scheduler both answer it once they are ready."""


class ReadStory(Request[list[LoggedEvent]], frozen=True):
    """One page of the events about these chunks, by id, and these nodes, by name.

    The subject `namenode` stands for all elections and changes of members, and `scheduler` for
    each choice of the active scheduler. A path stands for the events that name it and no chunk.
    """

    subjects: Annotated[list[Count | str], Meta(max_length=10 * PAGE_ITEMS)]
    after: Count = 0
