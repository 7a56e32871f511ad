"""`open()` gives file objects that behave as Python's own do."""

import csv
import gzip
import io
import os
import pickle
import sys
import tarfile
import zipfile
from random import Random

import pytest

from dfswire.errors import Busy, DfsError
from dfswire.replicas.checksums import SEGMENT_BYTES
from mrclient.files.reader import first_lines_end, last_lines_start
from tests.support.files import put, read


@pytest.fixture
def path(folder):
    return f"{folder}/file"


@pytest.mark.parametrize("chunk_size", [1024, SEGMENT_BYTES, 2 * SEGMENT_BYTES + 7])
def test_reads_at_any_offset_agree_with_a_local_file(fs, path, chunk_size):
    random = Random(chunk_size)
    content = random.randbytes(5 * chunk_size + 11)
    put(fs, path, content, chunk_size=chunk_size)
    edges = [*range(0, len(content), chunk_size), *range(0, len(content), SEGMENT_BYTES)]
    with fs.open(path, "rb") as buffered, fs.open_unbuffered(path) as raw:
        for _ in range(150):
            near_edge = max(0, random.choice([*edges, len(content)]) + random.randint(-2, 2))
            start = random.choice([near_edge, random.randrange(len(content))])
            size = random.choice([0, 1, SEGMENT_BYTES, chunk_size, random.randrange(len(content))])
            whence = random.randrange(3)
            origin = (0, buffered.tell(), len(content))[whence]
            assert buffered.seek(start - origin, whence) == start
            assert buffered.read(size) == content[start : start + size]
            copied = bytearray()  # The buffer above soon holds it all, but this asks the nodes.
            raw.copy_range(start, start + size, copied.extend)
            assert copied == content[start : start + size]


@pytest.mark.parametrize("seed", range(8))
def test_first_and_last_lines_agree_with_splitting_the_whole_file(fs, path, seed):
    random = Random(seed)
    lengths = random.choices([0, 0, 1, 80, SEGMENT_BYTES - 1, SEGMENT_BYTES, 100_000], k=seed)
    content = b"".join(b"x" * length + b"\n" for length in lengths) + b"end" * (seed % 2)
    put(fs, path, content, chunk_size=90_000)
    lines = content.splitlines(keepends=True)
    with fs.open_unbuffered(path) as file:
        for count in (*range(len(lines) + 2), 10**30):
            assert content[: first_lines_end(file, count)] == b"".join(lines[:count])
            last = lines[max(0, len(lines) - count) :]
            assert content[last_lines_start(file, count) :] == b"".join(last)


def test_the_write_modes(fs, path):
    put(fs, path, "é\n", "a")
    put(fs, path, b"two\n", "ab")
    assert read(fs, path, "r") == "é\ntwo\n"
    with pytest.raises(FileExistsError):
        fs.open(path, "x")
    put(fs, path, "new", "wt")
    assert read(fs, path) == b"new"
    put(fs, path, b"")
    assert read(fs, path) == b""


@pytest.mark.parametrize("mode", ["r+", "w+b", "rw", "", "rbt"])
def test_other_modes_are_refused(fs, path, mode):
    with pytest.raises(ValueError, match="the mode must be"):
        fs.open(path, mode)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_byte_order_mark_is_written_once(fs, path, encoding):
    put(fs, path, "one", "w", encoding=encoding)
    with fs.open(path, "a", encoding=encoding) as file:
        file.write("two")
        assert file.tell() == len("onetwo".encode(encoding))
    assert read(fs, path) == "onetwo".encode(encoding)


def test_misuse_raises_what_python_raises(fs, path):
    with fs.open(path, "wb") as writer:
        assert not writer.seekable()
        for misuse in (writer.read, lambda: writer.seek(0)):
            with pytest.raises(io.UnsupportedOperation):
                misuse()
    with fs.open_unbuffered(path) as reader:
        with pytest.raises(OSError, match="before the start"):
            reader.seek(-1)
        with pytest.raises(ValueError, match="whence"):
            reader.seek(0, 7)
    for misuse in (lambda: writer.write(b"x"), lambda: reader.read(1), reader.tell):
        with pytest.raises(ValueError, match="closed"):
            misuse()


def test_a_write_shows_only_once_it_is_closed(fs, path):
    put(fs, path, b"old")
    with fs.open(path, "wb", chunk_size=1024) as file:
        file.write(bytes(10_000))
        file.flush()
        assert read(fs, path) == b"old"
    assert read(fs, path) == bytes(10_000)


