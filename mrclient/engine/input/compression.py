"""Compressed input: telling a file's format, and decoding it to its end or refusing it by name.

A file's first bytes say what it is, since a pipe has no name and a name can be wrong. The suffix
decides only when they say nothing, so that a damaged `.gz` file is never taken for text.

The libraries' own file readers are not used, because some stop without a word at bytes that they
do not understand. Here every byte belongs to a whole stream, or is a zero that pads one.
The libraries outside Python's own are imported when a file needs them, so a task starts no slower.
"""

import bz2
import codecs
import io
import lzma
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from os.path import splitext
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, cast

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile
from dfswire.text import KIB, MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SIGNATURE_BYTES = KIB
PROBE_BYTES = 256 * KIB
"""A file's format never depends on more of it than this."""
READ_BYTES = 64 * KIB
MAX_BLOCK_BYTES = 64 * MIB
"""Hadoop's blocks are decoded whole. By default they have 256 KiB."""
CUT_SHORT = "it is cut short, or ends with something else"


class Format(NamedTuple):
    """A way to store data other than as plain text."""

    name: str
    signature: bytes
    """A regular expression for a file's first bytes."""
    decode: Callable[[BinaryIO], Iterator[bytes]] | None = None
    """Yields the text in parts of bounded size. A format without one is refused."""
    suffixes: tuple[str, ...] = ()
    confirmed_by: Literal["trial", "suffix"] | None = None
    """What else must agree, if text in some encoding could have the signature too."""
    advice: str = "unpack it first"


class _Undecodable(Exception):
    """A fault in the file's bytes, and not in the disk or network that gave them."""


def format_of(stream: BinaryIO, file: InputFile, reads_ahead: bool = True) -> Format | None:
    """A file's format, or None for plain text. A reader of a far piece wants nothing read ahead."""
    if file.is_decompressed or not file.size:
        return None
    return _by_content(stream, suffix_of(file.name), reads_ahead) or format_named(file.name)


def suffix_of(name: str) -> str:
    return splitext(name)[1].lower()


def format_named(name: str) -> Format | None:
    """The format that we would decode the file as, if there were only its name to go by."""
    return _BY_SUFFIX.get(suffix_of(name))


def decompressed(stream: BinaryIO, format: Format, name: str) -> BinaryIO:
    """The text in a file. Reading it raises a `JobError` that names the file, if it must."""
    return as_stream(_text_of(stream, format, name))


def as_stream(parts: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Parts(parts), READ_BYTES)


def _by_content(stream: BinaryIO, suffix: str = "", reads_ahead: bool = True) -> Format | None:
    head = _head(stream, reads_ahead)
    if _is_text(head):
        return None
    for format in FORMATS:
        if re.match(format.signature, head, re.DOTALL) and (
            format.confirmed_by is None
            or (format.confirmed_by == "suffix" and suffix in format.suffixes)
            or (format.confirmed_by == "trial" and _begins_to_decode(stream, format))
        ):
            return format
    return None


def _head(stream: BinaryIO, reads_ahead: bool = True) -> bytes:
    stream.seek(0)
    read = stream.read if reads_ahead else cast(io.BufferedIOBase, stream).read1
    return _at_least(SIGNATURE_BYTES, iter(partial(read, SIGNATURE_BYTES), b""))[:SIGNATURE_BYTES]


def _is_text(head: bytes) -> bool:
    """Whether it is UTF-8 without a NUL, as the start of no compressed file is."""
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False


def _begins_to_decode(stream: BinaryIO, format: Format) -> bool:
    assert format.decode
    stream.seek(0)
    probe = stream.read(PROBE_BYTES)
    parts = format.decode(io.BytesIO(probe))
    try:
        _at_least(SIGNATURE_BYTES, parts)
        if b"\0" not in probe:  # Text that repeats can pass for deflate, up to the checksum.
            deque(parts, maxlen=0)
    except _Undecodable:
        return False
    return True


def _at_least(size: int, parts: Iterator[bytes]) -> bytes:
    """The first parts, joined. It is shorter only if that is all of them."""
    start = bytearray()
    while len(start) < size and (part := next(parts, None)) is not None:
        start += part
    return bytes(start)


def _text_of(stream: BinaryIO, format: Format, name: str) -> Iterator[bytes]:
    if format.decode is None:
        raise JobError(f"is {format.name}, not text; {format.advice}", name)
    stream.seek(0)
    parts = format.decode(stream)
    try:
        start = _at_least(PROBE_BYTES, parts)
        if inner := _by_content(io.BytesIO(start)):
            raise JobError(f"is {inner.name} inside {format.name}; unpack it first", name)
        yield start
        yield from parts
    except _Undecodable as error:
        why = "it looks like plain text; if so, rename it" if _is_text(_head(stream)) else error
        raise JobError(f"cannot be decompressed as {format.name}: {why}", name) from None


