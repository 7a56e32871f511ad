"""Gigabyte checks of the file system."""

import filecmp
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from dfswire.messages.admin import GetReport
from dfswire.text import GIB, MIB
from mrclient import connect
from scripts.benchmarks.measuring import Bench, PeakMemory, Result, medians_in_turn, seconds


def put(bench: Bench) -> Iterator[Result]:
    """A durable put of 1 GiB, against three synced copies."""
    source = _gibibyte(bench)
    copies = [bench.scratch / f"copy-{number}" for number in range(3)]

    def three_copies() -> float:
        script = 'cp --reflink=never "$0" "$1" && sync "$1"'
        commands = [["sh", "-c", script, source, copy] for copy in copies]
        elapsed_s = seconds(lambda: [subprocess.run(c, check=True) for c in commands])
        for copy in copies:
            copy.unlink()
        os.sync()
        return elapsed_s

    def ours() -> float:
        elapsed_s = seconds(lambda: bench.dfs("put", source, "/big"))
        _remove(bench, "/big")
        return elapsed_s

    cp_s, put_s = medians_in_turn(three_copies, ours)
    measured = f"{cp_s / put_s:.2f} ({put_s:.2f} s against {cp_s:.2f} s)"
    yield Result("Put 1 GiB, speed of three synced cp", measured, ">= 0.6", cp_s / put_s >= 0.6)


def round_trip(bench: Bench) -> Iterator[Result]:
    """1 GiB in and out, also with a rack killed."""
    source, back = _gibibyte(bench), bench.scratch / "back"
    with PeakMemory(bench.cluster) as peak:
        for path, situation in (("/whole", "all racks up"), ("/maimed", "a rack killed")):
            bench.dfs("put", source, path)
            chunks = json.loads(bench.dfs("fsck", path, "--json"))["files"][0]["chunks"]
            spread = sum(
                len(chunk["replicas"]) == 3 and len({r["rack"] for r in chunk["replicas"]}) == 2
                for chunk in chunks
            )
            what = f"Chunks on three nodes and two racks, {situation}"
            yield Result(what, f"{spread} of {len(chunks)}", "all", spread == len(chunks))
            bench.cluster.kill("r2")
            bench.dfs("get", "-f", path, back)
            same = filecmp.cmp(source, back, shallow=False)
            yield Result(
                f"Put with {situation}, get with a rack killed", _verdict(same), "same", same
            )
    yield Result("Most memory of any process", f"{peak.mib:.0f} MiB", "<= 200", peak.mib <= 200)


def healing(bench: Bench) -> Iterator[Result]:
    """From the death of a node until its chunks have three replicas again."""
    bench.dfs("put", _gibibyte(bench), "/big")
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
    measured = f"{healed_s:.1f} s for {lost_bytes // MIB} MiB"
    target = f"<= 15 s + {copying_s:.1f} s"
    yield Result("Heal a dead node", measured, target, healed_s <= 15 + copying_s)


def _gibibyte(bench: Bench) -> Path:
    path, random = bench.scratch / "source", Random(1)
    with path.open("wb") as file:
        for _ in range(GIB // MIB):
            file.write(random.randbytes(MIB))
    os.sync()
    return path


def _remove(bench: Bench, path: str) -> None:
    """Wait until the replicas are gone, or deleting them would slow the next measurement."""
    with connect(bench.cluster.home.folder) as fs:
        fs.remove(path, skip_trash=True)
        while (report := fs.ask(GetReport())).chunks or any(n.disk.replicas for n in report.nodes):
            time.sleep(0.1)
    os.sync()


def _verdict(same: bool) -> str:
    return "same bytes" if same else "DIFFERENT bytes"
