"""Timing whole commands, watching their memory, and judging the results."""

import mmap
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from dfslab.local.cluster import LocalCluster, temporary_cluster
from dfslab.local.members import Survey
from dfslab.local.processes import with_descendants
from dfswire.events import NodeChanged
from dfswire.text import GIB, MIB
from mrclient import connect
from mrclient.explain.stories import events_about

RUNS = 3
RUN_ONCE_PAST_S = 20
"""A contestant that takes longer than this is timed only once."""
WARMED_BYTES = min(6 * GIB, psutil.virtual_memory().available // 2 // GIB * GIB) or GIB
DFS = Path(sys.executable).with_name("dfs")


class Result(NamedTuple):
    what: str
    measured: str
    target: str = ""
    """Empty for a figure that is only reported."""
    met: bool = True

    def line(self) -> str:
        verdict = "MISSED" if not self.met else "ok" if self.target else ""
        return f"{self.what:<59} {self.measured:<35} {self.target:<17} {verdict}".rstrip()


def times_as_fast(what: str, ours_s: float, theirs_s: float, target: float | None) -> Result:
    ratio = theirs_s / ours_s
    measured = f"{ratio:.2f} ({ours_s:.3g} s against {theirs_s:.3g} s)"
    if target is None:
        return Result(what, measured)
    return Result(what, measured, f">= {target}", ratio >= target)


def times_as_long(what: str, ours_s: float, theirs_s: float, target: float) -> Result:
    ratio = ours_s / theirs_s
    measured = f"{ratio:.2f} ({ours_s:.3g} s against {theirs_s:.3g} s)"
    return Result(what, measured, f"<= {target}", ratio <= target)


def at_most(what: str, amount: float, unit: str, target: float) -> Result:
    return Result(what, f"{amount:.3g} {unit}", f"<= {target:.3g} {unit}", amount <= target)


def require(holds: bool, what: str) -> None:
    """A speed means nothing if the answer is wrong."""
    if not holds:
        raise SystemExit(f"WRONG: it is not so that {what}")


@dataclass
class Bench:
    """A cluster with default settings, and a scratch folder on the same disk."""

    cluster: LocalCluster
    scratch: Path

    def environment(self) -> dict[str, str]:
        # Unbuffered, a peer's Python would pay a system call for each line that it prints.
        return os.environ | {"DFS_HOME": str(self.cluster.home.folder), "PYTHONUNBUFFERED": ""}

    def run(self, *command: object, **environment: str) -> bytes:
        words = list(map(str, command))
        variables = self.environment() | environment
        done = subprocess.run(words, env=variables, cwd=self.scratch, capture_output=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr.decode()}")
        return done.stdout

    def dfs(self, *arguments: object) -> bytes:
        return self.run(DFS, *arguments)

    def processes(self) -> list[psutil.Process]:
        """The daemons, and whatever runs below them."""
        daemons = map(self.cluster.process, self.cluster.home.processes())
        return with_descendants([daemon for daemon in daemons if daemon])

    def term(self) -> int:
        """Each election raises it."""
        return max(state.office.term for state in Survey(self.cluster.home).states.values())

    def deaths(self) -> int:
        """How often a node has been given up for dead."""
        with connect(self.cluster.home.folder) as fs:
            news = events_about(fs.caller, [n.name for n in self.cluster.home.settings.nodes])
            return sum(isinstance(e.event, NodeChanged) and e.event.state == "dead" for e in news)

    def timed_start(self, namenodes: int | None = None) -> float:
        """From an empty folder to the first put, in a cluster of its own."""
        home, option = str(self.scratch / "home"), f"--namenodes {namenodes}" if namenodes else ""
        script = f'"$0" cluster up {option} && echo first > file && "$0" put file /file'
        try:
            return seconds(self.run, "sh", "-c", script, DFS, DFS_HOME=home)
        finally:
            self.run(DFS, "cluster", "destroy", "--yes", DFS_HOME=home)


@contextmanager
def bench_on_new_cluster() -> Iterator[Bench]:
    with temporary_cluster() as cluster:
        scratch = cluster.home.folder / "scratch"
        scratch.mkdir()
        yield Bench(cluster, scratch)


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def seconds_on_warm_memory(work: Callable[..., object], *arguments: object) -> float:
    """For work that fills gigabytes of page cache.

    A virtual machine may hand its free memory back to the host. Whoever touches that memory next
    pays for it, which can take longer than the work itself, and who that is depends on chance.
    """
    with mmap.mmap(-1, WARMED_BYTES, flags=mmap.MAP_PRIVATE) as memory:
        memory[:: mmap.PAGESIZE] = bytes(WARMED_BYTES // mmap.PAGESIZE)
    return seconds(work, *arguments)


def medians_in_turn(*contestants: Callable[[], float], runs: int = RUNS) -> list[float]:
    """Taking turns spreads any drift of the machine over all of them."""
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(runs):
        for timed, so_far in zip(contestants, times, strict=True):
            if not so_far or so_far[0] <= RUN_ONCE_PAST_S:
                so_far.append(timed())
    return [median(of_one) for of_one in times]


class PeakMemory:
    """The most resident memory of any one daemon, task or command, polled while the block runs."""

    def __init__(self, bench: Bench, search_s: float = 0) -> None:
        """Looking for new processes at every poll takes a good part of a core.

        Where the block is also timed, `search_s` is the time between searches.
        """
        self._search_s = search_s
        self.mib = 0.0
        self._bench = bench
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _poll(self) -> None:
        next_search_s = 0.0
        while not self._done.wait(0.05):
            if time.monotonic() >= next_search_s:
                processes = self._bench.processes() + psutil.Process().children()
                next_search_s = time.monotonic() + self._search_s
            for process in processes:
                with suppress(psutil.Error):
                    self.mib = max(self.mib, process.memory_info().rss / MIB)
