"""Jobs and tables against Spark, Dask, mrjob and polars. They read a local file, and we the DFS."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from xxhash import xxh3_128

from dfswire.text import MIB
from scripts.benchmarks import inputs
from scripts.benchmarks.big_jobs import SORT_JOB
from scripts.benchmarks.measuring import (
    RUNS,
    Bench,
    PeakMemory,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    times_as_fast,
    times_as_long,
)
from scripts.benchmarks.peers.installing import PROGRAMS, peers_python

WORD_COUNT = PROGRAMS / "word_count_mrjob.py"


def word_count(bench: Bench) -> Iterator[Result]:
    """Word count of 256 MiB."""
    text, python = _stored(bench, "text", inputs.text(256 * MIB)), peers_python()
    outputs: dict[str, bytes] = {}

    def printing(name: str, *command: object) -> float:
        return seconds(lambda: outputs.update({name: bench.run(*command)}))

    ours_s, dask_s, bare_s, mrjob_s = medians_in_turn(
        lambda: seconds(lambda: outputs.update(ours=bench.dfs("run", WORD_COUNT, "dfs:///text"))),
        lambda: printing("dask", python, PROGRAMS / "word_count_dask.py", text, "/dev/stdout"),
        lambda: printing("bare", python, PROGRAMS / "word_count_bare.py", text, "/dev/stdout"),
        lambda: printing("mrjob", python, WORD_COUNT, "--no-conf", "-r", "local", text),
    )
    spark_s = _warm_spark_s(bench, "count", text)
    outputs["spark"] = b"".join(part.read_bytes() for part in _spark_parts(bench))
    answers = {frozenset(output.replace(b'"', b"").splitlines()) for output in outputs.values()}
    require(len(answers) == 1, "all five count alike")
    yield times_as_fast("Word count: speed of Dask", ours_s, dask_s, 1)
    yield times_as_fast("Word count: speed of warm PySpark", ours_s, spark_s, 1)
    yield times_as_fast("Word count: speed of mrjob's local runner", ours_s, mrjob_s, 10)
    yield times_as_long("Word count: time of a bare loop", ours_s, bare_s, 1.7)


def sort(bench: Bench) -> Iterator[Result]:
    """Sort 500 MB in total order."""
    records = _stored(bench, "records", inputs.records(500_000_000))

    def ours() -> float:
        bench.dfs("rm", "-r", "-f", "--skip-trash", "/sorted")
        options = "-o", "/sorted", "--total-order", "--reducers", os.cpu_count()
        return seconds(bench.dfs, "run", SORT_JOB, "dfs:///records", *options)

    [ours_s], spark_s = medians_in_turn(ours), _warm_spark_s(bench, "sort", records)
    theirs = xxh3_128()
    for part in _spark_parts(bench):
        theirs.update(part.read_bytes())
    require(xxh3_128(bench.dfs("cat", "/sorted/part-*")).digest() == theirs.digest(), "both agree")
    yield times_as_fast("Sort 500 MB: speed of warm PySpark", ours_s, spark_s, 2.5)


def six_lines(bench: Bench) -> Iterator[Result]:
    """A job over six lines, on a running cluster."""
    text = _stored(bench, "text", [b"to be or not to be\n"] * 6)
    ours = "run", WORD_COUNT, "dfs:///text"
    theirs = peers_python(), WORD_COUNT, "--no-conf", "-r", "local", text
    require(sorted(bench.dfs(*ours).split()) == sorted(bench.run(*theirs).split()), "both agree")
    times = medians_in_turn(
        lambda: seconds(bench.dfs, *ours), lambda: seconds(bench.run, *theirs), runs=9
    )
    yield times_as_fast("Six lines: speed of mrjob's local runner", *times, 4)


def grouped_mean(bench: Bench) -> Iterator[Result]:
    """Mean delay for each carrier, over 2 GB of CSV."""
    flights, answers = _stored(bench, "flights.csv", inputs.wide_flights(2_000_000_000)), set()

    def timed(python: object, system: str, path: object) -> float:
        command = python, PROGRAMS / "grouped_mean.py", system, path
        return seconds(lambda: answers.add(bench.run(*command)))

    with PeakMemory(bench) as peak:
        timed(sys.executable, "minidfs", "dfs:///flights.csv")
    ours_s, dask_s, polars_s = medians_in_turn(
        lambda: timed(sys.executable, "minidfs", "dfs:///flights.csv"),
        lambda: timed(peers_python(), "dask", flights),
        lambda: timed(sys.executable, "polars", flights),
    )
    require(len(answers) == 1, "all three agree")
    yield times_as_fast("Grouped mean: speed of Dask DataFrame", ours_s, dask_s, 1.5)
    yield times_as_long("Grouped mean: time of polars alone", ours_s, polars_s, 2.5)
    yield at_most("Grouped mean: largest process", peak.mib, "MiB", 512)


def _stored(bench: Bench, name: str, pieces: Iterator[bytes] | list[bytes]) -> Path:
    """The same file, locally and in the DFS."""
    path = inputs.save(bench.scratch / name, pieces)
    bench.dfs("put", path, f"/{name}")
    return path


def _warm_spark_s(bench: Bench, job: str, source: Path) -> float:
    """Neither the JVM's start nor its first run counts."""
    python = str(peers_python())
    command = python, PROGRAMS / "spark_jobs.py", job, source, "spark-output", RUNS + 1
    times = bench.run(*command, PYSPARK_PYTHON=python, SPARK_LOCAL_IP="127.0.0.1").split()
    return median(map(float, times[1:]))


def _spark_parts(bench: Bench) -> list[Path]:
    return sorted(bench.scratch.glob("spark-output/part-*"))
