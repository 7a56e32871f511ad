"""`mapreduce` with the work on real chunkservers."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psutil
import pytest

from dfswire.messages.jobs import GetJobRecord, ListJobs
from dfswire.paths import JOBS_FOLDER
from mrclient import JobError, datastore, mapreduce
from mrclient.tables.mapreduce import write_parts
from tests.support.clusters import wait_until
from tests.support.files import put
from tests.support.jobs import WORD_COUNT, write_job

pytestmark = pytest.mark.full


def add(key, values):
    yield key, sum(values)


def reports_after(fs, jobs_before):
    return [fs.ask(GetJobRecord(job.job)).report for job in fs.ask(ListJobs())[jobs_before:]]


def summarize(info, table):
    yield ("longest",), table["air_time"].max() or 0
    delay = pl.col("arr_delay")
    totals = table.group_by("carrier").agg(
        pl.len(), known=delay.count(), sum=delay.sum(), fine=(delay <= 5).sum()
    )
    for carrier, row in zip(totals["carrier"], totals.drop("carrier").to_numpy(), strict=True):
        yield ("carrier", carrier), row.astype(int)
    for day in table.select("carrier", "month", "day").unique().iter_rows():
        yield ("day", *day), 0


def fold(key, values):
    yield key, sum(values) if key[0] == "carrier" else max(values)


def check_right_answers(result):
    found = dict(result)
    assert list(found) == sorted(found)
    assert found["longest",] == 695 and sum(key[0] == "day" for key in found) == 5432
    for carrier, flights, known, mean in ("AS", 714, 709, -9.930889), ("F9", 685, 681, 21.920705):
        totals = found["carrier", carrier]
        assert [*totals[:2], round(totals[2] / known, 6)] == [flights, known, mean]
    for carrier, share in ("FL", 49.202454), ("HA", 77.777778):
        assert round(100 * found["carrier", carrier][3] / found["carrier", carrier][0], 6) == share


@pytest.mark.parametrize("chunk_size", [64 << 20, 2 << 20, 300_001])
def test_the_flights_right_answers(fs, folder, flights_csv, chunk_size):
    path = put(fs, f"{folder}/flights.csv", flights_csv.read_bytes(), chunk_size=chunk_size)
    flights = datastore(path, missing="NA", fs=fs)
    check_right_answers(mapreduce(flights, summarize, fold, fold, reducers=2))


def test_the_right_answers_with_a_node_killed(new_cluster, flights_csv, tmp_path):
    cluster = new_cluster()
    fs, gate = cluster.fs, tmp_path / "gate"
    flights = datastore(
        put(fs, "/flights.csv", flights_csv.read_bytes(), chunk_size=1 << 20), missing="NA", fs=fs
    )

    def held_back(info, table):
        (tmp_path / f"began-{info.position[0]}").touch()
        while not gate.exists():
            time.sleep(0.02)
        return summarize(info, table)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(mapreduce, flights, held_back, fold, fold)
        try:
            wait_until(lambda: list(tmp_path.glob("began-*")))
            node = cluster.dfs.json("job", "show", "last")["attempts"][0]["node"]
            cluster.kill(node)
        finally:
            gate.touch()
        check_right_answers(running.result())
    [report] = reports_after(fs, 0)
    assert any(attempt.node == node and attempt.state != "succeeded" for attempt in report.attempts)


def test_a_script_with_a_module_beside_it(dfs, fs, folder, flights_csv):
    put(fs, f"{folder}/2013.csv", flights_csv.read_bytes())
    (dfs.cwd / "beside.py").write_text("def largest(values):\n    return max(values)\n")
    (dfs.cwd / "script.py").write_text(f"""
import beside
from mrclient import datastore, mapreduce

flights = datastore("{folder}/*.csv", select=["carrier", "arr_delay"], missing="NA")
flights.preview()

def mapper(info, table):
    if (worst := table["arr_delay"].max()) is not None:
        yield "worst", worst
def reducer(key, values):
    yield key, beside.largest(values)
