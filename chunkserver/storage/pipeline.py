"""One hop of the write pipeline: verify each piece, pass it on, write it, and sync at the end."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Protocol

from chunkserver.storage.replica_writer import ReplicaWriter
from chunkserver.storage.store import ReplicaStore
from dfswire.errors import DfsError
from dfswire.messages.chunks import ChunkHeader, Receipt, WriteHeader, WriteOutcome
from dfswire.replicas.checksums import sound_bytes


class Downstream(Protocol):
    """The rest of the pipeline. In the daemon it is a `PipelineSender`."""

    fault: str

    def send(self, data: bytes | memoryview) -> None: ...

    def finish(self) -> WriteOutcome: ...


def relay(
    store: ReplicaStore,
    receipt: Receipt,
    header: WriteHeader,
    pieces_of: Callable[[ChunkHeader], Iterable[bytes | memoryview]],
    onward: Downstream,
) -> WriteOutcome:
    """Store the chunks of one write, whose bytes `pieces_of` receives from the sender.

    The outcome has this node's receipt only if they are synced, here and on every node further on.
    """
    try:
        with closing(ReplicaWriter(store)) as writer:
            for chunk in header.chunks:
                writer.begin(chunk.replica, chunk.size)
                offset = 0
                for piece in pieces_of(chunk):
                    if sound_bytes(piece, offset, chunk.checksums) < len(piece):
                        return _corrupted_between(header.sender, receipt.node)
                    onward.send(piece)
                    if onward.fault:
                        return onward.finish()
                    writer.write(piece)
                    offset += len(piece)
                writer.end(chunk.checksums)
            writer.commit(is_sealed=False)  # The nodes further on are syncing meanwhile.
    except DfsError:
        raise  # The sender has broken off, which is no fault of this disk.
    except OSError as error:
        fault = f"{receipt.node} cannot store it ({error.strerror})"
        return WriteOutcome((), (receipt.node,), fault)
    outcome = onward.finish()
    return outcome if outcome.fault else WriteOutcome((receipt, *outcome.receipts))


def _corrupted_between(sender: str, receiver: str) -> WriteOutcome:
    """The sender had verified the bytes, so one end of this link is at fault, and no one else."""
    return WriteOutcome((), (sender, receiver), f"bytes from {sender} reached {receiver} corrupt")
