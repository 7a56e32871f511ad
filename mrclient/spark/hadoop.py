"""Paths that only Spark can reach, through Hadoop's file systems: s3a://, hdfs://host and so on.

Python workers cannot call those, so Spark reads such input first, and holds it as blocks. Both ways
the bytes go through DataFrames, since the RDD API would decode them, and spoil what is not UTF-8.
"""

import os
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from dfswire.errors import JobError, NotFound, output_exists
from dfswire.messages.tasks import InputFile
from dfswire.paths import SUCCESS_FILE
from mrclient.engine.inline import staged_chunk_sizes
from mrclient.engine.input.splits import is_compressed
from mrclient.launch.data.inputs import is_hidden
from mrclient.spark.blocks import BLOCK_BYTES, HELD, RDD, Block
from mrclient.spark.job import Files

Stretch = tuple[str, int]
"""What one of Spark's readers covers: a file's URL, and the offset at which it began."""


class Hadoop:
    def __init__(self, spark: Any) -> None:
        self._spark = spark
        self._java = spark._jvm.org.apache.hadoop
        self._settings = spark._jsc.hadoopConfiguration()

    def list_input(self, pattern: str) -> list[InputFile]:
        """The files that a file, folder or glob stands for."""
        path = self._java.fs.Path(pattern)
        fs = path.getFileSystem(self._settings)
        matches = fs.globStatus(path)
        if not matches:
            raise NotFound("no such input", pattern)
        return [file for match in matches for file in self._files_at(fs, match)]

    def _files_at(self, fs: Any, status: Any) -> Iterator[InputFile]:
        path = status.getPath()
        if status.isDirectory():
            children = {child.getPath().getName(): child for child in fs.listStatus(path)}
            for name in sorted(children):
                if not is_hidden(name):
                    yield from self._files_at(fs, children[name])
            return
        codec = self._java.io.compress.CompressionCodecFactory(self._settings).getCodec(path)
        url = path.toUri().toString()
        file = InputFile(path.toString(), HELD + url, status.getLen(), codec is not None)
        if is_compressed(file):
            raise JobError("Spark cannot decompress this; use .gz or .bz2", file.name)
        if is_hidden(path.getName()):
            raise JobError("Spark cannot read a file whose name starts with _ or .", file.name)
        yield file

    def read(self, files: Sequence[InputFile]) -> Files:
        from pyspark import StorageLevel

        if not files:
            return Files([], self._spark.emptyRDD())
        names = {re.sub(r"([][{}*?\\])", r"\\\1", file.name) for file in files}
        lines = self._sql().read.text(sorted(names), lineSep="\n")
        rows = lines.selectExpr(
            "_metadata.file_path", "_metadata.file_block_start", "cast(value as binary)"
        )
        loose = rows.rdd.mapPartitions(_join_lines).persist(StorageLevel.DISK_ONLY)
        sizes = loose.map(lambda pair: (pair[0], len(pair[1].data))).reduceByKey(int.__add__)
        return _place(loose, sizes.collectAsMap(), files)

    def require_absent(self, folder: str) -> None:
        path = self._java.fs.Path(folder)
        if path.getFileSystem(self._settings).exists(path):
            raise output_exists(folder)

    def publish(self, parts: Files, folder: str) -> None:
        """Write beside the folder, and then rename. Each partition of the blocks is one part."""
        path_in = self._java.fs.Path
        target = path_in(folder)
        fs = target.getFileSystem(self._settings)
        draft = path_in(target.getParent(), f".output-{os.urandom(6).hex()}")
        rows = parts.blocks.map(lambda block: (block.data.removesuffix(b"\n"),))
        text = self._sql().createDataFrame(rows, "value binary").selectExpr("cast(value as string)")
        try:
            text.write.text(draft.toString(), compression="none", lineSep="\n")
            # Spark puts a suffix after each part's number, and leaves the empty parts out.
            written = {
                "-".join(status.getPath().getName().split("-")[:2]): status.getPath()
                for status in fs.listStatus(draft)
            }
            for name in [*(f"part-{index:05}" for index in range(len(parts.sized))), SUCCESS_FILE]:
                if name not in written:
                    fs.create(path_in(draft, name)).close()
                elif name != SUCCESS_FILE:
                    _rename(fs, written[name], path_in(draft, name))
            self.require_absent(folder)  # Or Hadoop would move the draft into it.
            _rename(fs, draft, target)
        finally:
            fs.delete(draft, True)  # Safe: its name is random and ours alone.

    def _sql(self) -> Any:
        from pyspark.sql import SparkSession

        return SparkSession(self._spark)


def _rename(fs: Any, source: Any, target: Any) -> None:
    if not fs.rename(source, target):
        raise JobError(f"could not be renamed to {target.toString()}", source.toString())


def _join_lines(rows: Iterable[tuple[str, int, bytes]]) -> Iterator[tuple[Stretch, Block]]:
    """Blocks whose offsets count from the first line of their stretch."""
    for stretch, lines in groupby(rows, lambda row: (HELD + row[0], row[1])):
        offset, data = 0, bytearray()
        for _, _, line in lines:
            if len(data) >= BLOCK_BYTES:
                yield stretch, Block(stretch[0], offset, bytes(data))
                offset, data = offset + len(data), bytearray()
            data += line + b"\n"
        yield stretch, Block(stretch[0], offset, bytes(data))


def _place(loose: RDD, stretch_sizes: dict[Stretch, int], files: Sequence[InputFile]) -> Files:
    """Give the blocks their offsets in the files, and undo what reading by lines has changed."""
    read_bytes: Counter[str] = Counter()
    starts = {}
    for stretch, size in sorted(stretch_sizes.items()):
        starts[stretch] = read_bytes[stretch[0]]
        read_bytes[stretch[0]] += size
    sized = [_as_read(file, read_bytes[file.path]) for file in files]
    size_of = {file.path: file.size for file, _ in sized}
    # Hadoop drops a byte order mark, which is more than the one LF that `_join_lines` may add.
    marks = {path: BOM_UTF8 if read_bytes[path] < size else b"" for path, size in size_of.items()}

    def place(pair: tuple[Stretch, Block]) -> Block:
        stretch, (path, offset, data) = pair
        offset += starts[stretch]
        offset, data = (offset + len(marks[path]), data) if offset else (0, marks[path] + data)
        return Block(path, offset, data[: size_of[path] - offset])

    return Files(sized, loose.map(place))


def _as_read(file: InputFile, read_bytes: int) -> tuple[InputFile, list[int]]:
    if file.is_decompressed:  # One chunk, since a compressed file gets one task on a cluster.
        return InputFile(file.name, file.path, read_bytes, is_decompressed=True), [read_bytes]
    if read_bytes == 0 and file.size == len(BOM_UTF8):
        file = InputFile(file.name, file.path, 0)  # There is no block to put the mark back in.
    if read_bytes - file.size not in (0, 1, -len(BOM_UTF8), 1 - len(BOM_UTF8)):
        raise JobError(f"has {file.size:,} bytes, but Spark read {read_bytes:,}", file.name)
    return file, staged_chunk_sizes(file.size)
