"""A file's text as UTF-8, whatever it is stored as, and its records a block at a time."""

import codecs
import io
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import BinaryIO, ClassVar, NamedTuple

import polars as pl

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile, Piece
from dfswire.text import MIB
from mrclient.engine.input import compression
from mrclient.engine.input.lines import seek_first_line
from mrclient.tables.datastore.source import TableError

HEAD_BYTES = 256 << 10
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16's, which it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

MAX_RECORD_BYTES = 16 * MIB
"""Without a limit, one quote that is never closed would pull the rest of the file into memory."""
TOO_LONG = f"a record is longer than {MAX_RECORD_BYTES // MIB} MiB"

_LINE_FEED = ord("\n")


@dataclass(eq=False)
class Fault(Exception):
    """A bad record, placed within its block. Only a caller knows where that lies in the file."""

    lines_before: int
    why: str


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

    def ends_inside_quotes(self, lines: bytes, starts_inside: bool) -> bool:
        return False

    def cells(self, data: bytes, columns: Sequence[str] | None) -> Cells:
        """`data` is whole records, and ends with a line feed. It is a `Fault` unless UTF-8."""
        lines = as_text(data).str.split("\n")[0][:-1].alias("line")
        return Cells(lines.str.strip_chars_end("\r").to_frame(), range(len(lines)))


class Block(NamedTuple):
    """Some whole records, as they stand in the text."""

    data: bytes
    start: int
    cut: int
    """No record starts from here to the block's end."""

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    @property
    def lines(self) -> int:
        return int((_codes(self.data) == _LINE_FEED).sum())

    @property
    def last_line_start(self) -> int:
        return self.start + self.data.rfind(b"\n", 0, -1) + 1

    def cells(self, syntax: Syntax, columns: Sequence[str] | None) -> Cells:
        data = self.data if self.data.endswith(b"\n") else self.data + b"\n"
        for number, line in enumerate(data.split(b"\n") if len(data) > MAX_RECORD_BYTES else ()):
            if len(line) >= MAX_RECORD_BYTES:  # Before its cut end can be blamed on the encoding.
                raise Fault(number, TOO_LONG)
        return syntax.cells(data, columns)


def read_blocks(text: BinaryIO, syntax: Syntax, start: int, end: int) -> Iterator[Block]:
    """The records that start in `range(start, end)`. The text stands at `start`, as does one."""
    while start < end:
        size = min(syntax.block_bytes, end - start)
        if not (data := _read_whole_lines(text, size)):
            return
        cut = start + min(size, len(data))
        if syntax.ends_inside_quotes(data, False):
            data += finish_quoted(text, syntax, MAX_RECORD_BYTES)
        yield Block(data, start, cut)
        start += len(data)


def _read_whole_lines(text: BinaryIO, min_bytes: int) -> bytes:
    lines = io.BytesIO(text.read(min_bytes))  # It grows in place, where `+` would copy the block.
    lines.seek(-1, io.SEEK_END)
    if lines.read() != b"\n":
        lines.write(text.readline(MAX_RECORD_BYTES))
    return lines.getvalue()


def finish_quoted(text: BinaryIO, syntax: Syntax, max_bytes: int) -> bytes:
    """Read on from a line that starts inside quotes."""
    rest = bytearray()
    while len(rest) < max_bytes and (line := text.readline(MAX_RECORD_BYTES)):
        rest += line
        if not syntax.ends_inside_quotes(line, True):
            break
    return bytes(rest)


def _codes(data: bytes) -> pl.Series:
    """Each byte's number. numpy spares a copy, but takes longer to import than a head to read."""
    if len(data) < MIB:
        return pl.Series([data]).cast(pl.List(pl.UInt8)).explode(empty_as_null=False)
    import numpy as np

    return pl.Series(np.frombuffer(data, np.uint8))


