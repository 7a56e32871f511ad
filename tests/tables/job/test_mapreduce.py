"""`mapreduce` in this process, where there is no cluster."""

import io
import subprocess
import sys
from datetime import date
from math import nan

import numpy as np
import polars as pl
import pytest

from mrclient import datastore, mapreduce
from mrclient.tables.job import program, sources
from mrclient.tables.mapreduce import speculating, write_parts


def same(key, value):
    yield key, value


def add(key, values):
    yield key, sum(values)


def collect(key, values):
    yield key, list(values)


@pytest.fixture
def numbers(tmp_path):
    path = tmp_path / "numbers.csv"
    path.write_text("n,word\n" + "".join(f"{n},w{n % 7}\n" for n in range(1000)))
    return datastore(path, batch_size=64)


@pytest.fixture
def late_float(tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("x\n" + "100000\n" * 200_000 + "0.5\n")
    store = datastore(path)
    assert store.source.schema["x"] == pl.Int64
    return store


@pytest.mark.parametrize("reducers", [1, 4])
def test_keys_keep_their_types_and_come_in_order(reducers):
    keys = [None, -3, True, 1, 1.0, np.int32(9), 10, 2**70, nan, "a", date(2020, 1, 1), ("a", 2)]
    found = mapreduce([(key, 1) for key in keys[::-1] * 3], same, add, add, reducers=reducers)
    assert repr(found.read_all()) == repr([(key, 3) for key in keys])


def test_a_value_is_what_it_was_when_yielded():
    def mapper(_, count):
        vector = np.zeros(2)
        for _ in range(count):
            vector += 1
            yield "sum", vector

    for combiner in (None, add):
        [(_, total)] = mapreduce({"count": 3}, mapper, add, combiner)
        assert total.tolist() == [6, 6]


def test_values_arrive_in_order_however_often_they_are_combined(monkeypatch):
    monkeypatch.setattr(program, "COMBINE_BYTES", 2000)
    found = mapreduce(
        [(n % 2, f"{n},") for n in range(500)], same, *[lambda k, v: [(k, "".join(v))]] * 2
    )
    assert found.read_all() == [(k, "".join(f"{n}," for n in range(k, 500, 2))) for k in (0, 1)]
    assert found.counters["minidfs"]["combine output records"] > 2 * 8


def test_a_result_is_a_source_and_its_files_go_with_it(monkeypatch):
    monkeypatch.setattr(sources, "FILE_BYTES", 500)
    first = mapreduce([(n, n) for n in range(100)], same)
    second = mapreduce(first, lambda key, value: [(key % 2, value)], collect, maps=13)
    assert second.read_all() == [(0, [*range(0, 100, 2)]), (1, [*range(1, 100, 2)])]
    files = first.files
    assert len(first) == 100 and len(files) > 1
    del first
    assert not files[0].parent.exists()


def test_nothing_in_gives_nothing_out():
    assert mapreduce([], same, add).read_all() == []


def test_batches_know_their_place(numbers):
    found = mapreduce(
        numbers,
        lambda info, table: [(info.position, table)],
        collect,
        maps=5,
        reducers=3,
        columns=["n"],
    )
    assert pl.concat(table for _, [table] in found).to_dict(as_series=False) == {
        "n": [*range(1000)]
    }


def test_a_partition_function_orders_the_result():
    pairs = [(n, 1) for n in range(6)]
    found = mapreduce(pairs, same, add, reducers=2, partition=lambda key: key % 2)
    assert [key for key, _ in found] == [0, 2, 4, 1, 3, 5]
    with pytest.raises(ValueError, match=r"partition\(2\) gave 2"):
        mapreduce(pairs, same, add, reducers=2, partition=lambda key: key)


def test_a_failure_says_where_it_was(numbers):
    with pytest.raises(ZeroDivisionError) as raised:
        mapreduce(numbers, lambda info, table: [(0, 1 / (table["n"][0] - 64))], add)
    assert f"rows 65 to 128 of {numbers.inputs[0].path}" in raised.value.__notes__[0]
    with pytest.raises(ZeroDivisionError) as raised:
        mapreduce([(("a", 1), 0)], same, lambda key, values: [(key, 1 / sum(values))])
    assert raised.value.__notes__ == ["while working on the key ('a', 1)"]


def test_mistakes_are_refused(numbers):
    with pytest.raises(TypeError, match=r"must yield \(key, value\) pairs"):
        mapreduce([(1, 2)], lambda key, value: ("ab", "cd"), collect)
    with pytest.raises(ValueError, match="pass datastore"):
        mapreduce("flights.csv", same, add)
    with pytest.raises(ValueError, match="needs a reducer"):
        mapreduce([], same, combiner=add)
    with pytest.raises(ValueError, match="did you mean 'word'"):
        mapreduce(numbers, same, columns=["words"])


def test_a_file_that_has_changed_is_noticed(numbers, tmp_path):
    with open(numbers.inputs[0].path, "a") as file:
        file.write("1000,w\n")
    with pytest.raises(OSError, match="has changed"):
        mapreduce(numbers, lambda info, table: [(0, table.height)], add)


def test_a_reducer_never_sees_a_wrong_speculation(late_float):
    reduced = []
    mapreduce(
        late_float,
        lambda info, table: [(0, table["x"].sum())],
        lambda _, sums: reduced.append(sum(sums)),
        maps=3,
    )
    assert reduced == [2e10 + 0.5] and late_float.source.is_settled


def test_a_failure_that_a_wrong_type_caused_is_not_believed(late_float):
    def mapper(info, table):
        assert table["x"].dtype == pl.Float64
        yield "rows", table.height

    assert mapreduce(late_float, mapper, add, maps=3).read_all() == [("rows", 200_001)]


def test_a_plan_is_made_again_for_the_settled_types(late_float):
    def work():
        planned = late_float.source.schema["x"]
        return {dtype for _, dtype in mapreduce(late_float, lambda info, table: [(0, planned)])}

    assert speculating(late_float, work) == {pl.Float64}


def test_parts_appear_whole_or_not_at_all(numbers, tmp_path):
    def as_lines(pairs):
        return (table.write_csv(include_header=False).encode() for _, table in pairs)

    folder = tmp_path / "new" / "out"
    with pytest.raises(ZeroDivisionError):
        write_parts(numbers, lambda info, table: 1 / 0, write=as_lines, folder=str(folder))
    assert not folder.exists()
    write_parts(numbers, same, write=as_lines, folder=str(folder), suffix=".csv", maps=2)
    parts = sorted(folder.parent.glob("*/*"))
    assert [part.name for part in parts] == ["_SUCCESS", "part-00000.csv", "part-00001.csv"]
    assert "".join(map(type(folder).read_text, parts)) == numbers.read_all().write_csv(
        include_header=False
    )
    with pytest.raises(FileExistsError):
        write_parts(numbers, same, write=as_lines, folder=str(folder))


def test_progress_is_quiet_in_a_pipe_unless_asked(numbers, capsys):
    mapreduce(numbers, same)
    assert capsys.readouterr().err == ""
    mapreduce(numbers, same, progress=True)
    assert capsys.readouterr().err.startswith("map ")


def test_a_notebook_gets_one_line_that_is_wiped(numbers, monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    mapreduce(numbers, same, progress=True)
    shown = stream.getvalue()
    assert shown.startswith("\rmap ░") and shown.endswith(" \r") and "\n" not in shown


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_client_does_not_pay_for_importing_numpy():
    ran = python("import sys; from mrclient import datastore, gather, tall; print(*sys.modules)")
    assert "polars" in ran.stdout.split() and "numpy" not in ran.stdout.split()


def test_without_polars_the_extra_is_named():
    ran = python("import sys; sys.modules['polars'] = None; from mrclient import mapreduce")
    assert "'.[tables]'" in ran.stderr.splitlines()[-1]
