"""Reading the records that start in a stretch of text, a block at a time."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, ClassVar, NamedTuple

import polars as pl

from dfswire.text import KIB, MIB
from mrclient.tables.datastore.text.utf8 import Storage

MAX_RECORD_BYTES = 16 * MIB
"""Without a limit, one quote that is never closed would pull the rest of the file into memory."""
TOO_LONG = f"a record is longer than {MAX_RECORD_BYTES // MIB} MiB"


class Fault(Exception):
    """Something is wrong with a record. Only a caller can know where its block lies."""

    def __init__(self, lines_before: int, why: str) -> None:
        super().__init__(lines_before, why)
        self.lines_before = lines_before
        self.why = why


@dataclass(frozen=True)
class Cells:
    """A block's rows, as text."""

    table: pl.DataFrame
    lines_before: Sequence[int] | pl.Series
    """For each row, counted from the start of the block."""
    strings: Mapping[str, pl.Series] = field(default_factory=dict)
    """The cells that the format itself marks as strings."""
    names: Sequence[str] = ()
    """Where records name their own fields, every name that occurs."""


class Syntax:
    """How records are written. This one is plain text: each line is a record of one cell."""

    columns: tuple[str, ...] = ("line",)
    block_bytes: ClassVar[int] = 6 * MIB

    def simplest_for(self, data: bytes) -> "Syntax":
        """One that reads these bytes as this one does, perhaps with less work."""
        return self

    def ends_inside_quotes(self, lines: bytes, starts_inside: bool) -> bool:
        return False

    def cells(self, data: bytes, columns: Sequence[str] | None) -> Cells:
        """`data` is whole records, and ends with a line feed. It is a `Fault` unless UTF-8."""
        require_utf8(data)
        lines = pl.Series("line", split_lines(data), pl.Binary).cast(pl.String)
        return Cells(lines.str.strip_chars_end("\r").to_frame(), range(len(lines)))


@dataclass(frozen=True)
class Layout:
    """Where one file's records lie, and how they are written. Offsets are those of its text."""

    size: int
    storage: Storage
    syntax: Syntax
    start: int
    start_line: int
    end: int


class Block(NamedTuple):
    data: bytes
    syntax: Syntax
    start: int
    cut: int
    """No record starts from here to the block's end."""

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    @property
    def lines(self) -> int:
        return count_lines(self.data)

    @property
    def last_line_start(self) -> int:
        return self.start + self.data.rfind(b"\n", 0, -1) + 1

    def cells(self, columns: Sequence[str] | None) -> Cells:
        data = self.data if self.data.endswith(b"\n") else self.data + b"\n"
        if len(self.data) > MAX_RECORD_BYTES:
            split_lines(data)  # Refuses a long line before its cut end is blamed on the encoding.
        return self.syntax.cells(data, columns)


def read_blocks(
    text: BinaryIO, syntax: Syntax, start: int, end: int, block_bytes: int | None = None
) -> Iterator[Block]:
    """The records that start in `range(start, end)`. The text stands at `start`, as does one."""
    while start < end:
        size = min(block_bytes or syntax.block_bytes, end - start)
        if not (data := _read_whole_lines(text, size)):
            return
        cut, simplest = start + min(size, len(data)), syntax.simplest_for(data)
        if simplest.ends_inside_quotes(data, False):
            data += finish_quoted_record(text, syntax, MAX_RECORD_BYTES)
        yield Block(data, simplest, start, cut)
        start += len(data)


def _read_whole_lines(text: BinaryIO, min_bytes: int) -> bytes:
    lines = io.BytesIO(text.read(min_bytes))  # It grows in place, where `+` would copy the block.
    lines.seek(-1, io.SEEK_END)
    if lines.read() != b"\n":
        lines.write(text.readline(MAX_RECORD_BYTES))
    return lines.getvalue()


def finish_quoted_record(text: BinaryIO, syntax: Syntax, max_bytes: int) -> bytes:
    """Read on from a line that starts inside quotes."""
    rest = bytearray()
    while len(rest) < max_bytes and (line := text.readline(MAX_RECORD_BYTES)):
        rest += line
        if not syntax.ends_inside_quotes(line, True):
            break
    return bytes(rest)


def split_lines(data: bytes) -> list[bytes]:
    lines = data.split(b"\n")[:-1]
    if len(data) > MAX_RECORD_BYTES:
        for number, line in enumerate(lines):
            if len(line) >= MAX_RECORD_BYTES:
                raise Fault(number, TOO_LONG)
    return lines


def require_utf8(data: bytes) -> None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError as error:
        why = 'this cannot be decoded; name the file\'s encoding, such as encoding="cp1252"'
        raise Fault(data.count(b"\n", 0, error.start), why) from None


# Questions about every byte of a block, which numpy answers several times as fast as `bytes`.
#
# It is imported late, because that takes longer than a client needs to read the head of a table.


_RETURN, _LINE_FEED = b"\r\n"
_STRETCH_BYTES = 512 * KIB
"""This much, and the result of comparing it, fit the processor's cache."""


def count(data: bytes, code: int) -> int:
    if len(data) <= _STRETCH_BYTES:
        return data.count(code)
    import numpy as np

    codes, starts = np.frombuffer(data, np.uint8), range(0, len(data), _STRETCH_BYTES)
    return sum(int(np.count_nonzero(codes[at : at + _STRETCH_BYTES] == code)) for at in starts)


def count_lines(data: bytes) -> int:
    return count(data, _LINE_FEED)


def has_return_within_a_line(data: bytes) -> bool:
    if _RETURN not in data:
        return False
    import numpy as np

    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-1] == _RETURN) & (codes[1:] != _LINE_FEED)).any())


def is_spread_evenly(data: bytes, code: int, per_line: int) -> bool:
    """Whether each line has that many of the byte, given that the total is right."""
    import numpy as np

    codes = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == _LINE_FEED)[:-1] + 1)
    # The narrowest sums are the fastest. One that wraps hides nothing, given the total.
    is_code = (codes == code).view(np.uint8)
    sums = np.add.reduceat(is_code, starts, dtype=np.min_scalar_type(per_line))
    return bool((sums == per_line).all())
