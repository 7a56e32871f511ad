"""Writing a file: cut what is written into chunks, and send each while the next one fills.

A chunk stays in memory until it is sealed. That is what lets a broken pipeline be answered by
simply sending the chunk again, even if it came from a pipe.
"""

import io
import mmap
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import TYPE_CHECKING, Protocol

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DfsError
from dfswire.messages.files import AbortWrite, BeginWrite, FinishWrite, RenewLeases
from dfswire.replicas.reader import ReplicaReader
from dfswire.rpc.client import Caller
from dfswire.text import MIB
from mrclient.files.pipeline import ChunkSender, Outgoing
from mrclient.files.reader import FileReader

# Telling the NameNode that this client's open files and jobs still have an owner.


RENEWALS_PER_TERM = 5


class LeaseKeeper:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._leases: set[str] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def keep(self, lease: str) -> None:
        with self._lock:
            self._leases.add(lease)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._renew, name="leases", daemon=True)
                self._thread.start()

    def drop(self, lease: str) -> None:
        self._leases.discard(lease)

    def _renew(self) -> None:
        pause_s = self._caller.home.timers.lease_s / RENEWALS_PER_TERM
        while True:
            time.sleep(pause_s)
            with self._lock:
                if not self._leases:
                    self._thread = None
                    return
                leases = tuple(self._leases.copy())
            with suppress(DfsError):  # The write itself will notice, and say so, if this matters.
                self._caller.ask(NAMENODE, RenewLeases(leases), retry_s=pause_s)


if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

MAX_BUFFERED_BYTES = 128 * MIB
"""Or one chunk, if chunks are larger than this."""
MAX_CHUNKS_IN_FLIGHT = 4
READ_BYTES = 8 * MIB
HUGE_PAGE_BYTES = 2 * MIB


def is_failure(error: BaseException | None) -> bool:
    """Whether a file that is open when this is raised may be unfinished.

    Python also raises at the end of an iterator, and to end a program that has succeeded.
    """
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None and not isinstance(error, StopIteration | StopAsyncIteration)


