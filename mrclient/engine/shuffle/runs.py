"""A run is a stretch of sorted records in a file: a spill, or one partition of a map's output.

It is a series of blocks, each a length and then a MessagePack list of records. Where a block ends
depends only on the records, so the same records always make the same bytes and the same digest.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from msgspec import msgpack
from xxhash import xxh3_64

from dfswire.messages.tasks import Partition
from mrclient.engine.shuffle.records import BATCH_BYTES, RECORD_OVERHEAD_BYTES, Batch

_LENGTH = struct.Struct("<Q")
_decode_block = msgpack.Decoder(Batch).decode


@dataclass
class Run:
    source: Path | bytes
    offset: int
    size: int
    owns_file: bool = False
    """If so, the file is removed once it has been read."""
    bytes_read: int = 0

    def read(self) -> Iterator[Batch]:
        """The records, a block at a time. No file is opened until the first is asked for."""
        source = self.source
        with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            stream.seek(self.offset)
            while self.bytes_read < self.size:
                (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
                self.bytes_read += _LENGTH.size + length
                yield _decode_block(stream.read(length))
        if self.owns_file and isinstance(source, Path):
            source.unlink()


def write_run(batches: Iterable[Batch], stream: BinaryIO) -> Partition:
    offset, digest = stream.tell(), xxh3_64()
    for block in _blocks(batches):
        encoded = msgpack.encode(block)
        for data in _LENGTH.pack(len(encoded)), encoded:
            stream.write(data)
            digest.update(data)
    return Partition(offset, stream.tell() - offset, digest.digest())


def _blocks(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Regroup records so that each block ends with the record that takes it to `BATCH_BYTES`."""
    block: Batch = []
    room = BATCH_BYTES
    for batch in batches:
        sizes = [len(key) + len(value) + RECORD_OVERHEAD_BYTES for key, value in batch]
        bytes_before = list(accumulate(sizes, initial=0))
        start = 0
        while (end := bisect_left(bytes_before, bytes_before[start] + room)) <= len(batch):
            yield block + batch[start:end]
            block, room, start = [], BATCH_BYTES, end
        block += batch[start:]
        room -= bytes_before[-1] - bytes_before[start]
    if block:
        yield block
