"""The file writer: it cuts what is written into chunks, and sends each while the next one fills.

A chunk stays in memory until it is sealed. That is what lets a broken pipeline be answered by
simply sending the chunk again, even if it came from a pipe.
"""

import io
import mmap
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DfsError
from dfswire.messages.files import AbortWrite, BeginWrite, FinishWrite
from dfswire.replicas.client import ChunkClient
from dfswire.replicas.write_core import Outgoing
from dfswire.text import MIB
from mrclient.files.leases import LeaseKeeper
from mrclient.files.reader import FileReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

READ_BYTES = 8 * MIB
MAX_CHUNKS_IN_FLIGHT = 4
MAX_BUFFERED_BYTES = 128 * MIB
"""A writer holds at most this in memory, or one chunk if that is larger."""
HUGE_PAGE_BYTES = 2 * MIB


class FileWriter(io.BufferedIOBase):
    """A file that is open for writing. It appears, or the append takes effect, on `close`.

    Any other end leaves no trace. A `close` that returns has stored the file, unless its caller
    had asked to `abort`.
    """

    mode = "wb"
    claims_seekable = False  # See TextWriter.
    _lease = ""  # Until the NameNode has granted one.
    _failure = ""  # What stopped the write, if anything did.

    def __init__(self, client: ChunkClient, leases: LeaseKeeper, request: BeginWrite) -> None:
        grant = client.caller.ask(NAMENODE, request)
        leases.keep(request.lease)
        self.path, self.chunk_size = request.path, grant.chunk_size
        self._client, self._leases, self._lease = client, leases, request.lease
        self._in_flight = _InFlight(client, grant.chunk_size)
        self._buffer = _new_buffer(grant.chunk_size)
        self._buffer_offset, self._filled = grant.offset, 0
        if grant.tail:  # An append writes a short last chunk again, with the new bytes after it.
            with FileReader(client, grant.tail) as old_content:
                old_content.seek(grant.offset)
                self.write_from(old_content)
        self._size_before = self.tell() if grant.tail else None

    def write_from(
        self,
        source: io.RawIOBase | io.BufferedIOBase,
        progress: Callable[[int], object] = lambda size: None,
    ) -> None:
        """Write all that `source` has left, reading it straight into the chunk's buffer."""
        with self._all_or_nothing():
            while (size := source.readinto(self._buffer[self._filled :][:READ_BYTES])) != 0:
                if size is None:
                    raise BlockingIOError("the input is in non-blocking mode")
                self._filled += size
                progress(size)
                if self._filled == self.chunk_size:
                    self._send_full_chunk()

    def write(self, data: "ReadableBuffer") -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with self._all_or_nothing():
            while rest:
                room = self._buffer[self._filled :][: len(rest)]
                room[:] = rest[: len(room)]
                self._filled += len(room)
                rest = rest[len(room) :]
                if self._filled == self.chunk_size:
                    self._send_full_chunk()
        return size

    def close(self) -> None:
        if self.closed:
            self.raise_if_failed()
            return
        if self.tell() == self._size_before:
            self.abort()  # Nothing was appended, so the old tail need not be rewritten.
            return
        self.drain()
        with self._all_or_nothing():
            self._client.caller.ask(NAMENODE, FinishWrite(self._lease, self.tell()))
        self._release()

    def drain(self) -> None:
        """Send the chunk that is filling, wait until all are sealed, and free their memory."""
        with self._all_or_nothing():
            if self._filled:
                self._client.write(self._take_chunk())
            self._in_flight.wait_for_all()
            self._buffer = _new_buffer(self.chunk_size)

    def _send_full_chunk(self) -> None:
        self._in_flight.start_write(self._take_chunk())
        self._buffer = self._in_flight.free_buffer()

    def _take_chunk(self) -> Outgoing:
        """What has been filled, as a chunk. The next one starts where this ends."""
        chunk = Outgoing(self._lease, self.path, self._buffer_offset, self._buffer[: self._filled])
        self._buffer_offset, self._filled = self.tell(), 0
        return chunk

    def tell(self) -> int:
        return self._buffer_offset + self._filled

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.claims_seekable

    # When a write goes wrong

    def abort(self) -> None:
        """Give the write up. The file stays as it was, or does not come to be."""
        if not self.closed:
            self._release()
            with suppress(DfsError):  # Failing that, the lease runs out, with the same effect.
                self._client.caller.ask(NAMENODE, AbortWrite(self._lease), retry_s=0, timeout_s=1)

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

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Store the file, unless the `with` block failed."""
        if error is not None and is_failure(error):
            self.fail(error)
            if not isinstance(error, GeneratorExit):  # Python swallows that, so `close` must tell.
                return
        self.close()

    def __del__(self) -> None:
        # Python would close it. But it may be the wreck of a program that failed half way.
        if self._lease and not self.closed:
            self._release()
            message = f"{self.path} was never closed, so it was not written; use `with`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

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
        self._in_flight.abandon()
        self._buffer = memoryview(b"")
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

    __exit__ = FileWriter.__exit__

    def __del__(self) -> None:
        """Leaves it to the writer, which refuses to publish a file that no one closed."""


def is_failure(error: BaseException | None) -> bool:
    """Whether a file that is open when this is raised may be unfinished.

    Python also raises at the end of an iterator, and to end a program that has succeeded.
    """
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None and not isinstance(error, StopIteration | StopAsyncIteration)


# Tuning. Sending each full chunk in turn, from one bytearray, would store the same.


class _InFlight:
    """The full chunks that are on their way, each in a thread, and the bound on their memory."""

    def __init__(self, client: ChunkClient, chunk_size: int) -> None:
        self._client, self._chunk_size = client, chunk_size
        self._most_buffers = min(MAX_CHUNKS_IN_FLIGHT, MAX_BUFFERED_BYTES // chunk_size) or 1
        self._threads = ThreadPoolExecutor(self._most_buffers, "write")
        self._writes: deque[tuple[Future[None], memoryview]] = deque()

    def start_write(self, chunk: Outgoing) -> None:
        self._writes.append((self._threads.submit(self._client.write, chunk), chunk.data))

    def free_buffer(self) -> memoryview:
        """A new one, or at the bound that of the oldest chunk, once it is sealed."""
        if len(self._writes) < self._most_buffers:
            return _new_buffer(self._chunk_size)
        oldest, buffer = self._writes.popleft()
        oldest.result()
        return buffer

    def wait_for_all(self) -> None:
        while self._writes:
            self._writes.popleft()[0].result()

    def abandon(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._writes.clear()


def _new_buffer(size: int) -> memoryview:
    """A chunk's buffer. Unlike a bytearray it takes memory as it fills, which suits small files."""
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux" and size > HUGE_PAGE_BYTES:
        with suppress(OSError):  # A kernel may lack huge pages, which only spare page faults.
            buffer.madvise(mmap.MADV_HUGEPAGE, HUGE_PAGE_BYTES)
    return memoryview(buffer)