class AllOrNothing(Protocol):
    """A file that is written whole or not at all."""

    def close(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


def end_block(file: AllOrNothing, error: BaseException | None) -> None:
    """The end of a `with` block: store the file, unless the block failed."""
    if error is not None and is_failure(error):
        file.fail(error)
        if not isinstance(error, GeneratorExit):  # Python swallows that one, so `close` must tell.
            return
    file.close()


class FileWriter(io.BufferedIOBase):
    """The file appears, or the append takes effect, on `close`. Anything else leaves no trace.

    A `close` that returns has stored the file, unless its caller had asked to `abort`.
    """

    mode = "wb"
    claims_seekable = False  # See TextWriter.
    _lease = ""  # Until the NameNode has granted one.
    _failure = ""  # What stopped the write, if anything did.

    def __init__(
        self,
        caller: Caller,
        leases: LeaseKeeper,
        sender: ChunkSender,
        replicas: ReplicaReader,
        request: BeginWrite,
    ) -> None:
        grant = caller.ask(NAMENODE, request)
        leases.keep(request.lease)
        self.path = request.path
        self.chunk_size = grant.chunk_size
        self._caller, self._leases, self._sender = caller, leases, sender
        self._lease = request.lease
        self._most_buffers = min(MAX_CHUNKS_IN_FLIGHT, MAX_BUFFERED_BYTES // grant.chunk_size) or 1
        self._threads = ThreadPoolExecutor(self._most_buffers, "write")
        self._in_flight: deque[tuple[Future[None], memoryview]] = deque()
        self._buffer = self._new_buffer()
        self._buffer_offset, self._filled = grant.offset, 0
        if grant.tail:
            with FileReader(caller, replicas, grant.tail) as old_content:
                old_content.seek(grant.offset)
                self.write_from(old_content)
        self._size_before = self.tell() if grant.tail else None

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.claims_seekable

    def tell(self) -> int:
        return self._buffer_offset + self._filled

    def write(self, data: "ReadableBuffer") -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with self._all_or_nothing():
            while rest:
                room = self._room()[: len(rest)]
                room[:] = rest[: len(room)]
                self._filled += len(room)
                rest = rest[len(room) :]
        return size

    def write_from(
        self,
        source: io.RawIOBase | io.BufferedIOBase,
        progress: Callable[[int], object] = lambda size: None,
    ) -> None:
        """Write all that `source` has left, reading it straight into the chunk's buffer."""
        with self._all_or_nothing():
            while (size := source.readinto(self._room()[:READ_BYTES])) != 0:
                if size is None:
                    raise BlockingIOError("the input is in non-blocking mode")
                self._filled += size
                progress(size)

    def seal(self) -> None:
        """End the current chunk, wait until all are on the nodes, and free their memory."""
        with self._all_or_nothing():
            if self._filled:
                self._sender.send(self._current_chunk())
            while self._in_flight:
                self._in_flight.popleft()[0].result()
            self._buffer_offset, self._filled, self._buffer = self.tell(), 0, self._new_buffer()

    def close(self) -> None:
        if self.closed:
            self.raise_if_failed()
            return
        if self.tell() == self._size_before:
            self.abort()  # Nothing was appended, so the old tail need not be rewritten.
            return
        self.seal()
        with self._all_or_nothing():
            self._caller.ask(NAMENODE, FinishWrite(self._lease, self.tell()))
        self._release()

    def abort(self) -> None:
        """Give the write up. The file stays as it was, or does not come to be."""
        if not self.closed:
            self._release()
            with suppress(DfsError):  # Failing that, the lease runs out, with the same effect.
                self._caller.ask(NAMENODE, AbortWrite(self._lease), retry_s=0, timeout_s=1)

    def fail(self, error: BaseException) -> None:
        """Give the write up because of `error`. From now on, `close` raises."""
        if not self.closed:
            self._failure = str(error) if isinstance(error, DfsError) else repr(error)
            self.abort()

    def raise_if_failed(self) -> None:
        if not self._failure:
            return
        # From a `finally`, a new error would hide the one that the caller is ready to catch.
        if (
            (error := sys.exception())
            and is_failure(error)
            and not isinstance(error, GeneratorExit)
        ):
            raise error
        raise DfsError(f"the write failed, so nothing was stored ({self._failure})", self.path)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        end_block(self, error)

    def __del__(self) -> None:
        # Python would close it. But it may be the wreck of a program that failed half way.
        if self._lease and not self.closed:
            self._release()
            message = f"{self.path} was never closed, so it was not written; use `with`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _room(self) -> memoryview:
        """The free part of the chunk being filled. A full chunk is sent on its way first."""
        if self._filled == self.chunk_size:
            sending = self._threads.submit(self._sender.send, self._current_chunk())
            self._in_flight.append((sending, self._buffer))
            self._buffer_offset, self._filled = self.tell(), 0
            if len(self._in_flight) < self._most_buffers:
                self._buffer = self._new_buffer()
            else:
                oldest, self._buffer = self._in_flight.popleft()
                oldest.result()
        return self._buffer[self._filled :]

    def _current_chunk(self) -> Outgoing:
        return Outgoing(self._lease, self.path, self._buffer_offset, self._buffer[: self._filled])

    def _new_buffer(self) -> memoryview:
        # Unlike a bytearray, it takes memory only as it fills, so small files stay cheap.
        buffer = mmap.mmap(-1, self.chunk_size, flags=mmap.MAP_PRIVATE)
        if sys.platform == "linux" and self.chunk_size > HUGE_PAGE_BYTES:
            with suppress(OSError):  # A kernel may lack huge pages, which only spare page faults.
                buffer.madvise(mmap.MADV_HUGEPAGE, HUGE_PAGE_BYTES)
        return memoryview(buffer)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        if self.closed:
            raise ValueError(f"{self.path} is closed")
        try:
            yield
        except BaseException as error:
            self.fail(error)
            raise

    def _release(self) -> None:
        self._leases.drop(self._lease)
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._buffer_offset, self._filled, self._buffer = self.tell(), 0, memoryview(b"")
        self._in_flight.clear()
        super().close()


class TextWriter(io.TextIOWrapper):
    """Text on top of a `FileWriter`, and like it all or nothing."""

    def __init__(
        self, writer: FileWriter, encoding: str, errors: str | None, newline: str | None
    ) -> None:
        self._writer = writer
        # Python asks only a seekable stream for its position, once, here. It needs that for `tell`,
        # and to put a byte order mark at the start of a file but not of an append.
        writer.claims_seekable = True
        try:
            super().__init__(writer, encoding, errors, newline)  # type: ignore[arg-type]
        except BaseException:
            writer.abort()
            raise
        writer.claims_seekable = False

    def close(self) -> None:
        super().close()  # This does nothing if the writer has failed.
        self._writer.close()

    def fail(self, error: BaseException) -> None:
        self._writer.fail(error)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        end_block(self, error)

    def __del__(self) -> None:
        """Leaves it to the writer, which refuses to publish a file that no one closed."""
