"""A map task's input: the pieces of its split, each with a stream of its file."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from dfswire.messages.tasks import Piece
from mrclient.engine import counters
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.input.lines import LineBlock, read_blocks
from mrclient.engine.total_order import read_windows

OpenPieces = Iterable[tuple[Piece, BinaryIO]]
"""Each stream is closed when the next piece is taken."""


def lines_of_each_piece(attempt: TaskAttempt, pieces: OpenPieces) -> Iterator[Iterable[LineBlock]]:
    """Each piece's lines, to be mapped apart, so that packing files in a task changes no answer."""
    if not attempt.task.split:
        yield ()
    for pieces_done, (piece, stream) in enumerate(pieces):
        yield _counted_blocks(stream, piece, pieces_done, attempt)


def note_progress(attempt: TaskAttempt, pieces_done: int, stream: BinaryIO) -> None:
    attempt.fence.check()  # Before the next read.
    split = attempt.task.split
    piece = split[pieces_done]
    fraction_read = (stream.tell() - piece.start) / (piece.end - piece.start or 1)
    attempt.fraction_done = (pieces_done + min(max(fraction_read, 0.0), 1.0)) / len(split)


def _counted_blocks(
    stream: BinaryIO, piece: Piece, pieces_done: int, attempt: TaskAttempt
) -> Iterator[LineBlock]:
    windows = piece.windows
    for block in read_windows(stream, piece, windows) if windows else read_blocks(stream, piece):
        attempt.count(counters.MAP_INPUT_RECORDS, block.line_count)
        attempt.count(counters.MAP_INPUT_BYTES, len(block.data))
        yield block
        attempt.working_on = None  # No line is to blame if the next read fails.
        note_progress(attempt, pieces_done, stream)
