"""The file reader: a Python stream over a DFS file. `read_core.py` in `dfswire` finds its bytes."""

import io
import os
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import cycle
from typing import TYPE_CHECKING

from dfswire.errors import BadRequest
from dfswire.messages.files import OpenedFile
from dfswire.replicas.checksums import SEGMENT_BYTES
from dfswire.replicas.client import ChunkClient
from dfswire.replicas.read_core import FileReadCore
from dfswire.text import MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

COPY_BYTES = 8 * MIB


class FileReader(io.RawIOBase):
    """An open file, as it was when opened. Later appends do not show, and renames do not matter.

    It has no `name`, because libraries take that for a local path and open it themselves.
    """

    mode = "rb"

    def __init__(self, client: ChunkClient, opened: OpenedFile) -> None:
        self.status = opened.status
        self._client = client
        self._core = FileReadCore(client.read_core, opened)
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
        count = self._client.run(self._core.read(view, self._position))
        self._position += count
        return count

    def copy_range(
        self,
        start: int,
        end: int,
        write: Callable[[memoryview], object],
        advance: Callable[[int], object] = lambda size: None,
    ) -> None:
        """Hand a range to `write`, piece by piece. A piece is valid only during its call."""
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


def first_lines_end(file: FileReader, lines: int) -> int:
    """The offset at which a file's first lines end. It reads no further, as `head` would."""
    file.seek(0)
    while lines and (data := file.read(SEGMENT_BYTES)):
        *whole, rest = data.split(b"\n", min(lines, SEGMENT_BYTES))
        lines -= len(whole)
        if not lines:
            return file.tell() - len(rest)
    return file.tell()


def last_lines_start(file: FileReader, lines: int) -> int:
    """The offset at which a file's last lines start. It reads backwards, as `tail` would."""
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
