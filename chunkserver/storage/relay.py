"""One hop of the write pipeline: verify each piece, pass it on, write it, and sync at the end."""

import threading
from contextlib import ExitStack, closing

from chunkserver.storage.store import ReplicaStore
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
        self._store = store
        self._caller = caller
        self._receipt = receipt
        self._offset = 0
        self._next: PipelineSender | None = None
        self._opened = ExitStack()
        self._lock = threading.Lock()
        self.outcome: WriteOutcome | None = None
        """Set by a fault, or by the last piece."""

    def take(self, piece: bytes) -> None:
        with self._lock:
            try:
                self.outcome = self.outcome or self._take(piece)
            except OSError as error:
                node = self._receipt.node
                fault = f"{node} cannot store it ({error.strerror})"
                self.outcome = WriteOutcome((), (node,), fault)
            if self.outcome:
                self._opened.close()

    def abandon(self) -> None:
        with self._lock:
            self._opened.close()

    def _take(self, piece: bytes) -> WriteOutcome | None:
        header = self._header
        if sound_bytes(piece, self._offset, header.checksums) < len(piece):
            # The sender had verified it, so one end of this link is at fault, and no one else.
            ends = header.sender, self._receipt.node
            return WriteOutcome((), ends, "bytes from {} reached {} corrupt".format(*ends))
        if self._offset == 0:
            self._open()
        self._offset += len(piece)
        if self._next:
            self._next.send(piece)
            if self._next.fault:
                return self._next.finish()
        self._replica.write(piece)
        if self._offset < header.size:
            return None
        self._replica.commit(header.checksums)  # The nodes further on are syncing meanwhile.
        rest = self._next.finish() if self._next else WriteOutcome()
        return rest if rest.fault else WriteOutcome((self._receipt, *rest.receipts))

    def _open(self) -> None:
        header, keep = self._header, self._opened.enter_context
        self._replica = keep(closing(self._store.begin(header.replica, header.size)))
        if header.downstream:
            sender = PipelineSender(
                self._caller, header.downstream, header.replica, header.size, header.checksums
            )
            self._next = keep(closing(sender))
