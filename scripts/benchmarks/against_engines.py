"""Jobs and tables against other engines. Those read a local file, and we the DFS."""

import os
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from dfswire.text import MIB
from mrclient import connect, datastore, gather, tall
from scripts.benchmarks import inputs
from scripts.benchmarks.big_jobs import SORT_JOB
from scripts.benchmarks.measuring import (
    DFS,
    Bench,
    PeakMemory,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    seconds_on_warm_memory,
    times_as_fast,
    times_as_long,
)
from scripts.benchmarks.peers.installing import PROGRAMS, peers_python
from scripts.benchmarks.peers.spark import warm_spark

WORD_COUNT = PROGRAMS / "word_count_mrjob.py"
HOT_JOIN = """
from mrclient import datastore, gather, tall

hot, few = (tall(datastore(f"dfs:///{name}.csv")) for name in ("hot", "few"))
for joined in hot.join(few, "id", "full"), few.join(hot, "id"):
    print(gather(joined[joined["id"] == 0]["note_right"].count()))
"""


def word_count(bench: Bench) -> Iterator[Result]:
    """Word count of 256 MiB."""
    text, python = stored(bench, "text", inputs.text(256 * MIB)), peers_python()
    outputs: dict[str, bytes] = {}

    def printing(name: str, *command: object) -> float:
        return seconds(lambda: outputs.update({name: bench.run(*command)}))

    with warm_spark("count", text, bench.scratch) as spark:
        ours_s, dask_s, bare_s, mrjob_s, spark_s = medians_in_turn(
            lambda: printing("ours", DFS, "run", WORD_COUNT, "dfs:///text"),
            lambda: printing("dask", python, PROGRAMS / "word_count_dask.py", text, "/dev/stdout"),
            lambda: printing("bare", python, PROGRAMS / "word_count_bare.py", text, "/dev/stdout"),
            lambda: printing("mrjob", python, WORD_COUNT, "--no-conf", "-r", "local", text),
            spark.timed_run,
        )
        outputs["spark"] = spark.output()
    require(len(set(map(_counts, outputs.values()))) == 1, "all five count alike")
    yield times_as_fast("Word count: speed of Dask", ours_s, dask_s, 1)
    yield times_as_fast("Word count: speed of warm PySpark", ours_s, spark_s, 1)
    yield times_as_fast("Word count: speed of mrjob's local runner", ours_s, mrjob_s, 10)
    yield times_as_long("Word count: time of a bare loop", ours_s, bare_s, 1.3)
    job, bare = PROGRAMS / "word_lengths_mrjob.py", PROGRAMS / "word_count_bare.py"
    times = medians_in_turn(
        lambda: printing("ours", DFS, "run", job, "dfs:///text"),
        lambda: printing("bare", python, bare, text, "/dev/stdout", "lengths"),
    )
    require(_counts(outputs["ours"]) == _counts(outputs["bare"]), "both sum the lengths alike")
    yield times_as_long("Word count of len(word): time of a bare loop", *times, 1.6)


def _counts(output: bytes) -> frozenset[bytes]:
    return frozenset(output.replace(b'"', b"").splitlines())


def sort(bench: Bench) -> Iterator[Result]:
    """Sort 500 MB in total order."""
    records, runs = stored(bench, "records", inputs.records(500_000_000)), count()

    def ours() -> float:
        # Each run's output stays, since deleting it would slow whatever came next.
        options = "-o", f"/sorted-{next(runs)}", "--total-order", "--reducers", os.cpu_count()
        return seconds_on_warm_memory(bench.dfs, "run", SORT_JOB, "dfs:///records", *options)

    with warm_spark("sort", records, bench.scratch) as spark:
        ours_s, spark_s = medians_in_turn(ours, lambda: spark.timed_run(seconds_on_warm_memory))
        require(bench.dfs("cat", "/sorted-0/part-*") == spark.output(), "both agree")
    yield times_as_fast("Sort 500 MB: speed of warm PySpark", ours_s, spark_s, 3.5)


def six_lines(bench: Bench) -> Iterator[Result]:
    """A job over six lines, on a running cluster."""
    text = stored(bench, "text", [b"to be or not to be\n"] * 6)
    ours = "run", WORD_COUNT, "dfs:///text"
    theirs = peers_python(), WORD_COUNT, "--no-conf", "-r", "local", text
    require(sorted(bench.dfs(*ours).split()) == sorted(bench.run(*theirs).split()), "both agree")
    times = medians_in_turn(
        lambda: seconds(bench.dfs, *ours), lambda: seconds(bench.run, *theirs), runs=9
    )
    yield times_as_fast("Six lines: speed of mrjob's local runner", *times, 4)


