import bz2
import gzip
import lzma
import os
import subprocess
import sys

import cramjam
import polars as pl
import pytest

from dfswire.errors import BadRequest
from dfswire.messages.tasks import InputFile, Piece
from mrclient.tables.datastore.datastore import datastore
from mrclient.tables.datastore.delimited import Delimited
from mrclient.tables.datastore.source import TableError
from mrclient.tables.mapreduce import mapreduce


@pytest.fixture
def files(tmp_path):
    def write(*contents):
        for number, content in enumerate(contents):
            (tmp_path / f"part-{number}").write_text(content)
        return tmp_path

    return write


def test_columns_are_matched_by_name(files, as_tasks):
    folder = files("", "a,b\n", "a,b\n1,x\n", "b;a\ny;2.5\n")
    (folder / "_SUCCESS").write_text("no table")
    for path in folder, f"{folder}/part-*", sorted(folder.glob("part-*")):
        assert datastore(path).read_all().rows() == [(1.0, "x"), (2.5, "y")]
    assert as_tasks(datastore(folder), [3, 5], ["b", "a"])[0].rows() == [("x", 1.0), ("y", 2.5)]


def test_files_that_differ_need_a_selection(files):
    folder = files("a,b\n1,x\n", "c,a\ny,2\n")
    with pytest.raises(TableError, match=r"part-1: differs from .*part-0 .*\['b', 'c'\].*select="):
        datastore(folder)
    with pytest.raises(BadRequest, match="part-1: no column 'b'"):
        datastore(folder, select="b")
    assert datastore(folder, select="a").read_all().rows() == [(1,), (2,)]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(store, suffix, module):
    packed = module.compress("a,b\n1,é\n".encode("utf-16"))
    assert store(packed, f"t.csv.{suffix}").read_all().rows() == [(1, "é")]
    with pytest.raises(TableError, match="cannot be decompressed"):
        store(packed[:-9], f"t.csv.{suffix}").read_all()
    assert store(module.compress(b"a\n1\n"), f"t.{suffix}").read_all().rows() == [(1,)]


@pytest.mark.parametrize("name", ["T.CSV.ZST", "t.csv", "part-0"])
def test_every_stream_of_a_table_is_read_whatever_its_name(store, as_tasks, name):
    packed = bytes(4).join(bytes(cramjam.zstd.compress(text)) for text in (b"a\n1\n", b"2\n"))
    assert as_tasks(store(packed, name), [5, 20])[0].rows() == [(1,), (2,)]
    with pytest.raises(TableError, match=f"{name}: cannot be decompressed"):
        store(packed + b"3\n", name).read_all()


def test_parquet_is_known_by_more_than_four_letters(store, tmp_path):
    assert store("PAR1,PAR2\n1,2\n", "t").read_all().rows() == [(1, 2)]
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "t.csv")
    with pytest.raises(TableError, match=r'is Parquet.*format="parquet"'):
        datastore(tmp_path / "t.csv")
    assert datastore(tmp_path / "t.csv", format="parquet").read_all().rows() == [(1,)]


def test_plain_text_is_left_as_it_is(store, as_tasks):
    found, _ = as_tasks(store('12\r\n\n "a,b \nNA', "t.txt"), range(1, 20))
    assert found.to_dict(as_series=False) == {"line": ["12", "", ' "a,b ', "NA"]}


def test_preview_reads_only_the_start(store):
    table = store("n\n" + "1\n" * (Delimited.block_bytes // 2 + 9) + "x,y\n")
    assert table.preview(3).rows() == [(1,)] * 3


def test_parquet_files_of_different_types(tmp_path):
    pl.DataFrame({"a": [1], "b": [None]}).write_parquet(tmp_path / "0")
    pl.DataFrame({"b": ["x"], "a": [2.5]}).write_parquet(tmp_path / "1")
    assert datastore(tmp_path).read_all().rows() == [(1.0, None), (2.5, "x")]
    with pytest.raises(TableError, match=r"1: row 1: 2\.5 in column 'a'"):
        datastore(tmp_path, types={"a": int}).read_all()
    pl.DataFrame({"a": ["3"], "b": ["y"]}).write_parquet(tmp_path / "2")
    with pytest.raises(TableError, match=r"'a' is Int64 in .* String in .*types="):
        datastore(tmp_path)
    assert datastore(tmp_path, types={"a": float}).read_all()["a"].to_list() == [1, 2.5, 3]


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("Name\nx\n", "t.csv", {"select": "name"}, "did you mean 'Name'"),
        ('{"a": 1}', "t.jsonl", {"select": "b"}, "no column 'b'"),
        ('{"a": 1}', "t.jsonl", {"decimal": ","}, "decimal= means nothing"),
        ("a\n1\n", "t.csv", {"types": {"a": "whole"}}, "is no type"),
        ("a\n1\n", "t.csv", {"encoding": "klingon"}, "no text encoding"),
        ("a\n1\n", "t.csv", {"batch_size": 0}, "batch_size"),
        ("a\n1\n", "t.csv", {"header": 0}, "True or False"),
        ("a\n1\n", "t.csv", {"date_format": "%Y %H"}, "date_format"),
        ("\n", "t.csv", {}, "is empty"),
        ("a\n1\n", "t.parquet", {}, "cannot be read as Parquet"),
        (b"PK\x03\x04\xff", "t.xlsx", {}, "save the table as CSV"),
    ],
)
def test_mistakes(store, content, name, options, message):
    with pytest.raises(BadRequest, match=message):
        store(content, name, **options).read_all()


def test_a_file_that_has_changed_is_refused(store, tmp_path):
    table = store("a\n1\n")
    (tmp_path / "t.csv").write_text("a\n1\n2\n")
    with pytest.raises(TableError, match="has changed"):
        table.read_all()
    [(file, _)] = table.files
    with open(file.path, "rb") as stream, pytest.raises(TableError, match="has changed"):
        list(table.source.batches(stream, Piece(InputFile(file.name, file.path, 6), 0, 6)))


@pytest.mark.parametrize("is_local", [True, False])
def test_a_change_that_keeps_the_size_is_refused_on_every_runner(fs, folder, tmp_path, is_local):
    path = f"{tmp_path if is_local else folder}/t.csv"

    def write(text):
        with (open if is_local else fs.open)(path, "w") as file:
            file.write(text)

    write("a,b\n1,2\n")
    if is_local:
        os.utime(path, (0, 0))
    table = datastore(path, fs=fs)
    write("b,a\n2,1\n")
    with pytest.raises(TableError, match="has changed"):
        table.read_all()
    for runner in "inline", "dfs":
        with pytest.raises(TableError, match="has changed"):
            mapreduce(table, lambda info, rows: [(0, rows["a"].sum())], runner=runner)


def test_in_the_dfs(fs, folder, as_tasks):
    table = pl.DataFrame({"n": range(500), "note": ["two\nlines"] * 500})
    for name, write in ("t.csv", table.write_csv), ("t.parquet", table.write_parquet):
        with fs.open(f"{folder}/{name}", "wb", chunk_size=1024) as stream:
            write(stream)
        remote = datastore(f"{folder}/{name}", fs=fs)
        assert as_tasks(remote, range(1024, 10_000, 1024))[0].equals(table)
        assert remote.read_all().equals(table)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_importing_runs_nothing_in_polars():
    """Or its thread pool would start, and tasks forked afterwards would hang."""
    script = (
        "import os, numpy, polars; threads = os.listdir('/proc/self/task');"
        "import mrclient.tables.datastore.datastore;"
        "assert os.listdir('/proc/self/task') == threads"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
