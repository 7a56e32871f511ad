"""The operator's requests: the state of the cluster, and safe mode."""

from dataclasses import dataclass

from dfswire.messages.admin import (
    ClusterReport,
    EnterSafeMode,
    GetReport,
    LeaveSafeMode,
    NodeReport,
    ReserveNode,
)
from namenode.chunks.catalog import Catalog
from namenode.chunks.locations import Locations
from namenode.lost_and_found import LostAndFound
from namenode.namespace.leases import Leases
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.monitor import Monitor
from namenode.safemode import SafeModeSwitch


@dataclass
class Admin:
    _catalog: Catalog
    _locations: Locations
    _members: Membership
    _orders: OrderBook
    _lost_and_found: LostAndFound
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
        self._lost_and_found.stop()
        self._safe_mode.set_manual(True)

    def leave_safe_mode(self, request: LeaveSafeMode) -> int:
        self._safe_mode.require_started()
        adopted = self._lost_and_found.adopt_all()
        self._safe_mode.set_manual(False)
        return adopted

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
