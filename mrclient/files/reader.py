"""Reading a file: find the chunk that holds an offset, and have the replica reader fetch it."""

import io
import os
from bisect import bisect_right
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import cycle
from operator import attrgetter
from typing import TYPE_CHECKING

from dfswire.cluster.home import NAMENODE
from dfswire.errors import BadRequest, DataUnavailable, NotFound
from dfswire.messages.chunks import LocatedChunk
from dfswire.messages.files import LocateChunks, OpenedFile
from dfswire.replicas.checksums import SEGMENT_BYTES
from dfswire.replicas.reader import ReplicaReader
from dfswire.rpc.client import Caller, pauses
from dfswire.rpc.network import CLIENT
from dfswire.text import MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


COPY_BYTES = 8 * MIB


class FileReader(io.RawIOBase):
    """The file as it was when opened. Later appends do not show, and renames do not matter.

    It has no `name`, because libraries take that for a local path and open it themselves.
    """

    mode = "rb"

    def __init__(self, caller: Caller, replicas: ReplicaReader, opened: OpenedFile) -> None:
        self.status = opened.status
        self._caller = caller
        self._replicas = replicas
        self._chunks = opened.chunks
        self._position = 0

    def __repr__(self) -> str:
        return f"<FileReader {self.status.path!r}>"

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._require_open()
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.status.size}
        if whence not in origins:
            raise BadRequest(f"whence must be 0, 1 or 2, not {whence}", self.status.path)
        position = origins[whence] + offset
        if position < 0:
            raise BadRequest("cannot seek to before the start", self.status.path)
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read_range(self._position, self.status.size)

    def read_range(self, start: int, end: int) -> bytes:
        self.seek(start)
        content = bytearray(max(0, min(end, self.status.size) - start))
        rest = memoryview(content)
        while rest:
            rest = rest[self.readinto(rest) :]
        return bytes(content)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._require_open()
        view = memoryview(buffer).cast("B")[: max(0, self.status.size - self._position)]
        if not view:
            return 0
        try:
            count = self._read_within(self._current_chunk(), view)
        except DataUnavailable:
            count = self._read_afresh(view)
        self._position += count
        return count

    def copy_range(
        self,
        start: int,
        end: int,
        write: Callable[[memoryview], object],
        advance: Callable[[int], object] = lambda size: None,
    ) -> None:
        self.seek(start)
        with closing(self._pieces(min(end, self.status.size))) as pieces:
            for piece in pieces:
                write(piece)
                advance(len(piece))

    def _pieces(self, end: int) -> Generator[memoryview, None, None]:
        """While one is in use, a thread reads the next into the other of two buffers."""
        size = min(COPY_BYTES, max(0, end - self._position))
        buffers = cycle(memoryview(bytearray(size)) for _ in range(2))

        def next_piece() -> memoryview:
            buffer = next(buffers)[: end - self._position]
            return buffer[: self.readinto(buffer)]

        piece = next_piece()
        if self._position < end:
            from concurrent.futures import ThreadPoolExecutor  # Slow to import, for a small file.

            thread = ThreadPoolExecutor(1, "read-ahead")
            try:
                while self._position < end:
                    coming = thread.submit(next_piece)
                    yield piece
                    piece = coming.result()
            finally:
                thread.shutdown(wait=False)  # It may be waiting for a silent node.
        if piece:
            yield piece

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError(f"{self.status.path} is closed")

    def _read_afresh(self, view: memoryview) -> int:
        """The replicas may have moved since we asked, or their nodes may just be restarting."""
        for _ in pauses(self._caller.home.timers.stale_s):
            self._chunks = []
            chunk = self._current_chunk()
            try:
                return self._read_within(chunk, view)
            except DataUnavailable as error:
                fault = str(error)
            if chunk.holders and all(h.state in ("dead", "damaged") for h in chunk.holders):
                break
        raise DataUnavailable(fault, self.status.path)

    def _read_within(self, chunk: LocatedChunk, view: memoryview) -> int:
        """Only whole segments can be verified, so a part of one is read into a spare buffer."""
        offset = self._position - chunk.offset
        if offset == 0 < chunk.offset and self._is_a_task_straying(chunk):
            view = view[:SEGMENT_BYTES]
        skip, left = offset % SEGMENT_BYTES, chunk.size - offset
        direct = left if len(view) >= left else len(view) - len(view) % SEGMENT_BYTES
        if direct and not skip:
            self._replicas.read_into(view[:direct], chunk, offset)
            return direct
        segment = memoryview(bytearray(min(SEGMENT_BYTES, left + skip)))
        self._replicas.read_into(segment, chunk, offset - skip)
        wanted = segment[skip : skip + len(view)]
        view[: len(wanted)] = wanted
        return len(wanted)

    def _is_a_task_straying(self, chunk: LocatedChunk) -> bool:
        """A task that enters a chunk on another node mostly wants just the end of its last line."""
        me = self._caller.name
        return me != CLIENT and all(holder.node.name != me for holder in chunk.holders)

    def _current_chunk(self) -> LocatedChunk:
        index = bisect_right(self._chunks, self._position, key=attrgetter("offset")) - 1
        if index >= 0 and self._position < self._chunks[index].offset + self._chunks[index].size:
            return self._chunks[index]
        request = LocateChunks(self.status.id, self._position, self._caller.name)
        try:
            self._chunks = self._caller.ask(NAMENODE, request)
        except NotFound as error:
            raise NotFound(str(error), self.status.path) from None
        return self._chunks[0]


# Finding where a file's first lines end and its last lines start, reading no more than that.


def first_lines_end(file: FileReader, lines: int) -> int:
    file.seek(0)
    while lines and (data := file.read(SEGMENT_BYTES)):
        *whole, rest = data.split(b"\n", min(lines, SEGMENT_BYTES))
        lines -= len(whole)
        if not lines:
            return file.tell() - len(rest)
    return file.tell()


def last_lines_start(file: FileReader, lines: int) -> int:
    if not lines:
        return file.status.size
    end = file.status.size - 1  # A break in the last byte ends the last line, and starts none.
    while end > 0:
        start, data = max(0, end - SEGMENT_BYTES), bytearray()
        file.copy_range(start, end, data.extend)
        rest, *whole = data.rsplit(b"\n", min(lines, SEGMENT_BYTES))
        lines -= len(whole)
        if not lines:
            return start + len(rest) + 1
        end = start
    return 0
