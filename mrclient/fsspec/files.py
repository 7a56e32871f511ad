"""Open files, in the shapes that fsspec's users expect."""

import io
import sys
import warnings
from typing import TYPE_CHECKING, Any

from fsspec.compression import compr
from fsspec.spec import AbstractBufferedFile

from mrclient.files.filesystem import READ_AHEAD_BYTES
from mrclient.files.reader import FileReader
from mrclient.files.writer import FileWriter, is_failure

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class RangeReader(AbstractBufferedFile):  # type: ignore[misc]
    """Fetches only the ranges that are read, so one column of a Parquet file costs one column."""

    DEFAULT_BLOCK_SIZE = READ_AHEAD_BYTES

    def __init__(self, fs: object, reader: FileReader, **options: Any) -> None:
        self._reader = reader
        super().__init__(fs, reader.status.path, "rb", size=reader.status.size, **options)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._reader.read_range(start, end)


class WholeWriter(io.BufferedIOBase):
    """Publishes the whole file or nothing: on `close`, or on `commit` within a transaction."""

    mode = "wb"
    claims_seekable = False  # See TextWriter.

    def __init__(
        self, fs: object, writer: FileWriter, autocommit: bool, compression: str | None
    ) -> None:
        self.fs, self.path = fs, writer.path
        self._writer = writer
        self._autocommit = autocommit
        self._earlier_error = sys.exception()
        self._sink: Any = compr[compression](writer, mode="w") if compression else writer

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.claims_seekable

    def tell(self) -> int:
        return int(self._sink.tell())

    def write(self, data: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError(f"{self.path} is closed")
        self._sink.write(data)
        return memoryview(data).nbytes

    def close(self) -> None:
        # fsspec and pandas close a file in the same way whether or not the code that was writing it
        # failed. The exception on its way up is the only sign that the file is incomplete.
        error = sys.exception()
        if self.closed:
            pass
        elif error is not None and error is not self._earlier_error and is_failure(error):
            self.fail(error)
            # That same error is raised below, and says nothing of this file.
            message = f"{self.path} was closed during a {type(error).__name__}, so not written"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        else:
            self._finish()
        self._writer.raise_if_failed()

    def commit(self) -> None:
        self.close()
        self._writer.close()

    def abort(self) -> None:
        super().close()
        self._writer.abort()

    discard = abort  # What a transaction calls it.

    def fail(self, error: BaseException) -> None:
        super().close()
        self._writer.fail(error)

    __exit__ = FileWriter.__exit__  # It stores nothing if the block failed.

    def __del__(self) -> None:
        """Leaves it to the `FileWriter`, which refuses to publish a file that no one closed."""

    def _finish(self) -> None:
        super().close()
        try:
            if self._sink is not self._writer:
                self._sink.close()
        except BaseException as error:
            self.fail(error)
            raise
        if self._autocommit:
            self._writer.close()
        elif not self._writer.closed:
            self._writer.drain()
