"""Timing whole commands, watching their memory, and judging the results."""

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
from dfslab.local.processes import with_descendants
from dfswire.text import MIB

RUNS = 3


class Result(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool


@dataclass
class Bench:
    """A cluster with default settings, and a scratch folder on the same disk."""

    cluster: LocalCluster
    scratch: Path

    def dfs(self, *arguments: object) -> bytes:
        command = [str(Path(sys.executable).with_name("dfs")), *map(str, arguments)]
        environment = os.environ | {"DFS_HOME": str(self.cluster.home.folder)}
        done = subprocess.run(command, env=environment, cwd=self.scratch, capture_output=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr.decode()}")
        return done.stdout


@contextmanager
def bench_on_new_cluster() -> Iterator[Bench]:
    with temporary_cluster() as cluster:
        scratch = cluster.home.folder / "scratch"
        scratch.mkdir()
        yield Bench(cluster, scratch)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians_in_turn(*contestants: Callable[[], float]) -> list[float]:
    """Taking turns spreads any drift of the machine over all of them."""
    rounds = [[timed() for timed in contestants] for _ in range(RUNS)]
    return [median(times) for times in zip(*rounds, strict=True)]


class PeakMemory:
    """The most resident memory of any one daemon, task or command, polled while the block runs."""

    def __init__(self, cluster: LocalCluster) -> None:
        self.mib = 0.0
        self._cluster = cluster
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _poll(self) -> None:
        while not self._done.wait(0.05):
            daemons = filter(None, map(self._cluster.process, self._cluster.home.daemons()))
            for process in with_descendants(list(daemons)) + psutil.Process().children():
                with suppress(psutil.Error):
                    self.mib = max(self.mib, process.memory_info().rss / MIB)
