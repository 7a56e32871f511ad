"""Gigabyte checks of jobs: the answer is right, and no task's memory grows with the input."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_64_intdigest

from mrclient import connect
from scripts.benchmarks import inputs
from scripts.benchmarks.measuring import Bench, PeakMemory, Result, at_most, require, seconds

SORT_JOB = Path(__file__).parents[2] / "examples/sort_lines.py"
VALUES = 50_000_000

ONE_KEY_JOB = """
from mrclient import MRJob

class OneKey(MRJob):
    def mapper(self, _, line):
        for value in range(int(line), int(line) + 1000):
            yield "all", value

    def reducer(self, key, values):
        yield key, sum(value == position for position, value in enumerate(values))
"""


def big_sort(bench: Bench) -> Iterator[Result]:
    """Sort 2 GB of 100-byte lines in total order."""
    put_in = came_out = 0
    with connect(bench.cluster.home.folder) as fs:
        with fs.open("/unsorted", "wb") as file:
            for piece in inputs.records(2_000_000_000):
                put_in += sum(map(xxh3_64_intdigest, piece.splitlines(keepends=True)))
                file.write(piece)
        job = SORT_JOB, "dfs:///unsorted", "-o", "/sorted", "--report", "report"
        with PeakMemory(bench) as peak:
            took_s = seconds(bench.dfs, "run", *job, "--reducers", 6, "--total-order")
        in_order, last_key = True, b""
        for part in fs.scandir("/sorted"):
            with fs.open(part.path, "rb") as file:
                for line in file:
                    in_order &= last_key <= (last_key := line[:10])
                    came_out += xxh3_64_intdigest(line)
    require(in_order and came_out == put_in, "the same lines come out, sorted")
    yield at_most(f"Sort 2 GB, in {took_s:.0f} s: largest process", peak.mib, "MiB", 512)
    attempts = json.loads((bench.scratch / "report").read_text())["attempts"]
    maps = Counter(
        a["locality"] for a in attempts if (a["kind"], a["state"]) == ("map", "succeeded")
    )
    local, measured = maps["node"] >= 0.95 * maps.total(), f"{maps['node']} of {maps.total()}"
    yield Result("Sort 2 GB: maps beside their data", measured, ">= 95%", local)


def one_key(bench: Bench) -> Iterator[Result]:
    """One reducer gets 50 million values for one key, in order."""
    (bench.scratch / "job.py").write_text(ONE_KEY_JOB)
    (bench.scratch / "starts").write_text("".join(f"{n}\n" for n in range(0, VALUES, 1000)))
    with PeakMemory(bench) as peak:
        took_s = seconds(bench.dfs, "run", "job.py", "file://starts", "--maps", 4, "-o", "/out")
    require(bench.dfs("cat", "/out/part-00000") == b'"all"\t%d\n' % VALUES, "they come in order")
    what = f"50 million values of one key, in {took_s:.0f} s: largest process"
    yield at_most(what, peak.mib, "MiB", 512)
