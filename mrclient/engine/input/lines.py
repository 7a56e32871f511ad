"""Reading the lines that belong to one piece of a file.

A line belongs to the piece in which it starts. So a reader skips the tail of a line that began
before its piece, and reads on past the piece's end to finish its own last line. Wherever the cuts
fall, each line is read by exactly one task.

A compressed file can be decoded only from its start, so all its lines belong to its first piece.
It has other pieces if its name hid what it is, which is why every reader looks at a file's start.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile, Piece, RecordPlace
from mrclient.engine.input.compression import Format, decompressed, format_of

BLOCK_BYTES = 128 << 10
QUOTED_BYTES = 300


@dataclass(frozen=True)
class LineBlock:
    """Some whole lines, as they stand in the file. Only a file's last line may lack its LF."""

    data: bytes
    file: InputFile
    counted_from_offset: int
    lines_before: int
    line_count: int

    def lines(self) -> list[bytes]:
        """Each line without its trailing CRs and LF."""
        lines = self.data.removesuffix(b"\n").split(b"\n")
        return [line.rstrip(b"\r") for line in lines] if b"\r" in self.data else lines

    def text_lines(self) -> list[str]:
        if b"\r" not in self.data:
            try:
                return self.data.decode().removesuffix("\n").split("\n")
            except UnicodeDecodeError:
                pass  # One Latin-1 line must not change how its neighbours are read.
        return list(map(decode_text, self.lines()))

    def place(self, index: int) -> RecordPlace:
        text = excerpt(self.lines()[index])
        return RecordPlace(self.file, self.counted_from_offset, self.lines_before + index, text)


def decode_text(line: bytes) -> str:
    """UTF-8 if it is that, and otherwise Latin-1, in which any bytes are valid."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")


def excerpt(data: bytes) -> str:
    """Enough of a record or key to recognise it in a message."""
    text = data[:QUOTED_BYTES].decode(errors="backslashreplace")
    return text + "..." if len(data) > QUOTED_BYTES else text


def read_blocks(stream: BinaryIO, piece: Piece) -> Iterator[LineBlock]:
    """The lines that start in the piece."""
    if piece.start < piece.end:
        yield from read_blocks_as(format_of(stream, piece.file, piece.start == 0), stream, piece)


def read_blocks_as(format: Format | None, stream: BinaryIO, piece: Piece) -> Iterator[LineBlock]:
    """The same, for a caller that already knows the file's format."""
    first_offset = 0 if format else seek_first_line(stream, piece)
    lines_before = 0
    for data in _read_compressed(stream, piece, format) if format else _read_plain(stream, piece):
        line_count = data.count(b"\n") + (not data.endswith(b"\n"))
        yield LineBlock(data, piece.file, first_offset, lines_before, line_count)
        lines_before += line_count


def seek_first_line(stream: BinaryIO, piece: Piece) -> int:
    """Go to the first line that starts in the piece, or to the piece's end if none does."""
    if piece.start == 0:
        return stream.seek(0)
    # Only the byte before the piece can tell whether a line starts on its first byte.
    offset = stream.seek(piece.start - 1)
    while offset < piece.end:
        skipped = stream.readline(min(BLOCK_BYTES, piece.end - offset))
        offset += len(skipped)
        if not skipped or skipped.endswith(b"\n"):
            break
    return offset


def _read_plain(stream: BinaryIO, piece: Piece) -> Iterator[bytes]:
    while (bytes_left := piece.end - stream.tell()) > 0:
        data = stream.read(min(BLOCK_BYTES, bytes_left))
        if not data:
            raise JobError("the file is shorter than when the job began", piece.file.name)
        yield _finish_line(data, stream)


def _read_compressed(stream: BinaryIO, piece: Piece, format: Format) -> Iterator[bytes]:
    if piece.start == 0:
        with decompressed(stream, format, piece.file.name) as text:
            while data := text.read(BLOCK_BYTES):
                yield _finish_line(data, text)


def _finish_line(data: bytes, stream: BinaryIO) -> bytes:
    return data if data.endswith(b"\n") else data + stream.readline()
