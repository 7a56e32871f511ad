"""Checksums: an xxh3 for each 64 KiB *segment* of a chunk, made by the writer and checked by all.

A chunk's *digest* is the checksum of its checksums. The NameNode keeps it.
"""

from xxhash import xxh3_64_digest

from dfswire.text import KIB

SEGMENT_BYTES = 64 * KIB
CHECKSUM_BYTES = 8


def checksums_size(chunk_size: int) -> int:
    return -(-chunk_size // SEGMENT_BYTES) * CHECKSUM_BYTES


def segment_checksums(data: bytes | memoryview) -> bytes:
    view = memoryview(data)
    starts = range(0, len(view), SEGMENT_BYTES)
    return b"".join([xxh3_64_digest(view[start : start + SEGMENT_BYTES]) for start in starts])


def chunk_digest(checksums: bytes | memoryview) -> bytes:
    return xxh3_64_digest(checksums)


def sound_bytes(data: bytes | memoryview, offset: int, checksums: bytes) -> int:
    """How much of `data`, which starts at `offset`, precedes the first bad segment."""
    actual = segment_checksums(data)
    first = offset // SEGMENT_BYTES * CHECKSUM_BYTES
    expected = checksums[first : first + len(actual)]
    if actual == expected:
        return len(data)
    return next(
        at // CHECKSUM_BYTES * SEGMENT_BYTES
        for at in range(0, len(actual), CHECKSUM_BYTES)
        if actual[at : at + CHECKSUM_BYTES] != expected[at : at + CHECKSUM_BYTES]
    )