@pytest.mark.parametrize("mode", ["w", "wb", "a", "ab"])
def test_a_block_that_raises_writes_nothing(fs, path, mode):
    put(fs, path, b"old", chunk_size=1024)
    with pytest.raises(ZeroDivisionError), fs.open(path, mode) as file:
        file.write(b"x" * 10_000 if "b" in mode else "x" * 10_000)
        raise ZeroDivisionError
    put(fs, path, b"!", "ab")
    assert read(fs, path) == b"old!"


@pytest.mark.parametrize(("mode", "data"), [("w", "new"), ("wb", b"new")])
@pytest.mark.parametrize(("status", "expected"), [(0, b"new"), (None, b"new"), (1, b"old")])
def test_a_block_that_exits_with_success_is_written(fs, path, mode, data, status, expected):
    put(fs, path, b"old")
    with pytest.raises(SystemExit), fs.open(path, mode) as file:
        file.write(data)
        sys.exit(status)
    assert read(fs, path) == expected


@pytest.mark.parametrize(("mode", "data"), [("w", "x" * 20_000), ("wb", bytes(20_000))], ids="wb")
def test_close_never_returns_after_a_write_has_failed(fs, path, mode, data, monkeypatch):
    def refuse(chunk):
        raise DfsError("no room")

    monkeypatch.setattr(fs.chunk_client, "write", refuse)
    file = fs.open(path, mode, chunk_size=1024)
    with pytest.raises(DfsError, match="no room"):
        file.write(data)
    for _ in range(2):
        with pytest.raises(DfsError, match=r"nothing was stored \(no room"):
            file.close()
    assert not fs.exists(path)


def test_a_generator_that_is_closed_within_the_block_says_that_nothing_was_stored(fs, path):
    def sink():
        with fs.open(path, "w") as file:
            yield file.write("half")

    next(writing := sink())
    with pytest.raises(DfsError, match="nothing was stored"):
        writing.close()
    assert not fs.exists(path)


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_a_file_that_is_never_closed_warns_and_is_not_written(fs, path, mode):
    with pytest.warns(RuntimeWarning, match="never closed"):
        fs.open(path, mode)
    assert not fs.exists(path)


def test_a_file_has_one_appender(fs, path):
    put(fs, path, b"old")
    with fs.open(path, "ab"), pytest.raises(Busy):
        fs.open(path, "ab")


def test_small_appends_do_not_pile_up_chunks(fs, path):
    for number in range(5):
        put(fs, path, b"%d" % number, "ab")
    assert (read(fs, path), len(fs.chunks(path))) == (b"01234", 1)


def test_a_reader_keeps_the_file_that_it_opened(fs, path):
    put(fs, path, b"x" * 1024, chunk_size=1024)
    with fs.open(path, "rb") as file:
        put(fs, path, b"more", "ab")
        fs.rename(path, f"{path}.moved")
        assert file.read() == b"x" * 1024


def test_gzip_and_csv(fs, path):
    rows = [["naïve", "two\r\nlines", str(number)] for number in range(500)]
    with fs.open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)
    with fs.open(path, newline="") as file:
        assert list(csv.reader(file)) == rows
    with fs.open(path, "wb") as file, gzip.open(file, "wt", newline="") as text:
        csv.writer(text).writerows(rows)
    with fs.open(path, "rb") as file, gzip.open(file, "rt", newline="") as text:
        assert list(csv.reader(text)) == rows


def test_zipfile(fs, path):
    members = {name: os.urandom(3000) for name in "abc"}
    with fs.open(path, "wb", chunk_size=2048) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with fs.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        assert {name: archive.read(name) for name in "cab"} == members


def test_tarfile(fs, path):
    with fs.open(path, "wb") as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.add(__file__, "source")
    with fs.open(path, "rb") as file, tarfile.open(fileobj=file) as archive:
        assert b"def test_tarfile" in archive.extractfile("source").read()


def test_pickle(fs, path):
    values = [{"a": 1}, bytearray(200_000)]
    with fs.open(path, "wb") as file:
        for value in values:
            pickle.dump(value, file, protocol=5)
    with fs.open(path, "rb") as file:
        assert [pickle.load(file), pickle.load(file)] == values
