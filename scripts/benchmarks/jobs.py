"""Gigabyte checks of jobs: the answer is right, and no task's memory grows with the input."""

import base64
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from xxhash import xxh3_64_intdigest

from mrclient import connect
from scripts.benchmarks.measuring import Bench, PeakMemory, Result, seconds

EXAMPLES = Path(__file__).parents[2] / "examples"
SORT_LINES = 20_000_000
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


def sort(bench: Bench) -> Iterator[Result]:
    """Sort 2 GB of 100-byte lines in total order."""
    random, put_in = Random(1), 0
    with connect(bench.cluster.home.folder) as fs:
        with fs.open("/unsorted", "wb") as file:
            for _ in range(SORT_LINES // 10_000):
                noise = base64.b64encode(random.randbytes(750_000))
                starts = range(0, len(noise), 100)
                lines = [b"%s\t%s\n" % (noise[s : s + 10], noise[s + 12 : s + 100]) for s in starts]
                put_in += sum(map(xxh3_64_intdigest, lines))
                file.write(b"".join(lines))
        job = EXAMPLES / "sort_lines.py", "dfs:///unsorted", "-o", "/sorted", "--report", "report"
        with PeakMemory(bench.cluster) as peak:
            took_s = seconds(lambda: bench.dfs("run", *job, "--reducers", 6, "--total-order"))
        in_order, last_key, came_out = True, b"", 0
        for part in fs.scandir("/sorted"):
            with fs.open(part.path, "rb") as file:
                for line in file:
                    in_order &= last_key <= (last_key := line[:10])
                    came_out += xxh3_64_intdigest(line)
    right = in_order and came_out == put_in
    yield Result("Sort 2 GB", f"{'right' if right else 'WRONG'}, {took_s:.0f} s", "right", right)
    yield _memory_result(peak)
    attempts = json.loads((bench.scratch / "report").read_text())["attempts"]
    maps = Counter(
        a["locality"] for a in attempts if (a["kind"], a["state"]) == ("map", "succeeded")
    )
    local = maps["node"] >= 0.95 * maps.total()
    yield Result("  maps beside their data", f"{maps['node']} of {maps.total()}", ">= 95%", local)


def one_key(bench: Bench) -> Iterator[Result]:
    """One reducer gets 50 million values for one key, in order."""
    (bench.scratch / "job.py").write_text(ONE_KEY_JOB)
    (bench.scratch / "starts").write_text("".join(f"{n}\n" for n in range(0, VALUES, 1000)))
    job = "job.py", "file://starts", "--maps", 4, "-o", "/out"
    with PeakMemory(bench.cluster) as peak:
        took_s = seconds(lambda: bench.dfs("run", *job))
    right = bench.dfs("cat", "/out/part-00000") == b'"all"\t%d\n' % VALUES
    measured = f"{'right' if right else 'WRONG'}, {took_s:.0f} s"
    yield Result("50 million values for one key", measured, "right", right)
    yield _memory_result(peak)


def _memory_result(peak: PeakMemory) -> Result:
    return Result("  most memory of any process", f"{peak.mib:.0f} MiB", "<= 512", peak.mib <= 512)
