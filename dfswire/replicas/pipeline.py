"""Sending a chunk to the next node of a pipeline. The writer and every chunkserver do it alike."""

import struct

import msgspec

from dfswire.errors import DfsError
from dfswire.messages.chunks import ReplicaId, WriteHeader, WriteOutcome
from dfswire.rpc.client import Caller, Exchange
from dfswire.text import MIB
from dfswire.topology import Peer

HEADER_LENGTH = struct.Struct(">I")
"""The body of `PUT /replicas` is this, a `WriteHeader` of that length, and the chunk's bytes."""

PIECE_BYTES = MIB
"""How much is received, verified, forwarded and written at a time."""


def patience_s(stall_s: float, nodes_ahead: int) -> float:
    """When a node stalls, so does everyone before it. Its neighbour must be first to say so."""
    return stall_s * (1 + 0.2 * (nodes_ahead - 1))


class PipelineSender:
    """After a fault it swallows the rest of the chunk, and `finish` tells whom to blame."""

    def __init__(
        self,
        caller: Caller,
        nodes: tuple[Peer, ...],
        replica: ReplicaId,
        size: int,
        checksums: bytes,
    ) -> None:
        self._next_node = nodes[0]
        self._exchange: Exchange | None = None
        self.fault = ""
        header = msgspec.msgpack.encode(
            WriteHeader(replica, size, checksums, caller.name, downstream=nodes[1:])
        )
        try:
            self._exchange = caller.open(
                self._next_node,
                "PUT",
                "/replicas",
                HEADER_LENGTH.pack(len(header)) + header,
                more_bytes=size,
                timeout_s=patience_s(caller.home.timers.stall_s, len(nodes)),
            )
        except DfsError as error:
            self.fault = str(error)

    def send(self, data: bytes | memoryview) -> None:
        if self._exchange and not self.fault:
            try:
                self._exchange.send(data)
            except DfsError as error:
                self.fault = str(error)

    def finish(self) -> WriteOutcome:
        try:
            if self._exchange and not self.fault:
                return msgspec.msgpack.decode(self._exchange.read(), type=WriteOutcome)
        except DfsError as error:
            self.fault = str(error)
        return WriteOutcome(suspects=(self._next_node.name,), fault=self.fault)

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()
