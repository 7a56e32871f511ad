"""One hop of the write pipeline: verify each piece, pass it on, write it, and sync at the end."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from chunkserver.storage.replica_writer import Intake
from chunkserver.storage.store import ReplicaStore
from dfswire.errors import DfsError
from dfswire.messages.chunks import Receipt, WriteHeader, WriteOutcome
from dfswire.replicas.checksums import sound_bytes
from dfswire.replicas.pipeline import PIECE_BYTES, PipelineSender
from dfswire.rpc.client import Caller

Receive = Callable[[memoryview], None]
"""Fills a buffer with the sender's next bytes."""


@dataclass
class Relay:
    _store: ReplicaStore
    _caller: Caller
    _receipt: Receipt

    def run(self, header: WriteHeader, receive: Receive) -> WriteOutcome:
        me = self._receipt.node
        try:
            with closing(PipelineSender(self._caller, header.downstream, header.chunks)) as onward:
                outcome = self._pass_on(header, receive, onward)
        except DfsError:
            raise  # The sender has broken off, which is no fault of this disk.
        except OSError as error:
            return WriteOutcome((), (me,), f"{me} cannot store it ({error.strerror})")
        return outcome if outcome.fault else WriteOutcome((self._receipt, *outcome.receipts))

    def _pass_on(
        self, header: WriteHeader, receive: Receive, onward: PipelineSender
    ) -> WriteOutcome:
        buffer = memoryview(bytearray(min(PIECE_BYTES, header.size)))
        with closing(Intake(self._store)) as intake:
            for chunk in header.chunks:
                intake.begin(chunk.replica, chunk.size)
                for offset in range(0, chunk.size, PIECE_BYTES):
                    receive(piece := buffer[: chunk.size - offset])
                    if sound_bytes(piece, offset, chunk.checksums) < len(piece):
                        return _corrupted_between(header.sender, self._receipt.node)
                    onward.send(piece)
                    if onward.fault:
                        return onward.finish()
                    intake.write(piece)
                intake.end(chunk.checksums)
            intake.commit(is_sealed=False)  # The nodes further on are syncing meanwhile.
        return onward.finish()


def _corrupted_between(sender: str, receiver: str) -> WriteOutcome:
    """The sender had verified the bytes, so one end of this link is at fault, and no one else."""
    return WriteOutcome((), (sender, receiver), f"bytes from {sender} reached {receiver} corrupt")
