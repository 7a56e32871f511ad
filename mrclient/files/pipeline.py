"""Getting a chunk sealed: ask for a pipeline, send the chunk down it, and go round any fault."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DataUnavailable, TryAgain
from dfswire.messages.chunks import ChunkHeader, WriteOutcome
from dfswire.messages.files import Pipeline, PlaceChunk, SealChunk
from dfswire.replicas.checksums import chunk_digest, segment_checksums
from dfswire.replicas.pipeline import PIECE_BYTES, PipelineSender
from dfswire.rpc.batch import ask_all, outcomes_of
from dfswire.rpc.client import Caller, pauses
from dfswire.topology import Peer

MAX_CHUNKS_TOGETHER = 8
"""A node syncs each before it answers, and must answer before it seems to have stalled."""


class Outgoing(NamedTuple):
    lease: str
    path: str
    offset: int
    data: memoryview


class _Placed(NamedTuple):
    chunk: Outgoing
    pipeline: Pipeline
    checksums: bytes

    @property
    def header(self) -> ChunkHeader:
        return ChunkHeader(self.pipeline.replica, len(self.chunk.data), self.checksums)

    def sealing(self, outcome: WriteOutcome) -> SealChunk:
        return SealChunk(self.chunk.lease, self.pipeline.replica, outcome.receipts)


class ChunkSender:
    """Shared by all of a client's writes, so that each does not find a dead node for itself."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._suspected_at: dict[str, float] = {}

    def send(self, chunk: Outgoing) -> None:
        checksums = segment_checksums(chunk.data)
        for _ in pauses(self._caller.home.timers.retry_s):
            try:
                pipeline = self._caller.ask(NAMENODE, self._placing(chunk, checksums))
            except (TryAgain, DataUnavailable) as error:
                raise DataUnavailable(str(error), chunk.path) from None
            placed = _Placed(chunk, pipeline, checksums)
            outcome = self._send_down([placed])
            if not outcome.fault:
                self._caller.ask(NAMENODE, placed.sealing(outcome))
                return
        raise DataUnavailable(
            f"every pipeline broke, the last because {outcome.fault}; the nodes at fault were "
            f"{', '.join(self._suspects())}",
            chunk.path,
        )

    def send_together(self, chunks: Sequence[Outgoing]) -> None:
        """Small chunks share their round trips. Any that meets a fault is then sent by itself."""
        checksums = [segment_checksums(chunk.data) for chunk in chunks]
        pipelines = outcomes_of(self._caller, list(map(self._placing, chunks, checksums)))
        by_route: dict[tuple[Peer, ...], list[_Placed]] = defaultdict(list)
        unsent = []
        for chunk, pipeline, sums in zip(chunks, pipelines, checksums, strict=True):
            if isinstance(pipeline, Pipeline):
                by_route[pipeline.nodes].append(_Placed(chunk, pipeline, sums))
            else:
                unsent.append(chunk)
        seals, broken = [], set[str]()
        for route, placed in by_route.items():
            for start in range(0, len(placed), MAX_CHUNKS_TOGETHER):
                together = placed[start : start + MAX_CHUNKS_TOGETHER]
                if broken.isdisjoint(node.name for node in route):  # Or it would stall again.
                    outcome = self._send_down(together)
                    broken.update(outcome.suspects)
                    if not outcome.fault:
                        seals += [each.sealing(outcome) for each in together]
                        continue
                unsent += [each.chunk for each in together]
        ask_all(self._caller, seals)
        for chunk in unsent:
            self.send(chunk)

    def _placing(self, chunk: Outgoing, checksums: bytes) -> PlaceChunk:
        size, digest, me = len(chunk.data), chunk_digest(checksums), self._caller.name
        return PlaceChunk(chunk.lease, chunk.offset, size, digest, me, self._suspects())

    def _send_down(self, placed: Sequence[_Placed]) -> WriteOutcome:
        """All have the same nodes in their pipelines."""
        headers = tuple(each.header for each in placed)
        with closing(PipelineSender(self._caller, placed[0].pipeline.nodes, headers)) as sender:
            for data in (each.chunk.data for each in placed):
                for start in range(0, len(data), PIECE_BYTES):
                    sender.send(data[start : start + PIECE_BYTES])
            outcome = sender.finish()
        self._suspected_at.update(dict.fromkeys(outcome.suspects, time.monotonic()))
        return outcome

    def _suspects(self) -> tuple[str, ...]:
        """Oldest first. After a while it is for the NameNode to say whether a node is well."""
        timers = self._caller.home.timers
        since = time.monotonic() - timers.dead_s - timers.stall_s
        recent = sorted((at, node) for node, at in self._suspected_at.copy().items() if at > since)
        return tuple(node for _, node in recent)