print(mapreduce(flights, mapper, reducer).read_all())
""")
    command = [sys.executable, "script.py"]
    ran = subprocess.run(command, cwd=dfs.cwd, env=dfs.env, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("[('worst', 1272)]\n", "")


def test_a_late_type_change_fails_no_task(fs, folder):
    data = b"x\n" + b"100000\n" * 200_000 + b"0.5\n"
    store = datastore(put(fs, f"{folder}/late.csv", data, chunk_size=500_000), fs=fs)
    jobs_before = len(fs.ask(ListJobs()))
    for _ in range(2):
        found = mapreduce(
            store, lambda info, table: [(str(table["x"].dtype), table["x"].sum())], add
        )
        assert found.read_all() == [("Float64", 2e10 + 0.5)]
    reports = reports_after(fs, jobs_before)
    assert [report.name for report in reports] == ["<lambda>", "survey", "<lambda>", "<lambda>"]
    assert {report.state for report in reports} == {"succeeded"}
    assert not any(attempt.state == "failed" for report in reports for attempt in report.attempts)
    wait_until(lambda: not {report.job for report in reports} & set(fs.listdir(JOBS_FOLDER)))


def test_a_quoted_line_break_across_chunks_is_written_out_once(fs, folder):
    notes = ["plain"] * 150_000 + ["".join(f"{n},looks like a row\n" for n in range(40_000)), "end"]
    table = pl.DataFrame({"n": range(len(notes)), "note": notes})
    store = datastore(
        put(fs, f"{folder}/notes.csv", table.write_csv().encode(), chunk_size=1 << 20), fs=fs
    )
    write_parts(
        store,
        lambda info, batch: [(None, batch)],
        write=lambda pairs: (batch.write_ndjson().encode() for _, batch in pairs),
        folder=f"{folder}/out",
        suffix=".jsonl",
    )
    assert fs.listdir(folder) == ["notes.csv", "out"]
    parts = [fs.open(part.path, "rb").read() for part in fs.glob(f"{folder}/out/*.jsonl")]
    assert len(parts) == 3 and pl.read_ndjson(b"".join(parts)).equals(table)


def test_a_failure_shows_its_traceback_and_place(fs, folder):
    def mapper(info, table):
        yield "ratio", 1 / table["n"].min()

    store = datastore(put(fs, f"{folder}/n.csv", b"n\n1\n0\n"), fs=fs)
    with pytest.raises(JobError) as raised:
        mapreduce(store, mapper, add, settings={"mapreduce.map.maxattempts": 1})
    story = str(raised.value)
    assert 'yield "ratio", 1 / table' in story and "ZeroDivisionError" in story
    assert f"rows 1 to 2 of {folder}/n.csv" in story and "mrclient" not in story


def test_pairs_and_results_run_on_the_cluster(shared_cluster, monkeypatch):
    monkeypatch.setenv("DFS_HOME", str(shared_cluster.home.folder))
    first = mapreduce([(n, n) for n in range(4)], lambda k, v: [(k % 2, v)], add, runner="dfs")
    second = mapreduce(first, lambda key, total: [(total, pl.thread_pool_size())])
    assert second.read_all() == [(2, 1), (4, 1)] and second.cluster
    lock = threading.Lock()
    with pytest.raises(JobError, match="cannot be sent to its tasks"):
        mapreduce(first, lambda key, value: [(key, lock.locked())])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory maps of a process")
def test_the_fork_server_imports_numpy_only_on_demand_and_never_polars(new_cluster, tmp_path):
    cluster = new_cluster(racks=1, nodes_per_rack=1)

    def servers_with(library):
        [node] = cluster.dfs.json("cluster", "status")["nodes"]
        children = psutil.Process(node["pid"]).children()
        return [any(library in m.path for m in child.memory_maps()) for child in children]

    path = put(cluster.fs, "/n.csv", b"n\n1\n")
    cluster.dfs("run", write_job(tmp_path, WORD_COUNT), path)
    assert servers_with("numpy") == [False]
    assert len(mapreduce(datastore(path, fs=cluster.fs), lambda info, table: [(0, 0)])) == 1
    assert (servers_with("numpy"), servers_with("polars")) == ([True], [False])