def as_text(data: bytes) -> pl.Series:
    """The block as the first of two strings, since polars copies a lone one for every search."""
    try:
        return _codes(data).implode().cast(pl.Binary).cast(pl.String).append(pl.Series([""]))
    except pl.exceptions.PolarsError:
        good = re.split("[\udc80-\udcff]", data.decode(errors="surrogateescape"), maxsplit=1)[0]
        why = 'this cannot be decoded; name the file\'s encoding, such as encoding="cp1252"'
        raise Fault(good.count("\n"), why) from None


def has(text: pl.Series, pattern: str) -> bool:
    return bool(text.str.contains(pattern)[0])


def is_spread_evenly(data: bytes, code: int, per_line: int) -> bool:
    """Whether each line has that many of the byte."""
    codes = _codes(data)
    is_end = codes.filter((codes == code) | (codes == _LINE_FEED)) == _LINE_FEED
    due = is_end.gather_every(per_line + 1, offset=per_line)
    return due.all() and len(due) == is_end.sum()


@dataclass(frozen=True)
class Layout:
    """How one file's text is stored, and where its records lie. Offsets are those of the text."""

    file: InputFile
    packing: compression.Format | None
    encoding: str = "utf-8"
    ends_lines_with_cr: bool = False
    syntax: Syntax = field(default_factory=Syntax)
    start: int = 0
    start_line: int = 1
    end: int = sys.maxsize

    @property
    def is_recoded(self) -> bool:
        return self.encoding != "utf-8" or self.ends_lines_with_cr

    @property
    def can_be_cut(self) -> bool:
        """Whether an offset in the file is also one in its text."""
        return not (self.packing or self.is_recoded)

    def share_of(self, piece: Piece) -> range:
        """Where the piece's records may start. If the text cannot be cut, the first has it all."""
        if self.can_be_cut:
            return range(max(piece.start, self.start), min(piece.end, self.end))
        return range(self.start, self.end) if piece.start == 0 < piece.end else range(0)

    @contextmanager
    def open(self, stream: BinaryIO, offset: int = 0) -> Iterator[tuple[BinaryIO, int]]:
        """The text, and where it stands: at the table's start, or at a line from `offset` on."""
        if self.can_be_cut:
            is_later, rest = offset > self.start, Piece(self.file, offset, self.file.size)
            yield stream, seek_first_line(stream, rest) if is_later else stream.seek(self.start)
            return
        stream.seek(0)
        name = self.file.name
        plain = compression.decompressed(stream, self.packing, name) if self.packing else stream
        # Undecodable bytes become invalid UTF-8, to be refused where their line is known.
        newline = None if self.ends_lines_with_cr else ""
        decoded = io.TextIOWrapper(plain, self.encoding, "surrogateescape", newline)
        utf8 = iter(lambda: decoded.read(HEAD_BYTES).encode(errors="surrogatepass"), b"")
        try:
            text = compression.as_stream(utf8) if self.is_recoded else plain
            yield text, len(text.read(self.start))
        except JobError as error:
            raise TableError(str(error.strerror), error.filename) from None
        except UnicodeError as error:
            raise TableError(f"is not {self.encoding} text: {error}", name) from None
        finally:
            if not decoded.closed:
                decoded.detach()  # Or it would close the caller's stream.

    def head(self, stream: BinaryIO) -> bytes:
        with self.open(stream) as (text, _):
            return text.read(HEAD_BYTES)

    def error(self, lines_before: int, why: str) -> TableError:
        return TableError(why, f"{self.file.name}:{self.start_line + lines_before}")


def as_stored(stream: BinaryIO, file: InputFile, encoding: str | None) -> Layout:
    """The layout of a file's whole text, but for a byte-order mark."""
    packing = compression.format_of(stream, file)
    layout = Layout(file, compression.ONE_ZIPPED if packing is compression.ZIP else packing)
    head = layout.head(stream)
    marked = next((name for bom, name in _BOMS.items() if head.startswith(bom)), None)
    layout = replace(layout, encoding=codecs.lookup(marked or encoding or "utf-8").name)
    head = layout.head(stream) if layout.is_recoded else head
    has_cr = b"\r" in head.partition(b"\n")[0].rstrip(b"\r")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    return replace(layout, ends_lines_with_cr=has_cr, start=start)
