"""Jobs as a course writes them, with default settings, against their own functions on Spark."""

import json
from collections.abc import Iterator
from itertools import count
from math import isclose

from scripts.benchmarks import inputs
from scripts.benchmarks.against_engines import stored
from scripts.benchmarks.measuring import (
    Bench,
    Result,
    medians_in_turn,
    require,
    seconds,
    times_as_fast,
)
from scripts.benchmarks.peers.installing import PROGRAMS
from scripts.benchmarks.peers.spark import warm_spark

CUSTOMERS = 300_000
ORDERS_BYTES = 125_000_000


def page_rank(bench: Bench) -> Iterator[Result]:
    """Five steps of PageRank on a graph of 14 MB."""
    yield _against_spark(bench, "page_rank", graph=inputs.graph(14_500_000))


def join(bench: Bench) -> Iterator[Result]:
    """A reduce-side join of 133 MB."""
    orders = inputs.orders(ORDERS_BYTES, CUSTOMERS)
    yield _against_spark(bench, "join", customers=inputs.customers(CUSTOMERS), orders=orders)


def inverted_index(bench: Bench) -> Iterator[Result]:
    """An inverted index of 46 MB."""
    yield _against_spark(bench, "inverted_index", documents=inputs.documents(40_000_000))


def mean_by_key(bench: Bench) -> Iterator[Result]:
    """The mean for each of 1,000 keys in 122 MB, with no combiner."""
    yield _against_spark(bench, "mean_by_key", orders=inputs.orders(ORDERS_BYTES, CUSTOMERS))


def _against_spark(bench: Bench, job: str, **files: Iterator[bytes]) -> Result:
    """Both write their output to files."""
    paths, runs = [stored(bench, name, pieces) for name, pieces in files.items()], count()
    command = "run", PROGRAMS / f"course/{job}.py", *(f"dfs:///{name}" for name in files)

    def ours() -> float:
        return seconds(bench.dfs, *command, "-o", f"/out-{next(runs)}")

    with warm_spark(job, ",".join(map(str, paths)), bench.scratch) as spark:
        ours_s, spark_s = medians_in_turn(ours, spark.timed_run)
        outputs = map(_pairs, (bench.dfs("cat", "/out-0/part-*"), spark.output()))
    require(_agree(*outputs), "both agree")
    title = job.replace("_", " ").capitalize()
    return times_as_fast(f"{title}: speed of warm PySpark", ours_s, spark_s, 1.5)


def _pairs(output: bytes) -> list[object]:
    return [list(map(json.loads, line.split(b"\t"))) for line in sorted(output.splitlines())]


def _agree(ours: object, theirs: object) -> bool:
    """Spark adds floats in another order."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return isclose(ours, theirs)
    return ours == theirs
