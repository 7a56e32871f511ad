"""Gigabyte checks of the file system. They need no peer."""

import filecmp
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dfswire.messages.admin import GetReport
from dfswire.text import GIB, MIB
from mrclient import connect
from scripts.benchmarks import inputs
from scripts.benchmarks.measuring import (
    Bench,
    PeakMemory,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    seconds_on_warm_memory,
    times_as_fast,
)

COOLING_S = 30
"""Long enough for a virtual machine to hand its free memory back to the host."""


def put(bench: Bench) -> Iterator[Result]:
    """A durable put of 1 GiB on cold memory, and then against three synced copies."""
    source = gibibyte(bench)
    time.sleep(COOLING_S)
    cold_s = timed_put(bench, source, seconds)
    yield Result("Put 1 GiB: a cluster's first, on cold memory", f"{cold_s:.3g} s")

    def three_copies() -> float:
        script = 'for n in 1 2 3; do cp --reflink=never "$0" copy$n && sync copy$n; done'
        elapsed_s = seconds_on_warm_memory(bench.run, "sh", "-ec", script, source)
        bench.run("sh", "-c", "rm copy? && sync")
        return elapsed_s

    cp_s, put_s = medians_in_turn(three_copies, lambda: timed_put(bench, source))
    yield times_as_fast("Put 1 GiB: speed of three synced cp", put_s, cp_s, 0.8)


def round_trip(bench: Bench) -> Iterator[Result]:
    """1 GiB in and out, also with a rack killed."""
    source, back = gibibyte(bench), bench.scratch / "back"
    with PeakMemory(bench) as peak:
        for path in ("/before-the-kill", "/after-the-kill"):
            bench.dfs("put", source, path)
            for chunk in json.loads(bench.dfs("fsck", path, "--json"))["files"][0]["chunks"]:
                racks = [replica["rack"] for replica in chunk["replicas"]]
                require((len(racks), len(set(racks))) == (3, 2), "chunks have 3 nodes and 2 racks")
            bench.cluster.kill("r2")
            bench.dfs("get", "-f", path, back)
            require(filecmp.cmp(source, back, shallow=False), "the file comes back the same")
    yield at_most("1 GiB in and out, a rack killed: largest process", peak.mib, "MiB", 200)


def healing(bench: Bench) -> Iterator[Result]:
    """From the death of a node until its chunks have three replicas again."""
    bench.dfs("put", gibibyte(bench), "/big")
    with connect(bench.cluster.home.folder) as fs:

        def holders() -> list[list[str]]:
            return [
                [h.node.name for h in c.holders if h.state == "good"] for c in fs.chunks("/big")
            ]

        lost_bytes = sum("r1n1" in nodes for nodes in holders()) * 64 * MIB
        bench.cluster.kill("r1n1")
        killed_at = time.perf_counter()
        while any("r1n1" in nodes or len(nodes) < 3 for nodes in holders()):
            time.sleep(0.05)
        healed_s = time.perf_counter() - killed_at
    copying_s = lost_bytes / bench.cluster.home.settings.copy_bytes_per_s
    yield at_most(f"Heal a dead node of {lost_bytes // MIB} MiB", healed_s, "s", 15 + copying_s)


def gibibyte(bench: Bench) -> Path:
    return inputs.save(bench.scratch / "source", inputs.noise(GIB))


def timed_put(
    bench: Bench, source: Path, timer: Callable[..., float] = seconds_on_warm_memory
) -> float:
    """Afterwards it waits until the replicas are gone, or that would slow the next measurement."""
    elapsed_s = timer(bench.dfs, "put", source, "/timed")
    with connect(bench.cluster.home.folder) as fs:
        fs.remove("/timed", recursive=True, skip_trash=True)
        while (report := fs.ask(GetReport())).chunks or report.pending_orders:
            time.sleep(0.1)
    os.sync()
    return elapsed_s
