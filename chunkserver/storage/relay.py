"""One hop of the write pipeline: verify each piece, pass it on, write it, and sync at the end."""

from chunkserver.storage.store import IncomingReplica, ReplicaStore
from dfswire.messages.chunks import Receipt, WriteHeader, WriteOutcome
from dfswire.replicas.checksums import sound_bytes
from dfswire.replicas.pipeline import PipelineSender
from dfswire.rpc.client import Caller


class Relay:
    """After a fault it goes on accepting pieces, since the sender listens only when it is done."""

    def __init__(
        self, header: WriteHeader, store: ReplicaStore, caller: Caller, receipt: Receipt
    ) -> None:
        self._header = header
        self._receipt = receipt
        self._offset = 0
        self._failure: WriteOutcome | None = None
        self._replica: IncomingReplica | None = None
        self._next: PipelineSender | None = None
        try:
            self._replica = store.begin(header.replica, header.size)
        except OSError as error:
            self._disk_failed(error)
            return
        if header.downstream:
            self._next = PipelineSender(
                caller, header.downstream, header.replica, header.size, header.checksums
            )

    def take(self, piece: bytes | memoryview) -> None:
        if self._failure or not self._replica:
            return
        if sound_bytes(piece, self._offset, self._header.checksums) < len(piece):
            # The sender had verified it, so one end of this link is at fault, and no one else.
            ends = self._header.sender, self._receipt.node
            self._failure = WriteOutcome((), ends, "bytes from {} reached {} corrupt".format(*ends))
            return
        self._offset += len(piece)
        if self._next:
            self._next.send(piece)
            if self._next.fault:
                self._failure = self._next.finish()
                return
        try:
            self._replica.write(piece)
        except OSError as error:
            self._disk_failed(error)

    def finish(self) -> WriteOutcome:
        if self._replica and not self._failure:
            try:
                # The nodes further on are syncing at the same time.
                self._replica.commit(self._header.checksums)
            except OSError as error:
                self._disk_failed(error)
        if self._failure:
            return self._failure
        rest = self._next.finish() if self._next else WriteOutcome()
        return rest if rest.fault else WriteOutcome((self._receipt, *rest.receipts))

    def close(self) -> None:
        if self._next:
            self._next.close()
        if self._replica:
            self._replica.close()

    def _disk_failed(self, error: OSError) -> None:
        node = self._receipt.node
        self._failure = WriteOutcome((), (node,), f"{node} cannot store it ({error.strerror})")
