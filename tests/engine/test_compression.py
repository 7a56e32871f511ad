"""Compressed input is read to its end, or refused by name. Text is never taken for it."""

import bz2
import gzip
import io
import lzma
import random
import shutil
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
import zlib

import cramjam
import lz4.block
import lz4.frame
import polars as pl
import pyarrow.orc
import pytest

from dfswire.errors import DataUnavailable, JobError
from dfswire.messages.tasks import InputFile, Piece, Windows
from mrclient.engine.input.lines import read_blocks
from mrclient.engine.input.splits import plan_splits
from mrclient.engine.total_order import read_windows
from mrclient.jobcheck.rehearsal import take_excerpt

TEXT = b"".join(b"%d %d\n" % (number, number**3) for number in range(20_000))
"""It is longer than the start that tells a file's format, and than one read of any kind."""


def hadoop_blocks(compress):
    def write(text):
        blocks = [bytes(compress(text[at : at + 200_000])) for at in range(0, len(text), 200_000)]
        return len(text).to_bytes(4) + b"".join(len(each).to_bytes(4) + each for each in blocks)

    return write


COMPRESSORS = {
    ".gz": lambda text: gzip.compress(text, 1),
    ".bz2": lambda text: bz2.compress(text, 1),
    ".xz": lambda text: lzma.compress(text, preset=0),
    ".lzma": lambda text: lzma.compress(text, lzma.FORMAT_ALONE, preset=0),
    ".deflate": lambda text: zlib.compress(text, 2),  # It begins with "x^".
    ".zst": lambda text: bytes(cramjam.zstd.compress(text)),
    ".lz4": lz4.frame.compress,
    ".hadoop.lz4": hadoop_blocks(lambda text: lz4.block.compress(text, store_size=False)),
    ".snappy": lambda text: bytes(cramjam.snappy.compress(text)),
    ".hadoop.snappy": hadoop_blocks(cramjam.snappy.compress_raw),
}
each_format = pytest.mark.parametrize("suffix", COMPRESSORS)


def read(data, name, maps=3):
    """What all of a job's map tasks read between them."""
    splits = plan_splits([(InputFile(name, name, len(data)), [len(data)])], maps)
    return b"".join(
        block.data for [piece] in splits for block in read_blocks(io.BytesIO(data), piece)
    )


@each_format
def test_every_stream_is_read_once_whatever_the_name(suffix):
    data = b"".join(map(COMPRESSORS[suffix], [TEXT[:-5], b"", TEXT[-5:]]))
    for name in f"in{suffix}", f"IN{suffix.upper()}", "stdin", "in.txt", "wrong.gz":
        assert read(data, name) == TEXT
    for text in b"", b"a":
        assert read(COMPRESSORS[suffix](text), "stdin") == text


@pytest.mark.parametrize("suffix", sorted(COMPRESSORS.keys() - {".snappy"}))
@pytest.mark.parametrize("zeros", [4, 70_000])
def test_zeros_may_pad_streams(suffix, zeros):
    streams = (COMPRESSORS[suffix](b"%d\n" % number * 1000) for number in range(10))
    data = b"".join(stream + bytes(zeros) for stream in streams)
    assert read(data, f"in{suffix}") == b"".join(b"%d\n" % number * 1000 for number in range(10))


@each_format
def test_a_file_that_is_cut_short_or_ends_in_something_else_fails(suffix):
    name, stream = f"in{suffix}", COMPRESSORS[suffix](TEXT[:200])
    # After its first ten bytes, Snappy's own framing is a whole stream that holds nothing.
    sizes = [size for size in range(1, len(stream)) if (suffix, size) != (".snappy", 10)]
    damaged = [before + stream[:size] for size in sizes for before in (b"", stream)]
    damaged += [stream + tail for tail in (b"\n", b"more text\n", b"\0\0\0\0more text\n")]
    for data in damaged:
        with pytest.raises(JobError, match=f"^{name}: cannot be decompressed"):
            read(data, name)
    with pytest.raises(JobError, match=r"^stdin: cannot be decompressed"):
        read(COMPRESSORS[suffix](TEXT)[:-1], "stdin")


@each_format
def test_text_under_a_compressed_name_is_told_so(suffix):
    with pytest.raises(JobError, match="looks like plain text"):
        read(b"plain text\n", f"in{suffix}")


@each_format
def test_memory_does_not_grow_with_the_text(suffix):
    text = (b"x" * 999 + b"\n") * 8000
    compress = COMPRESSORS[suffix]
    data = compress(text[:200_000]) * 40 if "hadoop" in suffix else compress(text)
    piece = Piece(InputFile("in", "in", len(data)), 0, len(data))
    tracemalloc.start()
    try:
        lines = sum(block.line_count for block in read_blocks(io.BytesIO(data), piece))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert lines == 8000 and peak_bytes < len(text) / 2


@pytest.mark.parametrize("name", ["in.snappy", "in.lz4"])
def test_a_block_cannot_claim_all_the_memory(name):
    with pytest.raises(JobError, match="a block claims 4,294,967,295 bytes"):
        read(b"\xff" * 20, name)


