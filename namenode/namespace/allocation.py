"""A chunk's life until it is sealed: an id, a pipeline, and a new stamp if the pipeline breaks."""

from dataclasses import dataclass
from random import Random

from dfswire.errors import BadRequest, DataUnavailable, Superseded, TryAgain
from dfswire.events import ChunkSealed, EventLog, ReplicaPlaced
from dfswire.messages.chunks import Receipt, ReplicaId
from dfswire.messages.files import Pipeline, PlaceChunk
from dfswire.text import count_of
from namenode.chunks.catalog import Catalog, Chunk, ChunkIds
from namenode.chunks.placement import Candidate, Choice, PlacementPolicy
from namenode.chunks.replicas import Locations, Replicas
from namenode.nodes.membership import Membership, Node
from namenode.repair.monitor import Monitor

SAFE_COPIES = 2
"""A write is acknowledged on no fewer nodes, and racks, than this, where the cluster has them."""


@dataclass
class Allocator:
    """The part that gives a new chunk its id and pipeline, and seals it on the receipts."""

    _catalog: Catalog
    _ids: ChunkIds
    _locations: Locations
    _replicas: Replicas
    _members: Membership
    _policy: PlacementPolicy
    _monitor: Monitor
    _events: EventLog
    _random: Random

    def place_new(self, replication: int, request: PlaceChunk, path: str) -> Pipeline:
        choices = self._plan(replication, request)
        chunk = Chunk(self._ids.issue(), 1, request.size, request.digest, replication, None)
        return self._assign(chunk, choices, path, request.writer)

    def place_again(self, chunk: Chunk, request: PlaceChunk, path: str) -> Pipeline:
        """Give a chunk whose pipeline broke a new pipeline, and the next generation stamp."""
        if chunk.sealed or (chunk.size, chunk.digest) != (request.size, request.digest):
            raise BadRequest("only the same, unsealed chunk can be placed again", path)
        choices = self._plan(chunk.replication, request)
        # Safe: the writer has abandoned the old stamp, which can now never be sealed.
        self._replicas.delete_everywhere(chunk, "it is left from a broken pipeline")
        return self._assign(chunk._replace(stamp=chunk.stamp + 1), choices, path, request.writer)

    def seal(self, replica: ReplicaId, receipts: tuple[Receipt, ...]) -> None:
        """Record that the chunk is on the disk of its whole pipeline. It then never changes."""
        chunk = self._catalog.get(replica.chunk)
        if chunk is None or chunk.pipeline is None or chunk.stamp != replica.stamp:
            raise Superseded(f"{replica} is not being written")
        nodes = tuple(receipt.node for receipt in receipts)
        if sorted(nodes) != sorted(chunk.pipeline.split()):
            raise BadRequest(f"{replica} needs a receipt from each of {chunk.pipeline}")
        self._catalog.save(chunk._replace(pipeline=None))
        # The nodes will report it themselves; receipts only let it be read at once. One from
        # before a restart is ignored, since the node may have come back without that disk.
        for receipt in receipts:
            session = self._members[receipt.node].session
            reported = receipt.node in self._locations.holders(chunk.id)
            if session and session.boot == receipt.boot and not reported:
                self._locations.add_sound([chunk.id], receipt.node)
                self._members[receipt.node].note_receipt(chunk.size)
        self._monitor.recheck([chunk.id])
        self._events.emit(ChunkSealed(chunk.id, chunk.size, nodes))

    def _plan(self, replication: int, request: PlaceChunk) -> list[Choice]:
        """Choose a pipeline, or refuse if the nodes at hand are too few to call the data safe."""
        size, writer = request.size, request.writer
        active = [node for node in self._members if node.service == "active"]
        hopeful = [node for node in active if node.counts and not node.lacks_room(size)]
        ready = [node for node in hopeful if node.is_ready]
        nodes_needed = max(1, min(SAFE_COPIES, replication, len(active)))
        racks_needed = min(nodes_needed, len({node.rack for node in hopeful}))
        if len(hopeful) < nodes_needed:
            raise DataUnavailable(_shortage(active, size, nodes_needed, 1))
        # The writer's suspects are used only if it cannot be done without them, oldest first.
        suspects = [name for name in dict.fromkeys(request.suspects) if self._members.get(name)]
        for forgiven in range(len(suspects) + 1):
            usable = [node for node in ready if node.name not in suspects[forgiven:]]
            if len(usable) >= nodes_needed and len({node.rack for node in usable}) >= racks_needed:
                return choose_pipeline(self._policy, usable, replication, writer, self._random)
        raise TryAgain(_shortage(active, size, nodes_needed, racks_needed))

    def _assign(self, chunk: Chunk, choices: list[Choice], path: str, writer: str) -> Pipeline:
        nodes = [self._members[choice.node.name] for choice in choices]
        self._catalog.save(chunk._replace(pipeline=" ".join(node.name for node in nodes)))
        sources = [writer, *(node.name for node in nodes)]
        for node, choice, source in zip(nodes, choices, sources, strict=False):
            node.incoming_bytes += chunk.size
            placed = ReplicaPlaced(chunk.id, chunk.stamp, path, node.name, choice.reason, source)
            self._events.emit(placed)
        return Pipeline(chunk.replica, tuple(node.peer for node in nodes))


def choose_pipeline(
    policy: PlacementPolicy,
    usable: list[Node],
    replication: int,
    writer: str | None,
    random: Random,
) -> list[Choice]:
    """Ask the policy for one node after another, until there are enough or none is left."""
    candidates: list[Candidate] = list(usable)
    chosen: list[Choice] = []
    while candidates and len(chosen) < replication:
        chosen.append(policy.choose(candidates, [c.node for c in chosen], writer, random))
        candidates.remove(chosen[-1].node)
    return chosen


def _shortage(active: list[Node], size: int, nodes_needed: int, racks_needed: int) -> str:
    need = count_of(nodes_needed, "node") + (f" on {racks_needed} racks" * (racks_needed > 1))
    obstacles = [f"{node.name} {why}" for node in active if (why := node.why_unusable(size))]
    causes = ", ".join(obstacles) or "no chunkserver has joined"
    return f"a safe write needs {need}, but {causes}; see `dfs cluster status`"
