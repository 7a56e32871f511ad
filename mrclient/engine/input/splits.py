"""Dividing a job's input among map tasks, by sizes alone.

The number of cores or slots plays no part, since a combiner or a mapper with state may give other
bytes for other splits, and a job must give the same bytes wherever it runs.

A cut may fall in the middle of a line. `lines` makes that harmless: a record belongs to the piece
in which it starts.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from math import ceil

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile, Piece
from mrclient.engine.input.compression import format_named

Split = tuple[Piece, ...]
SizedFiles = Sequence[tuple[InputFile, Sequence[int]]]
"""Files, each with the sizes of its chunks."""

SMALL_FILE_BYTES = 1 << 20
"""Mapping less than this takes little longer than starting a task."""
FEWEST_SPLITS = 3
"""A chunk usually has three replicas, so three tasks can read it at once, each beside its data."""
HANDFUL = 16
"""Up to this many small files get a task each. More are packed into about this many tasks."""
PACK_BYTES = 32 << 20
OPENING_COST_BYTES = 16 << 10
"""Opening a file counts as reading this much, which bounds the number of files in a pack."""


def plan_splits(
    files: SizedFiles, maps: int | None, min_split_bytes: int | None = None
) -> list[Split]:
    """One split for each map task, in the order of the input."""
    pieces = [piece for file, chunk_sizes in files for piece in _chunks(file, chunk_sizes)]
    if not pieces:
        # A mapper's init and final hooks may have something to say even about nothing.
        return [tuple(Piece(file, 0, 0) for file, _ in files[:1])]
    if maps is None:
        return _pack_small_files(_spread(pieces, min_split_bytes) if min_split_bytes else pieces)
    if maps >= len(pieces):
        return _subdivide(pieces, maps)
    return _share_out(pieces, max(maps, 1))


def is_compressed(file: InputFile) -> bool:
    """Whether its name says so. It can be decoded only from its first byte, so it is never cut."""
    return format_named(file.name) is not None and not file.is_decompressed


def _size(piece: Piece) -> int:
    return piece.end - piece.start


def _chunks(file: InputFile, chunk_sizes: Sequence[int]) -> list[Piece]:
    edges = [0, file.size] if is_compressed(file) else accumulate(chunk_sizes, initial=0)
    return [Piece(file, start, end) for start, end in pairwise(edges) if start < end]


def no_larger_than(max_bytes: int, splits: list[Split], most_splits: int) -> list[Split]:
    """Take apart each split that is too large. A compressed file stays whole."""

    def smaller(split: Split) -> Iterator[Split]:
        if sum(map(_size, split)) <= max_bytes:
            yield split
            return
        for piece in split:
            step = _size(piece) if is_compressed(piece.file) else max_bytes
            for start in range(piece.start, piece.end, step):
                yield (Piece(piece.file, start, min(start + step, piece.end)),)

    cut = list(islice(chain.from_iterable(map(smaller, splits)), most_splits + 1))
    if len(cut) > most_splits:
        raise JobError(f"splits of {max_bytes:,} bytes would need over {most_splits:,} map tasks")
    return cut


def _spread(pieces: list[Piece], min_split_bytes: int) -> list[Piece]:
    """Cut each chunk that holds so much of the input that cores would idle while it is mapped."""
    total_bytes, cut = sum(map(_size, pieces)), []
    for piece in pieces:
        wanted = ceil(_size(piece) * FEWEST_SPLITS / total_bytes)
        most = 1 if is_compressed(piece.file) else max(_size(piece) // min_split_bytes, 1)
        cut += _in_parts(piece, min(wanted, most))
    return cut


def _in_parts(piece: Piece, count: int) -> list[Piece]:
    edges = (piece.start + _size(piece) * part // count for part in range(count + 1))
    return [Piece(piece.file, start, end) for start, end in pairwise(edges)]


def _pack_small_files(pieces: list[Piece]) -> list[Split]:
    """Give each piece a task, unless starting the tasks would cost more than running them."""

    def is_small_file(piece: Piece) -> bool:
        return _size(piece) == piece.file.size < SMALL_FILE_BYTES

    costs = [_size(piece) + OPENING_COST_BYTES for piece in pieces if is_small_file(piece)]
    if len(costs) <= HANDFUL:
        return [(piece,) for piece in pieces]

    pack_bytes = min(sum(costs) / HANDFUL, PACK_BYTES)
    splits: list[list[Piece]] = []
    room = 0.0
    for piece in pieces:
        if room <= 0 or not is_small_file(piece):
            splits.append([])
            room = pack_bytes if is_small_file(piece) else 0
        splits[-1].append(piece)
        room -= _size(piece) + OPENING_COST_BYTES
    return [tuple(split) for split in splits]


def _subdivide(pieces: list[Piece], maps: int) -> list[Split]:
    """Cut within chunks, giving each further cut to the chunk whose parts are largest."""
    parts = [1] * len(pieces)
    largest = [(-float(_size(p)), i) for i, p in enumerate(pieces) if not is_compressed(p.file)]
    heapq.heapify(largest)
    for _ in range(maps - len(pieces)):
        if not largest or largest[0][0] == -1:  # Only single bytes are left.
            break
        index = largest[0][1]
        parts[index] += 1
        heapq.heapreplace(largest, (-_size(pieces[index]) / parts[index], index))
    return [(part,) for part in chain.from_iterable(map(_in_parts, pieces, parts))]


def _share_out(pieces: list[Piece], maps: int) -> list[Split]:
    """Give each task a stretch of whole chunks, as near to an even share as they allow."""
    splits: list[Split] = []
    bytes_left = sum(map(_size, pieces))
    start = 0
    for maps_left in range(maps, 0, -1):
        end, taken = start + 1, _size(pieces[start])
        last_end = len(pieces) - (maps_left - 1)
        while end < last_end and taken + _size(pieces[end]) / 2 <= bytes_left / maps_left:
            taken += _size(pieces[end])
            end += 1
        splits.append(_join_neighbours(pieces[start:end]))
        start, bytes_left = end, bytes_left - taken
    return splits


def _join_neighbours(pieces: list[Piece]) -> Split:
    joined = pieces[:1]
    for piece in pieces[1:]:
        last = joined[-1]
        if (last.file, last.end) == (piece.file, piece.start):
            joined[-1] = Piece(last.file, last.start, piece.end)
        else:
            joined.append(piece)
    return tuple(joined)
