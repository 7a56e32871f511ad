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

A conversion, either way, ends here too, and by the same rules. What stays is the whole of the
scheme that the metadata asks for: every fragment, synced and then read back, each on its own node
and at most m on a rack, or every replica, on two racks. Until then all of the old scheme stays. If
the user's mind changes, rule 4 holds back what has not left, and by rule 3 what has is made anew
before anything else goes. So the chunk is always as safe as it was before, or as it will be after.

Which replicas go is a matter of balance, and not of safety: those on the fullest nodes. Many chunks
are judged before any node has deleted a byte, so each choice counts the earlier ones. Otherwise all
would see the same loads, and empty the same nodes.
"""

from collections import Counter

from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import VerifyReplica
from namenode.chunks.catalog import Chunk
from namenode.chunks.replicas import Census, Held, Replicas
from namenode.nodes.membership import Node, Session
from namenode.nodes.orders import OrderBook
from namenode.repair.redundancy import GoalOf


class Trimmer:
    """The part that has the replicas that will stay verified, and then deletes the others."""

    def __init__(self, replicas: Replicas, orders: OrderBook, goal_of: GoalOf) -> None:
        self._replicas = replicas
        self._orders = orders
        self._goal_of = goal_of
        self._confirmed: dict[int, dict[tuple[Node, ReplicaId], Session | None]] = {}
        self._chosen: dict[int, dict[Held, int]] = {}
        """For each chunk, what is to go once the rest is verified, with the bytes of each piece."""
        self._chosen_bytes: Counter[Node] = Counter()
        """The same, summed for each node."""
        self.leaving: dict[int, str] = {}
        """For each chunk that the balancer is moving, the node that it is moving off."""

    def note_confirmed(self, replica: ReplicaId, node: Node) -> None:
        if replica.chunk in self._confirmed:
            self._confirmed[replica.chunk][node, replica] = node.session

    def forget(self, chunk: int) -> None:
        self._confirmed.pop(chunk, None)
        self.leaving.pop(chunk, None)
        self._withdraw_choice(chunk)

    def trim(self, chunk: Chunk, census: Census) -> None:
        """Take the next step. Call it when no order about the chunk is pending."""
        keepers = self._choose_keepers(chunk, census)
        confirmed = self._confirmed.setdefault(chunk.id, {})
        if doubtful := [k for k in keepers if confirmed.get(k[:2]) is not k.node.session]:
            for node, replica, _ in doubtful:
                self._orders.add(node.name, VerifyReplica(replica))
            return
        names = ", ".join(sorted(keeper.node.name for keeper in keepers))
        proof = f"sound {'fragments' if chunk.coding else 'replicas'} were confirmed on {names}"
        for piece, size in self._chosen[chunk.id].items():
            reason = f"{self._why_it_goes(chunk, piece)}, and {proof}"
            self._replicas.order_deletion(piece.replica, piece.node.name, reason, size)
        self.forget(chunk.id)

    def reprieve(self, chunk: Chunk) -> bool:
        """Take back the deletions that have not left yet. Returns whether there were any."""
        unsent = self._orders.unsent_deletions(chunk.replica)
        for pending in unsent:
            self._orders.forget(pending)
        return bool(unsent)

    def can_trim(self, chunk: Chunk, census: Census, going: ReplicaId | None = None) -> bool:
        """`going` has been ordered deleted already, and so is not in the census."""
        goal = self._goal_of(chunk)
        counted = goal.counted(census)
        was_coded = (going and going.fragment) or any(held.replica.fragment for held in census)
        if was_coded and not goal.is_spread(counted):
            return False
        are_live = all(piece.node.is_ready for piece in goal.sound(census))
        return len(counted) >= goal.wanted and are_live

    def _choose_keepers(self, chunk: Chunk, census: Census) -> list[Held]:
        """Choose afresh what stays, and note what is to go."""
        goal, earlier = self._goal_of(chunk), self._withdraw_choice(chunk.id)

        def spareness(piece: Held) -> tuple[bool, bool, float, str]:
            # An earlier choice stands if it can, or other keepers would have to be read in full.
            is_leaving = piece.node.name == self.leaving.get(chunk.id)
            return is_leaving, piece in earlier, self._load_to_come(piece.node), piece.node.name

        sound = sorted(goal.sound(census), key=spareness, reverse=True)
        keepers = goal.keepers(sound)
        excess = [piece for piece in sound if piece not in keepers]
        damaged = [held for held in census if held.is_damaged]
        former = [h for h in census if h.replica.policy != chunk.coding and not h.is_damaged]
        going = {h: (h.replica.fragment or chunk).size for h in (*excess, *damaged, *former)}
        self._chosen[chunk.id] = going
        for piece, size in going.items():
            self._chosen_bytes[piece.node] += size
        return keepers

    def _withdraw_choice(self, chunk: int) -> dict[Held, int]:
        going = self._chosen.pop(chunk, {})
        for piece, size in going.items():
            self._chosen_bytes[piece.node] -= size
        return going

    def _load_to_come(self, node: Node) -> float:
        """Its load, once all that has been chosen or ordered to go has gone."""
        going_bytes = self._chosen_bytes[node] + self._orders.bytes_to_be_freed(node.name)
        staying_bytes = node.disk.used_bytes + node.incoming_bytes - going_bytes
        return staying_bytes / max(1, node.disk.capacity_bytes)

    def _why_it_goes(self, chunk: Chunk, piece: Held) -> str:
        if piece.is_damaged:
            return "it is damaged"
        if piece.replica.policy != chunk.coding:
            return f"the chunk is now {chunk.coding or 'replicated'}"
        if piece.node.name == self.leaving.get(chunk.id):
            return "it is one too many, the balancer has moved it"
        return "it is one too many, its node is among the fullest that can spare it"
