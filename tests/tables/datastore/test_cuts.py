"""Wherever a file is cut, tasks read the same table, or report the same error."""

import csv
import gzip
import io
import random
import zlib
from datetime import date

import polars as pl
import pytest

from dfswire.messages.tasks import Piece
from mrclient.tables.datastore import blocks, delimited, text_source
from mrclient.tables.datastore.options import Options
from mrclient.tables.datastore.source import NeedsSurvey, TableError

FIELDS = [
    *("a", "é", "", '5" nail', 'x""', "x^", "\ufeffb"),
    *('"a,b"', '"\n"', '"a\nb,c\n"', '""', '""""', '",""\n"",x"', '"\r\n\n"', '" a "', '"\n,"'),
]
SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 20))]


@pytest.fixture
def short_head(monkeypatch):
    """Types are guessed from the first row alone."""
    monkeypatch.setattr(text_source, "HEAD_BYTES", 1)


def awkward_csv(seed, rows):
    rng = random.Random(seed)
    lines = ["p,q", *(f"{rng.choice(FIELDS)},{rng.choice(FIELDS)}" for _ in range(rows))]
    text = "".join(line + rng.choice(["\n", "\n", "\r\n", "\n\n"]) for line in lines if line != ",")
    expected = [tuple(c or None for c in row) for row in csv.reader(io.StringIO(text, "")) if row]
    return text.rstrip("\r\n") if seed % 2 else text, expected[1:]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_cut_agrees_with_pythons_csv(store, as_tasks, seed):
    text, expected = awkward_csv(seed, rows=5)
    table = store(text, delimiter=",", types={"p": str, "q": str})
    for cut in range(1, len(text.encode())):
        assert as_tasks(table, [cut])[0].rows() == expected, cut
    assert table.read_all().rows() == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_settled_source_is_right_for_other_cuts(store, as_tasks, monkeypatch, seed):
    monkeypatch.setattr(delimited.Delimited, "block_bytes", 30)
    monkeypatch.setattr(delimited, "_SPLIT_BYTES", 10)
    text, expected = awkward_csv(seed, rows=20)
    table, size = store(text, delimiter=","), len(text.encode())
    found, settled = as_tasks(table, range(1, size))
    assert settled.is_settled and not settled.reads_like(table.source)
    assert found.rows() == expected
    assert as_tasks(table, range(7, size, 7), source=settled)[0].rows() == expected
    assert as_tasks(table, range(11, size, 11), source=table.settle())[0].rows() == expected


def test_quoted_text_that_looks_like_rows_is_not_taken_for_them(store, as_tasks):
    table = store('n,note\n1,"see\n2,b\n3,c\n4,d"\n5,e\n')
    for cut in range(1, 32):
        assert as_tasks(table, [cut], ["n"])[0]["n"].to_list() == [1, 5]