class _Parts(io.RawIOBase):
    """Parts of any size, as one stream."""

    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts = filter(None, parts)
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        part = self._pending or memoryview(next(self._parts, b""))
        size = min(len(view), len(part))
        view[:size], self._pending = part[:size], part[size:]
        return size


# Formats that are streams, any number of which may follow each other in a file.


def _streams(new_decompressor: Callable[[], Any], file: BinaryIO) -> Iterator[bytes]:
    data = file.read(READ_BYTES)
    while data:
        decompressor = new_decompressor()
        while not decompressor.eof:
            text = _call_library(decompressor.decompress, data, READ_BYTES)
            # zlib hands back the input that it had no room to decode. The others keep it.
            data = getattr(decompressor, "unconsumed_tail", b"")
            if text:
                yield text
            elif not (decompressor.eof or (data := data or file.read(READ_BYTES))):
                raise _Undecodable(CUT_SHORT)
        data = (decompressor.unused_data or b"").lstrip(b"\0")
        while not data and (more := file.read(READ_BYTES)):
            data = more.lstrip(b"\0")


def _call_library(decode: Callable[..., Any], *arguments: object) -> bytes:
    try:
        return bytes(decode(*arguments))
    except Exception as error:  # Each library has its own, from `OSError` to `RuntimeError`.
        raise _Undecodable(str(error)) from None


def _gzip_decompressor() -> Any:
    return zlib.decompressobj(16 + zlib.MAX_WBITS)


def _zstd_decompressor() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # As with xz, memory goes by the window that the file was written with: `--long` raises it.
    window = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


def _lz4_decompressor() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()


# Formats that are blocks, each of which is decoded whole.


def _hadoop_blocks(decode: Callable[[bytes, int], bytes], file: BinaryIO) -> Iterator[bytes]:
    """Hadoop's `BlockCompressorStream`: a size of text, and the blocks that make it up, repeated.

    Each block follows its own size. Sizes have four bytes, big-endian.
    """
    while header := file.read(4):
        text_bytes = int.from_bytes(header + _exactly(4 - len(header), file))
        while text_bytes:
            block = _exactly(int.from_bytes(_exactly(4, file)), file)
            text = decode(block, min(text_bytes, MAX_BLOCK_BYTES))
            text_bytes -= len(text)
            yield text


def _snappy_block(block: bytes, max_text_bytes: int) -> bytes:
    from cramjam import snappy

    return _call_library(partial(snappy.decompress_raw, max_output_size=max_text_bytes), block)


def _lz4_block(block: bytes, max_text_bytes: int) -> bytes:
    import lz4.block

    return _call_library(lz4.block.decompress, block, max_text_bytes)


_SNAPPY_FRAMES = b"\xff\x06\0\0sNaPpY"


def _snappy_frames(file: BinaryIO) -> Iterator[bytes]:
    """Snappy's own framing: each frame has a type, a size of three bytes, and then its content."""
    from cramjam import snappy

    while kind := file.read(1):
        size = _exactly(3, file)
        frame = kind + size + _exactly(int.from_bytes(size, "little"), file)
        yield _call_library(snappy.decompress, _SNAPPY_FRAMES + frame)


def _exactly(size: int, file: BinaryIO) -> bytes:
    if size > MAX_BLOCK_BYTES:
        raise _Undecodable(f"a block claims {size:,} bytes; the limit is {MAX_BLOCK_BYTES:,}")
    if len(data := file.read(size)) < size:
        raise _Undecodable(CUT_SHORT)
    return data


_ABOUT_THE_DATA = re.compile(r"(?i)(^|/)(readme|licen[cs]e)(\.(txt|md|pdf|html))?$")


def _only_member(file: BinaryIO) -> Iterator[bytes]:
    import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", n)]
            if "[Content_Types].xml" in names or "content.xml" in names:
                raise _Undecodable("it is a workbook; save the table as CSV")
            names = [n for n in names if not _ABOUT_THE_DATA.search(n)] or names
            if len(names) != 1:
                raise _Undecodable(f"it holds {len(names)} files, not one; unpack it first")
            with archive.open(names[0]) as member:
                yield from iter(partial(member.read, READ_BYTES), b"")
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise _Undecodable(str(error)) from None


_SKIPPABLE_FRAME = rb"[\x50-\x5f]\x2a\x4d\x18"
"""zstd and LZ4 share it. `pzstd` begins its files with one."""
_HADOOP_BLOCKS = rb"\0{4}\Z|(\0{4})*(?!\0{4}).{4}\0"
"""An empty file, or a first block of under 16 MiB."""
_AS_TEXT = "save its records as text"