def grouped_mean(bench: Bench) -> Iterator[Result]:
    """Mean delay for each carrier, over 2 GB of CSV."""
    flights, answers = stored(bench, "flights.csv", inputs.wide_flights(2_000_000_000)), set()

    def timed(python: object, system: str, path: object) -> float:
        command = python, PROGRAMS / "grouped_mean.py", system, path
        return seconds(lambda: answers.add(bench.run(*command)))

    with PeakMemory(bench) as peak:
        timed(sys.executable, "minidfs", "dfs:///flights.csv")
    ours_s, dask_s, duckdb_s, polars_s = medians_in_turn(
        lambda: timed(sys.executable, "minidfs", "dfs:///flights.csv"),
        lambda: timed(peers_python(), "dask", flights),
        lambda: timed(peers_python(), "duckdb", flights),
        lambda: timed(sys.executable, "polars", flights),
        runs=5,
    )
    require(len(answers) == 1, "all four agree")
    yield times_as_fast("Grouped mean: speed of Dask DataFrame", ours_s, dask_s, 2)
    yield times_as_fast("Grouped mean: speed of DuckDB", ours_s, duckdb_s, None)
    yield times_as_long("Grouped mean: time of polars alone", ours_s, polars_s, 2.5)
    yield at_most("Grouped mean: largest process", peak.mib, "MiB", 512)


def big_join(bench: Bench, size: int = 10**9, runs: int = 5) -> Iterator[Result]:
    """Join two tables of 1 GB, and sum or write the rows."""
    tables = [stored(bench, f"{seed}.csv", inputs.keyed_rows(size, seed)) for seed in (1, 2)]
    program, answers = PROGRAMS / "big_join.py", set()
    ours = sys.executable, program, "minidfs", "dfs:///1.csv", "dfs:///2.csv"
    dask = peers_python(), program, "dask", *tables
    with PeakMemory(bench) as peak:  # In a run of its own, since the polling would slow ours.
        answers.add(bench.run(*ours))
    times = medians_in_turn(
        lambda: seconds(lambda: answers.add(bench.run(*ours))),
        lambda: seconds(lambda: answers.add(bench.run(*dask))),
        runs=runs,
    )
    require(len(answers) == 1, "both agree")
    yield times_as_fast("Join, then sum: speed of Dask DataFrame", *times, 1)
    yield at_most("Join, then sum: largest process", peak.mib, "MiB", 512)
    dask_s = seconds(bench.run, *dask, "out")
    with PeakMemory(bench, search_s=0.5) as peak:
        for order, title in ("none", "in any order"), ("left_right", "in order"):
            ours_s = seconds(bench.run, *ours, f"dfs:///{order}", order)
            with connect(bench.cluster.home.folder) as fs:
                rows = gather(tall(datastore(f"dfs:///{order}", select=["id"], fs=fs)).count())
            require(rows == size // 100, "each row is written")
            what = f"Join, then write {title}: speed of Dask DataFrame"
            yield times_as_fast(what, ours_s, dask_s, 1)
    yield at_most("Join, then write: largest process", peak.mib, "MiB", 512)


def hot_key(bench: Bench, rows: int = 5_000_000) -> Iterator[Result]:
    """Join 500 MB of rows that all have one key, as either table."""
    stored(bench, "hot.csv", inputs.keyed_rows(100 * rows, 1, hot_rows=rows))
    stored(bench, "few.csv", inputs.keyed_rows(10**6, 2, hot_rows=4))
    with PeakMemory(bench) as peak:
        counts = bench.run(sys.executable, "-c", HOT_JOIN).split()
    require(counts == [b"%d" % (4 * rows)] * 2, "each pair is found")
    yield at_most("Join with a hot key: largest process", peak.mib, "MiB", 512)


def stored(bench: Bench, name: str, pieces: Iterator[bytes] | list[bytes]) -> Path:
    """The same file, locally and in the DFS."""
    path = inputs.save(bench.scratch / name, pieces)
    bench.dfs("put", path, f"/{name}")
    return path
