"""A file's text as UTF-8 bytes, whatever it is stored as."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, BinaryIO

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile
from mrclient.engine.input.compression import Format, decompressed, format_of
from mrclient.tables.datastore.source import TableError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

HEAD_BYTES = 256 << 10
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16's, which it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Storage:
    compression: Format | None
    encoding: str = "utf-8"
    ends_lines_with_cr: bool = False

    @property
    def is_recoded(self) -> bool:
        return self.encoding != "utf-8" or self.ends_lines_with_cr

    @property
    def can_be_cut(self) -> bool:
        """Whether an offset in the file is also one in its text."""
        return not (self.compression or self.is_recoded)

    @contextmanager
    def open(self, stream: BinaryIO, name: str) -> Iterator[BinaryIO]:
        if self.can_be_cut:
            yield stream
            return
        stream.seek(0)
        plain = decompressed(stream, self.compression, name) if self.compression else stream
        # Undecodable bytes become invalid UTF-8, to be refused where their line is known.
        newline = None if self.ends_lines_with_cr else ""
        text = io.TextIOWrapper(plain, self.encoding, "surrogateescape", newline)
        try:
            yield io.BufferedReader(_Utf8(text)) if self.is_recoded else plain
        except JobError as error:
            raise TableError(str(error.strerror), error.filename) from None
        except UnicodeError as error:
            raise TableError(f"is not {self.encoding} text: {error}", name) from None
        finally:
            if not text.closed:
                text.detach()  # Or it would close the caller's stream.


def read_head(stream: BinaryIO, file: InputFile, encoding: str | None) -> tuple[Storage, bytes]:
    """How the file is stored, and up to `HEAD_BYTES` of its text."""

    def head_as(storage: Storage) -> bytes:
        stream.seek(0)
        with storage.open(stream, file.name) as text:
            return text.read(HEAD_BYTES)

    storage = Storage(format_of(stream, file))
    head = head_as(storage)
    marked = next((name for bom, name in _BOMS.items() if head.startswith(bom)), None)
    storage = replace(storage, encoding=codecs.lookup(marked or encoding or "utf-8").name)
    if storage.is_recoded:
        head = head_as(storage)
    if b"\r" in head.partition(b"\n")[0].rstrip(b"\r"):
        storage = replace(storage, ends_lines_with_cr=True)
        head = head_as(storage)
    return storage, head


class _Utf8(io.RawIOBase):
    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._pending or self._text.read(len(view)).encode(errors="surrogatepass")
        data, self._pending = data[: len(view)], data[len(view) :]
        view[: len(data)] = data
        return len(data)
