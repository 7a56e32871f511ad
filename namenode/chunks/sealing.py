"""A chunk's life until it is sealed: an id, a pipeline, and a new stamp if the pipeline breaks."""

from dataclasses import dataclass

from dfswire.errors import BadRequest, Superseded
from dfswire.events import ChunkSealed, EventLog, ReplicaPlaced
from dfswire.messages.chunks import Receipt, ReplicaId
from dfswire.messages.files import Pipeline, PlaceChunk
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.ids import ChunkIds
from namenode.chunks.locations import Locations
from namenode.chunks.pipelines import PipelinePlanner
from namenode.chunks.placement import Choice
from namenode.chunks.replicas import Replicas
from namenode.nodes.membership import Membership
from namenode.repair.monitor import Monitor


@dataclass
class Sealing:
    _catalog: Catalog
    _ids: ChunkIds
    _locations: Locations
    _replicas: Replicas
    _members: Membership
    _planner: PipelinePlanner
    _monitor: Monitor
    _events: EventLog

    def place_new(self, replication: int, request: PlaceChunk, path: str) -> Pipeline:
        choices = self._planner.plan(request.size, replication, request.writer, request.suspects)
        chunk = Chunk(self._ids.issue(), 1, request.size, request.digest, replication, None)
        return self._assign(chunk, choices, path, request.writer)

    def place_again(self, chunk: Chunk, request: PlaceChunk, path: str) -> Pipeline:
        if chunk.sealed or (chunk.size, chunk.digest) != (request.size, request.digest):
            raise BadRequest("only the same, unsealed chunk can be placed again", path)
        choices = self._planner.plan(
            chunk.size, chunk.replication, request.writer, request.suspects
        )
        # Safe: the writer has abandoned the old stamp, which can now never be sealed.
        self._replicas.delete_everywhere(chunk, "it is left from a broken pipeline")
        return self._assign(chunk._replace(stamp=chunk.stamp + 1), choices, path, request.writer)

    def seal(self, replica: ReplicaId, receipts: tuple[Receipt, ...]) -> None:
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
        self._monitor.recheck([chunk.id])
        self._events.emit(ChunkSealed(chunk.id, chunk.size, nodes))

    def _assign(self, chunk: Chunk, choices: list[Choice], path: str, writer: str) -> Pipeline:
        nodes = [self._members[choice.node.name] for choice in choices]
        self._catalog.save(chunk._replace(pipeline=" ".join(node.name for node in nodes)))
        sources = [writer, *(node.name for node in nodes)]
        for node, choice, source in zip(nodes, choices, sources, strict=False):
            node.incoming_bytes += chunk.size
            placed = ReplicaPlaced(chunk.id, chunk.stamp, path, node.name, choice.reason, source)
            self._events.emit(placed)
        return Pipeline(chunk.replica, tuple(node.peer for node in nodes))