def test_a_fault_in_reading_is_not_blamed_on_the_file():
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise DataUnavailable("no node has it")
            return super().read(size)

    data = gzip.compress(TEXT)
    with pytest.raises(DataUnavailable):
        list(read_blocks(Failing(data), Piece(InputFile("in", "in", len(data)), 0, len(data))))


@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        ("gzip", ".gz"),
        ("bzip2", ".bz2"),
        ("pbzip2 -b1", ".bz2"),
        ("xz -0 -T2 --block-size=100000", ".xz"),
        ("zstd --long=28", ".zst"),
        ("pzstd", ".zst"),
        ("lz4", ".lz4"),
        ("lz4 -BD -B4 -BX", ".lz4"),
    ],
)
def test_files_from_the_tools(command, suffix):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    data = subprocess.run([*command.split(), "-c"], input=TEXT, capture_output=True).stdout
    assert read(data, f"in{suffix}") == TEXT
    assert read(data * 2, "stdin") == TEXT * 2


def write_tar(file, mode="w"):
    with tarfile.open(fileobj=file, mode=mode) as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = 5
        archive.addfile(member, io.BytesIO(b"text\n"))


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.txt", "text\n")


TABLE = pl.DataFrame({"a": ["text"]})


@pytest.mark.parametrize(
    ("write", "what"),
    [
        (write_zip, "a zip archive"),
        (write_tar, "a tar archive, not text"),
        (lambda file: write_tar(file, "w:gz"), "a tar archive inside gzip"),
        (lambda file: write_tar(file, "w:xz"), "a tar archive inside xz"),
        (lambda file: file.write(bz2.compress(gzip.compress(b"text"))), "gzip inside bzip2"),
        (TABLE.write_parquet, "Parquet"),
        (TABLE.write_avro, "Avro"),
        (TABLE.write_ipc, "Arrow"),
        (TABLE.write_ipc_stream, "Arrow"),
        (lambda file: pyarrow.orc.write_table(TABLE.to_arrow(), file), "ORC"),
        # How the files of 7zr, lzop, compress, lzip and `lz4 -l` begin.
        ("377abcaf271c0004eff004b6", "a 7z archive"),
        ("894c5a4f000d0a1a0a104020", "an lzop file"),
        ("1f9d9047cac4d01103441237", "a file of compress"),
        ("4c5a495001100023994223a1", "an lzip file"),
        ("02214c1835f32000f1134765", "LZ4 in its legacy format"),
    ],
)
def test_other_formats_are_refused_by_name(write, what):
    file = io.BytesIO(bytes.fromhex(write) if isinstance(write, str) else b"")
    if callable(write):
        write(file)
    data = file.getvalue()
    with pytest.raises(JobError, match=f"^part-0: is {what}"):
        read(data, "part-0")
    assert not list(read_blocks(file, Piece(InputFile("part-0", "", len(data)), 1, len(data))))


def test_brotli_is_known_only_by_its_name():
    with pytest.raises(JobError, match=r"in\.br: is Brotli"):
        read(bytes(cramjam.brotli.compress(TEXT, 1)), "in.br")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be", "utf-32-be"])
def test_text_that_begins_like_something_else_is_read(encoding):
    starts = ["x^", "xœ", "xÚ", "x\1", "hC", "H", "]", "PK", "PAR1", "ORC", "SEQ\1", "Obj\1", "7z"]
    starts += ["BZh91AY&SY", "RCF\1", "LZIP", "LZ4Block", "ARROW1", "Rar!", "%PDF-1.4", "ÿØÿ", ""]
    chance = random.Random(0)
    for start in starts:
        for lines in 0, 1, 300:
            rest = "".join(f"{chance.random()} café ustar\n" for _ in range(lines))
            data = (start + rest).encode(encoding)
            for name in "in", "in.zip", "in.Z", "example.com.br":
                assert read(data, name) == data


def test_text_that_deflate_can_decode_for_ever_is_read():
    data = ("xÚ" + "spi" * 2000).encode("cp1252")
    assert len(zlib.decompressobj().decompress(data)) > 2000
    assert read(data, "in") == data


def test_samples_of_a_file_whose_name_hides_its_format_are_lines_of_its_text():
    data = gzip.compress(TEXT, 0)  # Stored as it is, so that its middle looks like text.
    file, lines = InputFile("in", "in", len(data)), TEXT.splitlines(keepends=True)

    def windows_in(start, end):
        blocks = read_windows(io.BytesIO(data), Piece(file, start, end), Windows(10, 2000))
        return [line for block in blocks for line in block.data.splitlines(keepends=True)]

    sample = windows_in(0, len(data) // 2)
    assert set(sample) < set(lines) and set(sample) & set(lines[-5000:])
    assert windows_in(len(data) // 2, len(data)) == []
    excerpt = take_excerpt([file], lambda _: io.BytesIO(data), max_lines=100, stretches=10)
    assert excerpt.files == [("in", lines[:100])] and not excerpt.has_gaps


def test_the_decoders_cost_nothing_until_a_file_needs_one():
    script = (
        # From Python 3.14 on, these two import compression.zstd themselves.
        "import shutil, sys, zipfile; before = set(sys.modules); import mrclient.engine.task;"
        "new = set(sys.modules) - before;"
        "assert not {'cramjam', 'lz4', 'backports.zstd', 'compression.zstd'} & new"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