def test_a_clean_file_is_read_once(store, as_tasks):
    table = store('a,b,c\n1,"x,y",1.5\nNA,NA,2\n3,,\n')
    found, source = as_tasks(table, range(1, 40))
    assert found.rows() == [(1, "x,y", 1.5), (None, "NA", 2.0), (3, None, None)]
    assert not source.is_settled
    assert table.settle().reads_like(source)


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        ("1 2 2.5", pl.Float64, [1, 2, 2.5]),
        ("x NA 1", pl.String, ["x", "NA", "1"]),
        ("1 2 007", pl.String, ["1", "2", "007"]),
        ("-10 100 -07", pl.String, ["-10", "100", "-07"]),
        ("1 NA -01", pl.String, ["1", "NA", "-01"]),
        ("1 00", pl.String, ["1", "00"]),
        ("1 +12345678", pl.String, ["1", "+12345678"]),
        ("1 NA +7 -0 -10 999", pl.Int64, [1, None, 7, 0, -10, 999]),
        (f"1 {-(2**63)} {2**63 - 1}", pl.Int64, [1, -(2**63), 2**63 - 1]),
        (f"1 {-(2**63)} 01", pl.String, ["1", str(-(2**63)), "01"]),
        ("NA NA 3", pl.Int64, [None, None, 3]),
        (f"1 {2**63}", pl.Int128, [1, 2**63]),
        (f"1 {2**127}", pl.String, ["1", str(2**127)]),
        ("1.234 2,5", pl.Float64, [1234, 2.5]),
        ("1.234 2.5", pl.Float64, [1.234, 2.5]),
        ("1/2/2024 1/13/2024", pl.Date, [date(2024, 1, 2), date(2024, 1, 13)]),
        ("1/2/2024 13/1/2024", pl.Date, [date(2024, 2, 1), date(2024, 1, 13)]),
        ("true false 2", pl.String, ["true", "false", "2"]),
    ],
)
def test_a_late_row_decides_the_type(store, as_tasks, short_head, cells, dtype, values):
    text = "k;v\n" + "".join(f"k;{cell}\n" for cell in cells.split())
    for step in (1, 9, 1000):
        found, _ = as_tasks(store(text), range(step, len(text), step))
        assert (found["v"].dtype, found["v"].to_list()) == (dtype, values)
    assert store(text).read_all().equals(found)
    assert pl.concat(store(text)).equals(found)
    assert store(text).schema == found.schema


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"4,d", "2 fields where the table has 3"),
        (b"4,d,e,", "4 fields"),
        (b"4,d\n5,e,f,g", "2 fields"),
        (b"4,d" + b"," * 257, "259 fields"),
        (b'4,"d"x,e', "text follows its closing quote"),
        (b'4,d,"e', "not closed"),
        (b"4,d,\xe9", "encoding="),
        (b"x,d,e", "'x' in column 'n' cannot be read as Int64"),
    ],
)
def test_a_bad_row_has_its_line(store, as_tasks, short_head, row, message):
    data = b'n,b,c\n1,a,b\n2,"two\nlines",c\n\n3,a,b\n' + row + b"\n9,y,z\n"
    for step in (3, 14, 35, 1000):
        with pytest.raises(TableError, match=rf"t\.csv:7: .*{message}"):
            table = store(data, select="n", types={"n": int})
            as_tasks(table, range(step, len(data), step))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"4,\xe9,e", "encoding="),
        (b'4,"\xe9",e', "encoding="),
        (b"4,d\n5,e,f,g", "2 fields"),
        (b"4,d,e,", "4 fields"),
        (b"x,d,e\n", "'x' in column 'n'"),
    ],
)
def test_a_bad_row_is_found_deep_in_a_large_block(store, as_tasks, row, message):
    rows = b"1,a,b\n" * 200_000
    with pytest.raises(TableError, match=rf"t\.csv:200002: .*{message}"):
        as_tasks(store(b"n,b,c\n" + rows + row + b"\n" + rows, select="n", types={"n": int}), [])


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_block_that_looks_compressed_is_not_unpacked(compress):
    with pytest.raises(blocks.Fault, match="encoding="):
        delimited.Delimited("|", Options(quotes=False), ("a",)).cells(
            compress(b"x\n") + b"\n", None
        )


def test_a_doubt_about_one_column_does_not_stop_the_others(store, as_tasks):
    table = store('n,day,note\n1,01/02/2024,"a\nb"\n')
    found, source = as_tasks(table, range(1, 30), ["n"])
    assert source.is_settled and found.rows() == [(1,)]


def test_a_runaway_quote_is_given_up(store, short_head, monkeypatch):
    for module in (blocks, delimited):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(delimited.Delimited, "block_bytes", 100)
    table = store('a,b\n1,2\n3,"4\n' + "5,6\n" * 10_000)
    [(file, _)] = table.files
    with table.open(file) as stream, pytest.raises(NeedsSurvey):
        try:
            list(table.source.batches(stream, Piece(file, 0, file.size)))
        finally:
            assert stream.tell() < 2000
    with pytest.raises(TableError, match=r"t\.csv:3: a quoted field is not closed"):
        table.read_all()


def test_json_keys_and_types_that_come_late(store, as_tasks, short_head):
    text = '{"a": 1}\n\n{"b": "7", "a": null}\n{"a": 2.5, "c": [1]}\n'
    for step in (1, 10, 1000):
        found, _ = as_tasks(store(text, "t.jsonl"), range(step, len(text), step))
        assert found.to_dict(as_series=False) == {
            "a": [1.0, None, 2.5],
            "b": [None, "7", None],
            "c": [None, None, "[1]"],
        }
    late = store(text, "t.jsonl", select="c", types={"c": pl.List(pl.Int64)})
    assert late.read_all()["c"].to_list() == [None, None, [1]]


def test_row_groups_belong_to_one_piece(store, as_tasks):
    table = pl.DataFrame({"n": range(50), "s": list("abcde") * 10})
    table = table.cast({"s": pl.Categorical})
    table.write_parquet(saved := io.BytesIO(), row_group_size=10)
    parquet = store(saved.getvalue(), "t.parquet", batch_size=7)
    for step in (13, 200, 10_000):
        assert as_tasks(parquet, range(step, saved.tell(), step))[0].equals(table)
    assert max(batch.height for batch in parquet) == 7


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "t.txt"])
def test_rows_can_be_counted_without_any_column(store, name):
    table, saved = pl.DataFrame({"a": [1, 2, 3]}), io.BytesIO()
    {"t.csv": table.write_csv, "t.parquet": table.write_parquet}.get(name, table.write_ndjson)(
        saved
    )
    counted = store(saved.getvalue(), name)
    [(file, _)] = counted.files
    with counted.open(file) as stream:
        [batch] = counted.source.batches(stream, Piece(file, 0, file.size), [])
    assert batch.shape == (3, 0)
