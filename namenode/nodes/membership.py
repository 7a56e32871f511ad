"""The chunkservers that belong to the cluster, and which of them are alive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import apsw
from msgspec.structs import replace

from dfswire.clock import AwakeTimer
from dfswire.cluster.settings import Timers
from dfswire.errors import NotFound
from dfswire.events import EventLog, NodeChanged
from dfswire.messages.admin import Liveness, Service
from dfswire.messages.nodes import DiskState
from dfswire.topology import Peer, next_node_name


@dataclass
class Session:
    """One registration of a chunkserver, with how far its heartbeats and news have come."""

    number: int
    boot: int
    last_sequence: int = -1
    news_applied: int = 0
    reported: bool = False


@dataclass(eq=False, slots=True)
class Node:
    """A chunkserver, as the NameNode knows it. HDFS calls it a DataNode."""

    name: str
    rack: str
    service: Service
    liveness: Liveness
    heard_s: float = 0
    url: str = ""
    folder: str = ""
    session: Session | None = None
    disk: DiskState = field(default_factory=DiskState)
    incoming_bytes: int = 0
    """Of the replicas that were assigned to it since its last heartbeat."""
    known_disk: DiskState | None = None
    """For people: `disk`, and the receipts since. None until a heartbeat follows registration."""

    @property
    def peer(self) -> Peer:
        return Peer(self.name, self.url, self.rack)

    @property
    def load(self) -> float:
        return (self.disk.used_bytes + self.incoming_bytes) / max(1, self.disk.capacity_bytes)

    @property
    def has_reported(self) -> bool:
        return self.session is not None and self.session.reported

    @property
    def is_ready(self) -> bool:
        return self.liveness == "live" and self.has_reported

    @property
    def counts(self) -> bool:
        """Whether its replicas are here to stay. A retiring node's can be read, but no more."""
        return self.service == "active" and self.liveness != "dead"

    def note_receipt(self, size: int) -> None:
        """It has stored a replica, and may die before a heartbeat says so."""
        if disk := self.known_disk:
            used_bytes = disk.used_bytes + size
            self.known_disk = replace(disk, replicas=disk.replicas + 1, used_bytes=used_bytes)

    def lacks_room(self, size: int) -> bool:
        return self.has_reported and (bool(self.disk.fault) or self.disk.free_bytes < size)

    def can_take(self, size: int) -> bool:
        return not self.why_unusable(size)

    def why_unusable(self, size: int) -> str:
        if self.service != "active":
            return f"is {self.service}"
        if self.liveness == "dead":
            return "is dead"
        if not self.is_ready:
            return "is silent" if self.liveness == "stale" else "is still starting"
        if self.lacks_room(size):
            return f"has a failing disk ({self.disk.fault})" if self.disk.fault else "is full"
        return ""


class Roll(NamedTuple):
    """A summary of all nodes. It is cached, since the verdict on each chunk needs it."""

    writable: list[Node]
    """Those that can take any replica for which they have room."""
    hearing_reports: bool
    """Whether some live node is in the middle of its chunk report."""


@dataclass
class Membership:
    """The cluster's nodes by name. Silence makes a live one stale, and then dead."""

    _db: apsw.Connection
    _timer: AwakeTimer
    _timers: Timers
    _events: EventLog

    def __post_init__(self) -> None:
        # Until they are heard from, nodes are neither trusted nor given up.
        self._nodes = {
            name: Node(name, rack, service, "dead" if dead else "stale")
            for name, rack, service, dead in self._db.execute("SELECT * FROM nodes ORDER BY name")
        }
        self._roll: Roll | None = None

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def __getitem__(self, name: str) -> Node:
        if name not in self._nodes:
            raise NotFound(f"there is no node called {name}; see `dfs cluster status`")
        return self._nodes[name]

    def get(self, name: str) -> Node | None:
        return self._nodes.get(name)

    def roll(self) -> Roll:
        """The same object, until some node's condition changes."""
        if self._roll is None:
            self._roll = Roll(
                [node for node in self if node.can_take(0)],
                any(node.liveness == "live" and not node.has_reported for node in self),
            )
        return self._roll

    def reserve(self, rack: str, taken: Iterable[str] = ()) -> str:
        """Name a new node. Until it registers it counts as dead, so that no one waits for it."""
        node = Node(next_node_name(rack, {*self._nodes, *taken}), rack, "active", "dead")
        self._nodes[node.name] = node
        self._set_liveness(node, "dead", "it has joined, and has yet to start")
        return node.name

    def admit(self, peer: Peer, folder: str, session: Session) -> None:
        node = self._nodes.setdefault(peer.name, Node(peer.name, peer.rack, "active", "live"))
        node.rack, node.url, node.folder, node.session = peer.rack, peer.url, folder, session
        node.heard_s, node.known_disk = self._timer.now_s(), None  # It may have a new disk.
        self._set_liveness(node, "live", "it registered")

    def note_report_complete(self, session: Session) -> None:
        session.reported, self._roll = True, None

    def heard_from(self, node: Node, disk: DiskState) -> None:
        if disk.fault != node.disk.fault:
            self._roll = None
            state = "failing" if disk.fault else "live"
            self._events.emit(NodeChanged(node.name, state, disk.fault or "its disk works again"))
        node.heard_s, node.disk, node.incoming_bytes = self._timer.now_s(), disk, 0
        node.known_disk = disk
        if node.liveness == "stale":
            self._set_liveness(node, "live", "its heartbeats resumed")

    def silent_s(self, node: Node) -> float:
        return self._timer.now_s() - node.heard_s

    def judge_silence(self) -> list[Node]:
        """Returns the nodes that are now given up for dead."""
        died = []
        now_s = self._timer.now_s()
        for node in self:
            if node.liveness == "live" and now_s - node.heard_s >= self._timers.stale_s:
                self._set_liveness(node, "stale", f"no heartbeat for {self._timers.stale_s:g} s")
            if node.liveness == "stale" and now_s - node.heard_s >= self._timers.dead_s:
                self._set_liveness(node, "dead", f"no heartbeat for {self._timers.dead_s:g} s")
                node.session = None
                died.append(node)
        return died

    def set_service(self, node: Node, service: Service, reason: str) -> None:
        node.service, self._roll = service, None
        self._save(node)
        self._events.emit(NodeChanged(node.name, service, reason))

    def _set_liveness(self, node: Node, liveness: Liveness, reason: str) -> None:
        node.liveness, self._roll = liveness, None
        self._save(node)
        self._events.emit(NodeChanged(node.name, liveness, reason))

    def _save(self, node: Node) -> None:
        # Death is recorded so that a node which is gone for good does not delay every start.
        row = (node.name, node.rack, node.service, node.liveness == "dead")
        self._db.execute("REPLACE INTO nodes VALUES (?, ?, ?, ?)", row)
