"""What three NameNodes cost beside one, and how soon they get over the loss of the active one."""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from dfslab.local.cluster import LocalCluster, temporary_cluster
from dfslab.local.folder import new_settings
from dfslab.local.members import Survey
from dfswire.rpc.client import pauses
from dfswire.text import MIB
from mrclient import FileSystem, connect
from namenode.metadata.database import DATABASE_FILE
from scripts.benchmarks.measuring import (
    RUNS,
    Bench,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    times_as_long,
)
from scripts.benchmarks.stocked import PATIENCE_S, stocked

CLIENTS = 16
CHANGING_S = 2
_numbers = count()


def failover(bench: Bench) -> Iterator[Result]:
    """From the death, or a pause, of the active NameNode to the next acknowledged put."""
    with connect(bench.cluster.home.folder) as fs:
        for how, strike in _strikes(bench.cluster).items():
            worst_s = max(_outage_s(bench.cluster, strike, partial(_put, fs)) for _ in range(RUNS))
            yield at_most(f"From {how} of the active one to a put, at worst", worst_s, "s", 3)


def big_failover(bench: Bench) -> Iterator[Result]:
    """The same with a million files, and a wiped standby that copies them."""
    cluster = bench.cluster
    with stocked(cluster, 1_000_000) as many:
        for how, strike in _strikes(cluster).items():
            outage_s = _outage_s(cluster, strike, partial(many.operate, rounds=1))
            yield at_most(f"A million files: from {how} to a write", outage_s, "s", 8)
            many.settle()
        active, term = cluster.active(), bench.term()
        standby = next(name for name in cluster.home.namenodes() if name != active)
        folder, active_mib = cluster.home.folder_of(standby), many.peak_memory_mib(active)
        cluster.kill(standby)
        shutil.rmtree(folder)
        took_s = seconds(_bring_back, cluster, standby)
        what = f"A wiped one copies {(folder / DATABASE_FILE).stat().st_size // MIB} MiB"
        yield at_most(f"{what} in {took_s:.1f} s: memory", many.peak_memory_mib(standby), "MiB", 80)
        growth_mib = many.peak_memory_mib(active) - active_mib
        yield at_most(f"{what}: the active one grows by", growth_mib, "MiB", 20)
        yield at_most(f"{what}: elections", bench.term() - term, "terms", 0)


def change_rate(bench: Bench) -> Iterator[Result]:
    """16 processes make folders, with three NameNodes and with one."""
    with temporary_cluster(new_settings(namenodes=1)) as lone, ProcessPoolExecutor(CLIENTS) as pool:

        def change_s(cluster: LocalCluster) -> float:
            tops = [f"/{next(_numbers)}" for _ in range(CLIENTS)]
            work = partial(_make_folders, cluster.home.folder, time.time() + 0.3)
            return CHANGING_S / sum(pool.map(work, tops))

        contestants = (partial(change_s, each) for each in (bench.cluster, lone))
        three, one = (1 / each_s for each_s in medians_in_turn(*contestants, runs=7))
    measured = f"{three / one:.2f} ({three:,.0f}/s against {one:,.0f}/s)"
    yield Result(
        "Changes by 16 clients: rate of one NameNode", measured, ">= 0.6", three >= 0.6 * one
    )


def start_cost(bench: Bench) -> Iterator[Result]:
    """From an empty folder to the first put, with three NameNodes and with one."""
    bench.cluster.down()
    three_s, one_s = medians_in_turn(bench.timed_start, partial(bench.timed_start, 1), runs=5)
    yield times_as_long("Empty folder to first put: time of one NameNode", three_s, one_s, 1.5)


def laptop(bench: Bench) -> Iterator[Result]:
    """Every process is frozen for longer than it takes to be given up for dead, and woken."""
    cluster, timers, term = bench.cluster, bench.cluster.home.timers, bench.term()
    with connect(cluster.home.folder) as fs:
        _put(fs)
        cluster.pause(*cluster.home.processes())
        time.sleep(1.2 * timers.dead_s)
        took_s = seconds(lambda: (cluster.resume(*cluster.home.processes()), _put(fs)))
    time.sleep(2 * timers.election_s)  # An election that the sleep brought on would be over.
    yield at_most("A laptop wakes: to the first put", took_s, "s", 1)
    yield at_most("A laptop wakes: elections", bench.term() - term, "terms", 0)
    yield at_most("A laptop wakes: declared dead", bench.deaths(), "nodes", 0)


def _strikes(cluster: LocalCluster) -> dict[str, Callable[[str], None]]:
    return {"kill -9": cluster.kill, "a pause": cluster.pause}


def _outage_s(
    cluster: LocalCluster, strike: Callable[[str], None], write: Callable[[], None]
) -> float:
    """A write comes just before, so that the standbys' timeouts have all their length to run."""
    victim = cluster.active()
    write()
    outage_s = seconds(lambda: (strike(victim), write()))
    require(cluster.active() != victim, "another NameNode has taken over")
    _bring_back(cluster, victim)
    return outage_s


def _bring_back(cluster: LocalCluster, name: str) -> None:
    cluster.start(name)
    is_back = any(Survey(cluster.home).role_of(name) for _ in pauses(PATIENCE_S))
    require(is_back, f"{name} becomes a standby")


def _put(fs: FileSystem) -> None:
    with fs.open(f"/file-{next(_numbers)}", "wb") as file:
        file.write(b"some bytes")


def _make_folders(home: Path, start_time: float, top: str) -> int:
    with connect(home) as fs:
        fs.mkdir(top)
        time.sleep(max(0, start_time - time.time()))
        made = 0
        while time.time() < start_time + CHANGING_S:
            fs.mkdir(f"{top}/{made}")
            made += 1
        return made
