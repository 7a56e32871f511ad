"""Evening out disks. A move is a copy; the trimmer then removes the source as an excess replica."""

from dataclasses import dataclass

from dfswire.errors import TryAgain
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import Balance
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.replicas import Locations, Replicas
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import Trimmer, spans_racks
from namenode.repair.replicator import Replicator


@dataclass
class Balancer:
    """The handler of `Balance`: it plans one round of moves from fuller nodes to emptier."""

    _catalog: Catalog
    _locations: Locations
    _replicas: Replicas
    _members: Membership
    _orders: OrderBook
    _replicator: Replicator
    _trimmer: Trimmer

    def start_round(self, request: Balance) -> list[int]:
        if self._orders:
            raise TryAgain("replicas are still being copied or deleted")
        nodes = [node for node in self._members if node.can_take(0)]
        used = {node: node.disk.used_bytes for node in nodes}
        share = sum(used.values()) / max(1, sum(node.disk.capacity_bytes for node in nodes))
        fair = {node: share * node.disk.capacity_bytes for node in nodes}
        surplus = {node: used[node] - fair[node] for node in nodes}
        movable = {node: self._locations.chunks_on(node.name) for node in nodes}
        sizes: list[int] = []
        for _ in range(10 * PAGE_ITEMS):
            sources = [node for node in nodes if surplus[node] > 0 and movable[node]]
            if not sources or all(abs(surplus[n]) <= request.tolerance * fair[n] for n in nodes):
                break
            source = max(sources, key=surplus.__getitem__)
            chunk = self._catalog.get(movable[source].pop())
            if chunk and (target := self._target_for(chunk, source, surplus)):
                reason = f"it is moving off {source.name} to balance"
                self._replicator.order_copy(chunk, target, reason)
                self._trimmer.leaving[chunk.id] = source.name
                surplus[source] -= chunk.size
                surplus[target] += chunk.size
                sizes.append(chunk.size)
        return sizes

    def _target_for(self, chunk: Chunk, source: Node, surplus: dict[Node, float]) -> Node | None:
        counted = self._replicas.census(chunk).counted
        settled = chunk.sealed and len(counted) == chunk.replication
        if not settled or source not in counted or self._orders.about(chunk.id):
            return None
        staying = [node for node in counted if node is not source]
        targets = [
            node
            for node in self._replicator.candidates(chunk)
            # Each move must narrow the gap between its two nodes, so balancing always ends.
            if surplus[source] - surplus[node] > chunk.size
            and spans_racks([*staying, node]) >= spans_racks(counted)
            and self._replicator.has_capacity(node)
        ]
        return min(targets, key=surplus.__getitem__, default=None)
