"""The operator's requests: the state of the cluster, safe mode, and /lost+found."""

from dataclasses import dataclass

from dfswire.cluster.settings import Settings
from dfswire.errors import TryAgain
from dfswire.limits import MIN_CHUNK_BYTES, PAGE_ITEMS
from dfswire.messages import admin
from dfswire.messages.chunks import chunk_name
from dfswire.messages.nodes import DiskState, ReplicaStored
from namenode.chunks.catalog import Catalog, Chunk, ChunkIds
from namenode.chunks.replicas import Locations, Replicas
from namenode.metadata.database import ROOT
from namenode.namespace.inode import PRIVATE, Owner
from namenode.namespace.leases import Leases
from namenode.namespace.tree import Tree
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.monitor import Monitor
from namenode.reports.chunk_reports import ChunkReports
from namenode.reports.safemode import SafeModeSwitch

LOST_AND_FOUND = "/lost+found"


@dataclass
class Admin:
    """The handlers of the operator's requests."""

    _catalog: Catalog
    _locations: Locations
    _members: Membership
    _orders: OrderBook
    _lost_and_found: "LostAndFound"
    _monitor: Monitor
    _safe_mode: SafeModeSwitch
    _write_leases: Leases

    def report(self, request: admin.GetReport) -> admin.ClusterReport:
        return admin.ClusterReport(
            nodes=[self._node_report(node) for node in self._members],
            safe_mode=self._safe_mode.current(),
            chunks=self._catalog.count,
            missing_chunks=len(self._monitor.missing),
            chunks_to_repair=self._monitor.count_unsettled(),
            damaged_replicas=self._locations.count_damaged(),
            open_writes=len(self._write_leases),
            pending_orders=len(self._orders),
            exposed_chunks=len(self._monitor.exposed),
            degraded_chunks=len(self._monitor.degraded),
            one_rack_chunks=len(self._monitor.on_one_rack),
        )

    def reserve_node(self, request: admin.ReserveNode) -> str:
        return self._members.reserve(request.rack)

    def enter_safe_mode(self, request: admin.EnterSafeMode) -> None:
        self._lost_and_found.stop()
        self._safe_mode.set_manual(True)

    def leave_safe_mode(self, request: admin.LeaveSafeMode) -> int:
        self._safe_mode.require_started()
        adopted = self._lost_and_found.adopt_all()
        self._safe_mode.set_manual(False)
        return adopted

    def _node_report(self, node: Node) -> admin.NodeReport:
        return admin.NodeReport(
            name=node.name,
            rack=node.rack,
            url=node.url,
            folder=node.folder,
            boot=node.session.boot if node.session else 0,
            liveness=node.liveness,
            service=node.service,
            reported=node.has_reported,
            silent_s=self._members.silent_s(node),
            disk=node.known_disk or DiskState(),
            is_disk_known=node.known_disk is not None,
        )


@dataclass
class LostAndFound:
    """The keeper of unknown chunks: once an operator asks, each becomes a file in /lost+found."""

    _settings: Settings
    _tree: Tree
    _catalog: Catalog
    _ids: ChunkIds
    _replicas: Replicas
    _reports: ChunkReports
    _asked: bool = False
    _adopted: int = 0
    """How many chunks the operator has yet to be told of."""

    def adopt_all(self) -> int:
        """Returns how many it adopted. Over a page is left to `work`, and the client asks again."""
        self._asked = True
        if (left := len(self._reports.unknown)) > PAGE_ITEMS:
            raise TryAgain(f"{left:,} unknown replicas have yet to be kept in {LOST_AND_FOUND}")
        self.work()
        adopted, self._adopted = self._adopted, 0
        return adopted

    def stop(self) -> None:
        self._asked = False

    def work(self) -> bool:
        """Do a bounded amount, if asked. Returns whether there is more to do at once."""
        unknown = self._reports.unknown
        for _ in range(PAGE_ITEMS):
            if not (self._asked and unknown):
                break
            found = unknown.take_one_chunk()
            replicas = (stored for _, stored in found)
            with self._tree.quotas.waived():
                self._adopt(max(replicas, key=lambda s: (s.replica.stamp, not s.damage, s.size)))
            for node, stored in found:
                self._reports.accept(node, [stored])
            self._adopted += 1
        self._asked = self._asked and bool(unknown)  # Any that turn up later need a new decision.
        return self._asked

    def _adopt(self, stored: ReplicaStored) -> None:
        """Make an unknown chunk a file of its own. The operator can then read it, or remove it."""
        chunk, copies = stored.replica.chunk, self._settings.replication
        owner = Owner(self._tree[ROOT].owner)
        folder, name = self._tree.place_for(f"{self._folder()}/{chunk_name(chunk)}", owner)
        self._tree.set_attributes(folder, PRIVATE, None)  # No one knows whose these chunks were.
        while self._tree.child(folder, name):
            name += "+"
        size = stored.replica.fragment.chunk_size if stored.replica.fragment else stored.size
        chunk_size = max(size, MIN_CHUNK_BYTES)
        file = self._tree.add_file(folder, name, owner, copies, chunk_size, size)
        self._ids.adopt(chunk)
        if earlier := self._catalog.get(chunk):
            # Safe: a newer stamp exists, so the one that was adopted before was never sealed.
            self._replicas.delete_everywhere(earlier, "it is left from a broken pipeline")
        self._catalog.save(Chunk(chunk, stored.replica.stamp, size, b"", copies, None))
        self._catalog.add_extent(file, 0, chunk)

    def _folder(self) -> str:
        """A file with the folder's name must not block the only way out of safe mode."""
        path = LOST_AND_FOUND
        while (taken := self._tree.find(path)) and not taken.is_folder:
            path += "+"
        return path
