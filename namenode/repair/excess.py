"""Removing the replicas that a chunk can spare: excess ones, and damaged ones once replaced.

Why this cannot lose data:

1. Nothing goes unless as many replicas as the file asks for will stay, on live nodes, and on two
   racks if they were on two.
2. A replica that is merely listed may have rotted unnoticed. So each one that stays is first read
   in full by its holder, in its present session, after the surplus was seen.
3. A replica stops counting when its deletion is ordered, so two deletions never rely on each other.
   A restarted NameNode cannot count it either: a node stops reporting a replica when the order
   arrives, and orders that had not arrived die with the session.
4. An order can wait a while for the node's next heartbeat, so rule 1 is checked again on delivery.
   Until then the order is taken back if the chunk falls short.
"""

from dfswire.messages.nodes import VerifyReplica
from namenode.chunks.catalog import Chunk
from namenode.chunks.replicas import Census, Replicas
from namenode.nodes.membership import Node, Session
from namenode.nodes.orders import OrderBook


def spans_racks(nodes: list[Node]) -> bool:
    return len({node.rack for node in nodes}) > 1


class Trimmer:
    """The part that has the replicas that will stay verified, and then deletes the others."""

    def __init__(self, replicas: Replicas, orders: OrderBook) -> None:
        self._replicas = replicas
        self._orders = orders
        self._confirmed: dict[int, dict[str, Session | None]] = {}
        self.leaving: dict[int, str] = {}
        """For each chunk that the balancer is moving, the node that it is moving off."""

    def note_confirmed(self, chunk: int, node: Node) -> None:
        if chunk in self._confirmed:
            self._confirmed[chunk][node.name] = node.session

    def forget(self, chunk: int) -> None:
        self._confirmed.pop(chunk, None)
        self.leaving.pop(chunk, None)

    def trim(self, chunk: Chunk, census: Census) -> None:
        """Take the next step. Call it when no order about the chunk is pending."""
        keepers, excess = self._choose_keepers(chunk, census.counted)
        confirmed = self._confirmed.setdefault(chunk.id, {})
        if doubtful := [node for node in keepers if confirmed.get(node.name) is not node.session]:
            for node in doubtful:
                self._orders.add(node.name, VerifyReplica(chunk.replica))
            return
        proof = f"sound replicas were confirmed on {', '.join(node.name for node in keepers)}"
        for nodes, why in ((excess, "it is one too many"), (census.damaged, "it is damaged")):
            for node in nodes:
                self._replicas.order_deletion(chunk.replica, node.name, f"{why}, and {proof}")
        self.forget(chunk.id)

    def reprieve(self, chunk: Chunk) -> bool:
        """Take back the deletions that have not left yet. Returns whether there were any."""
        unsent = self._orders.unsent_deletions(chunk.replica)
        for pending in unsent:
            self._orders.forget(pending)
        return bool(unsent)

    def can_trim(self, chunk: Chunk, census: Census) -> bool:
        counted = census.counted
        return len(counted) >= chunk.replication and all(node.is_ready for node in counted)

    def _choose_keepers(self, chunk: Chunk, counted: list[Node]) -> tuple[list[Node], list[Node]]:
        keepers, excess = list(counted), []

        def spareness(node: Node) -> tuple[bool, bool, float, str]:
            rest = [other for other in keepers if other is not node]
            keeps_spread = chunk.replication == 1 or spans_racks(rest)
            return keeps_spread, node.name == self.leaving.get(chunk.id), node.load, node.name

        while len(keepers) > chunk.replication:
            excess.append(max(keepers, key=spareness))
            keepers.remove(excess[-1])
        return keepers, excess
