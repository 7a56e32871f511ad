"""Pairs in a file: the output of a task, a result, or the input made of one.

A frame is two lengths, the bytes by which parts are merged, and the pickled pair.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from mrclient.engine.shuffle.records import Record

_LENGTHS = struct.Struct("<QQ")


def frame(order: bytes, pickled_pair: bytes) -> bytes:
    return _LENGTHS.pack(len(order), len(pickled_pair)) + order + pickled_pair


def read_frames(stream: BinaryIO, start: int = 0, end: int | None = None) -> Iterator[Record]:
    """Those that start in the range. Only the frames before them tell where that is."""
    offset = 0
    while (end is None or offset < end) and (lengths := stream.read(_LENGTHS.size)):
        order_bytes, pair_bytes = _LENGTHS.unpack(lengths)
        if offset < start:
            stream.seek(order_bytes + pair_bytes, io.SEEK_CUR)
        else:
            yield stream.read(order_bytes), stream.read(pair_bytes)
        offset += _LENGTHS.size + order_bytes + pair_bytes
