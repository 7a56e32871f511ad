"""A run is a stretch of sorted records in a file: a spill, or one partition of a map's output.

It is a series of blocks, each a length and then a `Batch` in MessagePack: `[keys, values]`.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BufferedWriter, BytesIO, FileIO
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
from xxhash import xxh3_64

from dfswire.messages.tasks import Partition
from mrclient.engine.shuffle.records import Batch

BLOCK_BYTES = 128 << 10
"""A merge holds up to two blocks of each run. Only a single record can make a block larger."""
WRITE_BYTES = 256 << 10
"""The buffer of a file of runs, which spares each block two system calls."""

_LENGTH = struct.Struct("<Q")


@dataclass
class Run:
    """A run that is yet to be read: where it lies, in a file or in memory."""

    source: Path | bytes
    offset: int
    size: int
    owns_file: bool = False
    """If so, the file is a scratch file that holds only this run, and goes once that is read."""
    bytes_read: int = 0

    def read(self) -> Iterator[Batch]:
        """The records, a block at a time. No file is opened until the first is asked for."""
        source = self.source
        with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            stream.seek(self.offset)
            while self.bytes_read < self.size:
                (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
                self.bytes_read += _LENGTH.size + length
                # Not `Unpacker`, whose buffer has a limit of 100 MiB that one record may pass.
                yield Batch(*msgpack.unpackb(stream.read(length)))
        if self.owns_file and isinstance(source, Path):
            source.unlink()


class _CheckedFile(FileIO):
    """A file that checks before each write that the disk has room."""

    def __init__(self, path: Path, mode: str, check_room: Callable[[int], None]) -> None:
        super().__init__(path, mode)
        self._check_room = check_room

    def write(self, data: Any) -> int:
        """A little at a time, because other tasks fill the same disk between two checks."""
        part = memoryview(data)[:WRITE_BYTES]
        self._check_room(len(part))
        return super().write(part)


def open_run_file(path: Path, mode: str, check_room: Callable[[int], None]) -> BinaryIO:
    """A file to write runs to. All that the shuffle puts on disk goes through one."""
    return BufferedWriter(_CheckedFile(path, mode, check_room), WRITE_BYTES)


def write_run(batches: Iterable[Batch], stream: BinaryIO) -> Partition:
    """Append a run to the stream, and say where it lies and what its digest is."""
    offset, digest = stream.tell(), xxh3_64()
    # Its buffer only grows, so it lasts for one run. `default` is for subclasses, such as numpy's.
    packer = msgpack.Packer(strict_types=True, default=bytes)
    for block in (block for batch in batches for block in _as_blocks(batch, packer)):
        for data in _LENGTH.pack(len(block)), block:
            stream.write(data)
            digest.update(data)
    return Partition(offset, stream.tell() - offset, digest.digest())


def _as_blocks(batch: Batch, packer: msgpack.Packer) -> Iterator[bytes]:
    """Usually one. Encoding records is quicker than measuring them, so guess from the first."""
    size = len(batch) * sum(map(len, batch[0]))
    if size <= BLOCK_BYTES or len(batch) == 1:
        block = packer.pack([batch.keys, batch.values])
        if (size := len(block)) <= BLOCK_BYTES or len(batch) == 1:
            yield block
            return
    count = max(len(batch) * BLOCK_BYTES // size, 1)
    for start in range(0, len(batch), count):
        yield from _as_blocks(batch.part(start, start + count), packer)
