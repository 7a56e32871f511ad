"""What it takes for a chunk to be safe: so many replicas, or one of each fragment.

This is all that differs between the two. The monitor, the replicator, the trimmer and the balancer
ask a `Scheme`, and work alike for both. So a conversion is no task of its own: the chunk lacks what
its new scheme asks for, which is a repair, and then all that it had before is surplus.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable

from dfswire.coding import CODINGS
from dfswire.messages.chunks import Fragment, ReplicaId
from namenode.chunks.catalog import Chunk
from namenode.chunks.replicas import Census, Held
from namenode.nodes.membership import Node

Additions = Iterable[tuple[Node, ReplicaId]]
"""Nodes, each with the piece that it could take. Plain pairs, as there is one for most nodes."""


def spans_racks(nodes: Iterable[Node]) -> bool:
    return len({node.rack for node in nodes}) > 1


class Scheme(ABC):
    """One way to store one chunk. A *piece* is a replica or a fragment, whichever it uses."""

    chunk: Chunk
    policy: str
    wanted: int
    """How many pieces."""
    needed: int
    """How many of them give the chunk back."""
    piece_bytes: int

    def sound(self, census: Census) -> list[Held]:
        """Its undamaged pieces, on nodes that are here to stay."""
        own = (held for held in census if held.replica.policy == self.policy)
        return [held for held in own if held.node.counts and not held.is_damaged]

    def has_surplus(self, census: Census) -> bool:
        is_foreign = (held.is_damaged or held.replica.policy != self.policy for held in census)
        return len(self.sound(census)) > self.wanted or any(is_foreign)

    def lacks(self, pieces: list[Held], nodes: Iterable[Node]) -> bool:
        """Whether these counted pieces are too few, or on one rack when they need not be."""
        if len(pieces) < self.wanted:
            return True
        return not self.is_spread(pieces) and any(
            node.rack != pieces[0].node.rack and node.can_take(self.piece_bytes) for node in nodes
        )

    def is_spread(self, pieces: list[Held]) -> bool:
        return self.wanted == 1 or spans_racks(piece.node for piece in pieces)

    def keepers(self, pieces: list[Held]) -> list[Held]:
        """Those of the sound pieces that stay, if each in turn goes when the rest can spare it."""
        left = pieces
        for piece in pieces:
            if len(left) == self.wanted:
                break
            rest = [other for other in left if other is not piece]
            is_enough = len(self.counted(rest)) >= self.wanted
            if is_enough and self.is_spread(rest) >= self.is_spread(left):
                left = rest
        return self.counted(left)

    @abstractmethod
    def counted(self, census: Census, coming: Iterable[Held] = ()) -> list[Held]:
        """The sound pieces that add to the chunk's safety, with those that will once they come."""

    @abstractmethod
    def additions(self, pieces: list[Held], census: Census, free: Iterable[Node]) -> Additions:
        """What any one of the free nodes could take, to make up for what `pieces` lack."""

    @abstractmethod
    def may_move(self, pieces: list[Held], piece: Held, target: Node) -> bool:
        """Whether the chunk would be as safe with that piece on the target."""


class Replication(Scheme):
    """So many whole replicas, on at least two racks."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.policy, self.piece_bytes = chunk, "", chunk.size
        self.wanted, self.needed = chunk.replication, 1

    def counted(self, census: Census, coming: Iterable[Held] = ()) -> list[Held]:
        return self.sound([*census, *coming])

    def additions(self, pieces: list[Held], census: Census, free: Iterable[Node]) -> Additions:
        """A node whose replica is damaged can take one, which replaces it."""
        is_short, replica = len(pieces) < self.wanted, self.chunk.replica
        if is_short or not self.is_spread(pieces):
            taken = {held.node for held in census if not (held.is_damaged or held.replica.fragment)}
            for node in free:
                if node not in taken and (is_short or node.rack != pieces[0].node.rack):
                    yield node, replica

    def may_move(self, pieces: list[Held], piece: Held, target: Node) -> bool:
        nodes = [each.node for each in pieces]
        moved = [target if node is piece.node else node for node in nodes]
        return target not in nodes and spans_racks(moved) >= spans_racks(nodes)


class ErasureCoding(Scheme):
    """Each fragment once, with one on a node and at most m on a rack."""

    def __init__(self, chunk: Chunk, policy: str) -> None:
        self.chunk, self.policy, self.coding = chunk, policy, CODINGS[policy]
        self.wanted, self.needed = self.coding.nodes, self.coding.k
        self.piece_bytes = self.coding.fragment_size(chunk.size)

    def counted(self, census: Census, coming: Iterable[Held] = ()) -> list[Held]:
        return self._select([*self._rarest_first(census), *self.sound(list(coming))])

    def additions(self, pieces: list[Held], census: Census, free: Iterable[Node]) -> Additions:
        """A damaged fragment is rebuilt in place if it can be, so that needs no spare node."""
        present = {piece.replica.index for piece in pieces}
        absent = [
            self.chunk.replica.part(Fragment(self.policy, index, self.chunk.size))
            for index in range(self.wanted)
            if index not in present
        ]
        nodes = [node for node in free if absent and self._has_place(pieces, node)]
        in_place = [held for held in census if held.node in nodes and held.replica in absent]
        if in_place:
            return [(held.node, held.replica) for held in in_place]
        # Each chunk has an order of its own. Or the fullest node, which is chosen last, would get
        # only parity, and no read would use it.
        return [(node, absent[self.chunk.id % len(absent)]) for node in nodes]

    def may_move(self, pieces: list[Held], piece: Held, target: Node) -> bool:
        others = [other for other in pieces if other != piece]
        return target is not piece.node and self._has_place(others, target)

    def _rarest_first(self, census: Census) -> list[Held]:
        """A fragment that is on two nodes must not take the place of one that has no other."""
        sound = self.sound(census)
        copies = Counter(piece.replica for piece in sound)
        return sorted(sound, key=lambda p: (copies[p.replica], p.replica.index, p.node.name))

    def _select(self, pieces: list[Held]) -> list[Held]:
        chosen: list[Held] = []
        for piece in pieces:
            is_new = all(other.replica != piece.replica for other in chosen)
            if is_new and self._has_place(chosen, piece.node):
                chosen.append(piece)
        return chosen

    def _has_place(self, pieces: list[Held], node: Node) -> bool:
        on_its_rack = [piece.node for piece in pieces if piece.node.rack == node.rack]
        return node not in on_its_rack and len(on_its_rack) < self.coding.m


GoalOf = Callable[[Chunk], Scheme]
"""`goal_of`, or what the simulator puts in its place to score a placement policy."""


def goal_of(chunk: Chunk) -> Scheme:
    """How the chunk is to be stored."""
    return ErasureCoding(chunk, chunk.coding) if chunk.coding else Replication(chunk)


def former_schemes(chunk: Chunk, census: Census) -> list[Scheme]:
    """The other ways in which it can still be read, while it is being converted."""
    found = Counter(held.replica.policy for held in census if held.replica.policy != chunk.coding)
    schemes = (ErasureCoding(chunk, policy) if policy else Replication(chunk) for policy in found)
    return [scheme for scheme in schemes if found[scheme.policy] >= scheme.needed]
