"""Carrying out the NameNode's orders. Each kind has its own threads, so none holds up another."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from chunkserver.storage.replica_writer import Intake
from chunkserver.storage.store import ReplicaStore
from dfswire.errors import Damaged
from dfswire.messages.chunks import LocatedChunk, ReplicaId
from dfswire.messages.nodes import CopyChunk, DeleteReplica, Order, VerifyReplica
from dfswire.replicas.checksums import segment_checksums
from dfswire.replicas.client import ChunkClient
from dfswire.text import MIB

log = logging.getLogger(__name__)

COPY_PIECE_BYTES = 4 * MIB


class Throttle:
    def __init__(self, bytes_per_s: int) -> None:
        self._bytes_per_s = bytes_per_s
        self._lock = threading.Lock()
        self._free_at = 0.0

    def wait_for(self, size: int) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._free_at)
            self._free_at = start + size / self._bytes_per_s
        time.sleep(start - now)


class Chores:
    def __init__(self, store: ReplicaStore, reader: ChunkClient, copy_bytes_per_s: int) -> None:
        self._store = store
        self._inventory = store.inventory
        self._reader = reader
        self._throttle = Throttle(copy_bytes_per_s)
        self._copying = ThreadPoolExecutor(2, "copy")
        self._verifying = ThreadPoolExecutor(1, "verify")
        self._deleting = ThreadPoolExecutor(1, "delete")

    def start(self, number: int, order: Order) -> None:
        """Returns at once, without touching the disk."""
        session = self._inventory.session
        match order:
            case CopyChunk(chunk):
                self._copying.submit(self._do, session, number, lambda: self._copy(session, chunk))
            case VerifyReplica(replica):
                self._verifying.submit(self._do, session, number, lambda: self._verify(replica))
            case DeleteReplica(replica):
                # Dropped now, so that no later report can offer a replica that is about to go.
                self._inventory.drop(replica)
                self._deleting.submit(self._do, session, number, lambda: self._erase(replica))

    def _do(self, session: int, number: int, chore: Callable[[], None]) -> None:
        error = ""
        try:
            chore()
        except Exception as fault:
            error = str(getattr(fault, "strerror", None) or repr(fault))
            log.warning("order %d failed: %s", number, error)
        self._inventory.order_done(session, number, error)

    def _erase(self, replica: ReplicaId) -> None:
        if error := self._store.removals.now_or_later(lambda: self._store.erase(replica)):
            raise error

    def _verify(self, replica: ReplicaId) -> None:
        if damage := self._store.verify(replica):
            raise Damaged(damage)

    def _copy(self, session: int, chunk: LocatedChunk) -> None:
        """Pull the chunk through the verified reader, so that damage is never copied."""
        if session != self._inventory.session:
            return  # The NameNode has forgotten this order, and may have given it to another node.
        buffer = memoryview(bytearray(min(COPY_PIECE_BYTES, chunk.size)))
        checksums = bytearray()
        with closing(Intake(self._store)) as intake:
            intake.begin(chunk.replica, chunk.size)
            for offset in range(0, chunk.size, len(buffer)):
                piece = buffer[: chunk.size - offset]
                self._throttle.wait_for(len(piece))
                self._reader.read_into(piece, chunk, offset)
                checksums += segment_checksums(piece)
                intake.write(piece)
            intake.end(bytes(checksums))
            intake.commit(is_sealed=True)
