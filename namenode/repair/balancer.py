"""Evening out disks. A move is a copy; the trimmer then removes the source as an excess replica."""

from dataclasses import dataclass
from functools import cache

from dfswire.errors import TryAgain
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import Balance
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.replicas import Held, Locations, Replicas
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import Trimmer
from namenode.repair.redundancy import goal_of
from namenode.repair.replicator import Replicator

TRIES_PER_ROUND = 10 * PAGE_ITEMS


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
        movable = cache(lambda node: self._locations.last_chunks_on(node.name, TRIES_PER_ROUND))
        sizes: list[int] = []
        for _ in range(TRIES_PER_ROUND):
            sources = [node for node in nodes if surplus[node] > 0 and movable(node)]
            if not sources or all(abs(surplus[n]) <= request.tolerance * fair[n] for n in nodes):
                break
            source = max(sources, key=surplus.__getitem__)
            chunk = self._catalog.get(movable(source).pop())
            if chunk and (piece := self._move_for(chunk, source, surplus)):
                reason = f"it is moving off {source.name} to balance"
                self._replicator.order_copy(chunk, piece, reason)
                self._trimmer.leaving[chunk.id] = source.name
                sizes.append(size := goal_of(chunk).piece_bytes)
                surplus[source] -= size
                surplus[piece.node] += size
        return sizes

    def _move_for(self, chunk: Chunk, source: Node, surplus: dict[Node, float]) -> Held | None:
        """The source's replica or fragment, on the node that it had best move to."""
        goal = goal_of(chunk)
        counted = goal.counted(self._replicas.census(chunk))
        piece = next((each for each in counted if each.node is source), None)
        settled = chunk.sealed and len(counted) == goal.wanted
        if not settled or not piece or self._orders.about(chunk.id):
            return None
        targets = [
            node
            for node in self._replicator.free_nodes(goal)
            # Each move must narrow the gap between its two nodes, so balancing always ends.
            if surplus[source] - surplus[node] > goal.piece_bytes
            and goal.may_move(counted, piece, node)
            and self._replicator.has_capacity(node)
        ]
        return Held(min(targets, key=surplus.__getitem__), piece.replica) if targets else None
