"""Getting one chunk sealed: ask for a pipeline, send the chunk down it, and go round any fault."""

import time
from contextlib import closing

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DataUnavailable, TryAgain
from dfswire.messages.chunks import WriteOutcome
from dfswire.messages.files import Pipeline, PlaceChunk, SealChunk
from dfswire.replicas.checksums import block_checksums, chunk_digest
from dfswire.replicas.pipeline import PIECE_BYTES, PipelineSender
from dfswire.rpc.client import Caller, pauses


class ChunkSender:
    """Shared by all of a client's writes, so that each does not find a dead node for itself."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._suspected_at: dict[str, float] = {}

    def send(self, lease: str, path: str, offset: int, data: memoryview) -> None:
        checksums = block_checksums(data)
        digest, me = chunk_digest(checksums), self._caller.name
        for _ in pauses(self._caller.home.timers.retry_s):
            try:
                request = PlaceChunk(lease, offset, len(data), digest, me, self._suspects())
                pipeline = self._caller.ask(NAMENODE, request)
            except (TryAgain, DataUnavailable) as error:
                raise DataUnavailable(str(error), path) from None
            outcome = self._send_down(pipeline, checksums, data)
            if not outcome.fault:
                self._caller.ask(NAMENODE, SealChunk(lease, pipeline.replica, outcome.receipts))
                return
            self._suspected_at.update(dict.fromkeys(outcome.suspects, time.monotonic()))
        raise DataUnavailable(
            f"every pipeline broke, the last because {outcome.fault}; the nodes at fault were "
            f"{', '.join(self._suspects())}",
            path,
        )

    def _send_down(self, pipeline: Pipeline, checksums: bytes, data: memoryview) -> WriteOutcome:
        nodes, replica = pipeline.nodes, pipeline.replica
        with closing(PipelineSender(self._caller, nodes, replica, len(data), checksums)) as sender:
            for start in range(0, len(data), PIECE_BYTES):
                sender.send(data[start : start + PIECE_BYTES])
            return sender.finish()

    def _suspects(self) -> tuple[str, ...]:
        """Oldest first. After a while it is for the NameNode to say whether a node is well."""
        timers = self._caller.home.timers
        since = time.monotonic() - timers.dead_s - timers.stall_s
        recent = sorted((at, node) for node, at in self._suspected_at.copy().items() if at > since)
        return tuple(node for _, node in recent)