_GZIP = partial(_streams, _gzip_decompressor)
_BZIP2 = partial(_streams, bz2.BZ2Decompressor)
_LZMA = partial(_streams, lzma.LZMADecompressor)
_ZLIB = partial(_streams, zlib.decompressobj)
_ZSTD = partial(_streams, _zstd_decompressor)
_LZ4 = partial(_streams, _lz4_decompressor)
_HADOOP_SNAPPY = partial(_hadoop_blocks, _snappy_block)
_HADOOP_LZ4 = partial(_hadoop_blocks, _lz4_block)

PARQUET = Format("Parquet", rb"PAR1\x15", advice='read it with datastore(..., format="parquet")')
ZIP = Format(
    "a zip archive or a workbook",
    rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    advice="unpack it, or save the table as CSV",
)
ONE_ZIPPED = Format("zip", ZIP.signature, _only_member)
"""For a reader that can seek: an archive's index is at its end."""
FORMATS = (
    Format("gzip", rb"\x1f\x8b", _GZIP, (".gz", ".gzip")),
    Format("bzip2", rb"BZh[1-9](1AY&SY.{4}[\0-\x06]|\x17rE8P\x90)", _BZIP2, (".bz2",)),
    Format("xz", rb"\xfd7zXZ\0", _LZMA, (".xz",)),
    Format("zstd", rb"\x28\xb5\x2f\xfd", _ZSTD, (".zst", ".zstd")),
    Format("LZ4", rb"\x04\x22\x4d\x18", _LZ4),
    Format("Snappy", _SNAPPY_FRAMES, _snappy_frames, (".sz",)),
    ZIP,
    Format("a workbook or a document", rb"\xd0\xcf\x11\xe0", advice="save the table as CSV"),
    Format("a tar archive", rb".{257}ustar(  )?\0|.{99}\0([ 0-7]{7}[ \0]){3}"),
    Format("a 7z archive", rb"7z\xbc\xaf\x27\x1c"),
    Format("a RAR archive", rb"Rar!\x1a\x07"),
    Format("an lzop file", rb"\x89LZO\0"),
    Format("an lzip file", rb"LZIP\x01[^\n]\0"),
    Format("a file of compress or pack (.Z)", rb"\x1f(\x9d|\x1e\0)"),
    Format("LZ4 in its legacy format", rb"\x02\x21\x4c\x18"),
    Format("LZ4 as lz4-java frames it", rb"LZ4Block[\x10-\x2f]..[\0-\x7f]\0"),
    Format("Snappy as snappy-java frames it", rb"\x82SNAPPY\0"),
    PARQUET,
    Format("a SequenceFile", rb"SEQ[\x04-\x06].[\w.$]+.[\w.$]+[\0\1][\0\1]", advice=_AS_TEXT),
    Format("an RCFile", rb"RCF\x01[\0\1]", advice=_AS_TEXT),
    Format("ORC", rb"ORC[^\0]{0,32}\0", advice=_AS_TEXT),
    Format("Avro", rb"Obj\x01.*avro\.(schema|codec)", advice=_AS_TEXT),
    Format("Arrow or Feather", rb"ARROW1\0\0|FEA1\0|\xff{4}..[\0-\x7f]\0.\0\0\0", advice=_AS_TEXT),
    Format(
        "a picture or a PDF",
        rb"\x89PNG\r\n|\xff\xd8\xff[\xdb-\xfe]|%PDF-\d\.\d\s+%\s?[\x80-\xff]",
        advice="leave it out of the input",
    ),
    Format("deflate", rb"[\x08\x18(8HXhx]", _ZLIB, (".deflate",), "trial"),
    Format("LZMA", rb"\x5d\0\0", _LZMA, (".lzma",), "trial"),
    Format("zstd", _SKIPPABLE_FRAME, _ZSTD, (), "trial"),
    Format("LZ4", _SKIPPABLE_FRAME, _LZ4, (), "trial"),
    Format("Hadoop's Snappy", _HADOOP_BLOCKS, _HADOOP_SNAPPY, (".snappy",), "trial"),
    Format("Hadoop's LZ4", _HADOOP_BLOCKS, _HADOOP_LZ4, (".lz4",), "trial"),
    Format("Hadoop's LZO", _HADOOP_BLOCKS, None, (".lzo", ".lzo_deflate"), "suffix"),
    # Brotli has no signature, so this asks only for a control character that text would not have.
    Format("Brotli", rb".*[\x02-\x08\x0e-\x1a]", None, (".br",), "suffix"),
)
_BY_SUFFIX = {suffix: format for format in FORMATS if format.decode for suffix in format.suffixes}
