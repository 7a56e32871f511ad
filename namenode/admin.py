"""The operator's requests: the state of the cluster, and safe mode."""

from dataclasses import dataclass

from dfswire.cluster.settings import Settings
from dfswire.limits import MIN_CHUNK_BYTES
from dfswire.messages.admin import (
    ClusterReport,
    EnterSafeMode,
    GetReport,
    LeaveSafeMode,
    NodeReport,
    ReserveNode,
)
from dfswire.messages.chunks import chunk_name
from dfswire.messages.nodes import ReplicaStored
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.ids import ChunkIds
from namenode.chunks.locations import Locations
from namenode.chunks.replicas import Replicas
from namenode.metadata.database import ROOT
from namenode.namespace.leases import Leases
from namenode.namespace.tree import Tree
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.nodes.reports import Reports
from namenode.repair.monitor import Monitor
from namenode.safemode import SafeModeSwitch

LOST_AND_FOUND = "/lost+found"


@dataclass
class Admin:
    _settings: Settings
    _tree: Tree
    _catalog: Catalog
    _ids: ChunkIds
    _locations: Locations
    _replicas: Replicas
    _members: Membership
    _orders: OrderBook
    _reports: Reports
    _monitor: Monitor
    _safe_mode: SafeModeSwitch
    _write_leases: Leases

    def report(self, request: GetReport) -> ClusterReport:
        return ClusterReport(
            nodes=[self._node_report(node) for node in self._members],
            safe_mode=self._safe_mode.current(),
            chunks=self._catalog.count(),
            missing_chunks=len(self._monitor.missing),
            chunks_to_repair=self._monitor.count_unsettled(),
            damaged_replicas=self._locations.count_damaged(),
            open_writes=len(self._write_leases),
            pending_orders=len(self._orders),
            exposed_chunks=len(self._monitor.exposed),
        )

    def reserve_node(self, request: ReserveNode) -> str:
        return self._members.reserve(request.rack)

    def enter_safe_mode(self, request: EnterSafeMode) -> None:
        self._safe_mode.set_manual(True)

    def leave_safe_mode(self, request: LeaveSafeMode) -> int:
        self._safe_mode.require_started()
        unknown = self._reports.unknown
        everywhere = [stored for replicas in unknown.values() for stored in replicas.values()]
        everywhere.sort(key=lambda stored: (stored.replica.stamp, not stored.damage, stored.size))
        best = {stored.replica.chunk: stored for stored in everywhere}
        for stored in best.values():
            self._adopt(stored)
        self._reports.unknown = {}
        for node, replicas in unknown.items():
            self._reports.accept(node, list(replicas.values()))
        self._safe_mode.set_manual(False)
        return len(best)

    def _adopt(self, stored: ReplicaStored) -> None:
        """Make an unknown chunk a file of its own. The operator can then read it, or remove it."""
        chunk, copies = stored.replica.chunk, self._settings.replication
        owner = self._tree[ROOT].owner
        folder, name = self._tree.place_for(f"{self._lost_and_found()}/{chunk_name(chunk)}", owner)
        while self._tree.child(folder, name):
            name += "+"
        chunk_size = max(stored.size, MIN_CHUNK_BYTES)
        file = self._tree.add_file(folder, name, owner, copies, chunk_size, stored.size)
        self._ids.adopt(chunk)
        if earlier := self._catalog.get(chunk):
            # Safe: a newer stamp exists, so the one that was adopted before was never sealed.
            self._replicas.delete_everywhere(earlier, "it is left from a broken pipeline")
        self._catalog.save(Chunk(chunk, stored.replica.stamp, stored.size, b"", copies, None))
        self._catalog.add_extent(file, 0, chunk)

    def _lost_and_found(self) -> str:
        """A file with the folder's name must not block the only way out of safe mode."""
        path = LOST_AND_FOUND
        while (taken := self._tree.find(path)) and not taken.is_folder:
            path += "+"
        return path

    def _node_report(self, node: Node) -> NodeReport:
        return NodeReport(
            name=node.name,
            rack=node.rack,
            url=node.url,
            folder=node.folder,
            boot=node.session.boot if node.session else 0,
            liveness=node.liveness,
            service=node.service,
            reported=node.has_reported,
            silent_s=self._members.silent_s(node),
            disk=node.disk,
        )
