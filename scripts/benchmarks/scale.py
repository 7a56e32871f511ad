"""What happens with a hundred times the files, ten times the input, and many clients at once."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial

from dfslab.local.cluster import temporary_cluster
from dfslab.local.processes import pause, resume
from dfswire.cluster.home import NAMENODE
from dfswire.messages.admin import GetReport
from dfswire.text import MIB
from mrclient.engine.settings import MIN_SPLIT_BYTES
from mrclient.explain.stories import events_about
from scripts.benchmarks import inputs
from scripts.benchmarks.against_engines import WORD_COUNT
from scripts.benchmarks.measuring import (
    DFS,
    Bench,
    PeakMemory,
    Result,
    at_most,
    medians_in_turn,
    seconds,
    times_as_long,
)
from scripts.benchmarks.stand_in import holders_of_chunks
from scripts.benchmarks.stocked import Stocked, stocked

CLIENTS = 64


def million_files(bench: Bench) -> Iterator[Result]:
    """A cluster with a million chunks on stand-in nodes, against one with ten thousand."""
    with stocked(bench.cluster, 1_000_000) as many:
        [restart_s] = medians_in_turn(partial(_timed_restart, many))
        yield at_most("A million files: from a restart to the first write", restart_s, "s", 5)
        with temporary_cluster() as cluster, stocked(cluster, 10_000) as few:
            costs_s = medians_in_turn(*(partial(seconds, one.operate, 200) for one in (many, few)))
        yield times_as_long("A million files: cost against ten thousand", *costs_s, 1.5)
        many.settle()
        yield at_most(
            "A million files: a NameNode's peak memory", many.peak_memory_mib(), "MiB", 400
        )
        yield from _rack_dies_and_returns(many, "r1")


def ten_million_files(bench: Bench) -> Iterator[Result]:
    """Ten million files against one million. It takes 10 GiB of memory, and runs only by name."""
    with stocked(bench.cluster, 1_000_000) as few:
        few_s = medians_in_turn(partial(_timed_restart, few), partial(_timed_failover, few))
        with temporary_cluster() as cluster, stocked(cluster, 10_000_000) as many:
            many_s = _timed_restart(many), _timed_failover(many)
            many.await_checkpoints()
            both = many, few
            costs_s = medians_in_turn(*(partial(seconds, one.operate, 200) for one in both))
            statuses_s = medians_in_turn(*(partial(_timed_status, one) for one in both), runs=15)
            many_mib, few_mib = (one.peak_memory_mib() for one in both)
    what = "Ten times a million files"
    yield times_as_long(f"{what}: from a restart to a write", many_s[0], few_s[0], 12)
    yield times_as_long(f"{what}: from kill -9 to a write", many_s[1], few_s[1], 12)
    yield times_as_long(f"{what}: cost of operations", *costs_s, 1.5)
    yield times_as_long(f"{what}: a status after a write", *statuses_s, 1.5)
    measured = f"{many_mib / few_mib:.2f} ({many_mib:.0f} MiB against {few_mib:.0f} MiB)"
    yield Result(f"{what}: a NameNode's peak memory", measured, "<= 10", many_mib <= 10 * few_mib)


def ten_times(bench: Bench) -> Iterator[Result]:
    """Word count of ten chunks, against that of one."""
    chunk = b"".join(inputs.text(63 * MIB))
    took_s, peaks_mib, whole_chunks = [], [], ("-D", f"{MIN_SPLIT_BYTES}={64 * MIB}")
    for path, times in (("/one", 1), ("/ten", 10)):
        bench.dfs("put", inputs.save(bench.scratch / "text", [chunk] * times), path)
        with PeakMemory(bench) as peak:
            took_s.append(seconds(bench.dfs, "run", WORD_COUNT, f"dfs://{path}", *whole_chunks))
        peaks_mib.append(peak.mib)
    yield times_as_long("Ten times the input: time", took_s[1], took_s[0], 12)
    yield at_most("Ten times the input: largest process", peaks_mib[1], "MiB", 1.05 * peaks_mib[0])


def many_clients(bench: Bench) -> Iterator[Result]:
    """64 clients put and get 32 MiB each, all at once."""
    inputs.save(bench.scratch / "source", inputs.noise(32 * MIB))
    script = '"$0" put source "/$1" && "$0" cat "/$1" | cmp - source'
    environment, term, started = bench.environment(), bench.term(), time.perf_counter()
    clients = [
        subprocess.Popen(["sh", "-c", script, DFS, str(n)], cwd=bench.scratch, env=environment)
        for n in range(CLIENTS)
    ]
    failures = sum(client.wait() != 0 for client in clients)
    took_s = time.perf_counter() - started
    yield at_most(f"64 clients, in {took_s:.0f} s: failed", failures, "clients", 0)
    yield at_most("64 clients: declared dead", bench.deaths(), "nodes", 0)
    yield at_most("64 clients: elections", bench.term() - term, "terms", 0)


def simulation(bench: Bench) -> Iterator[Result]:
    """In the simulator, 1,000 nodes with 100,000 chunks lose a rack and heal."""
    shape = "--nodes", 1000, "--racks", 25, "--chunks", 100_000
    took_s = seconds(bench.dfs, "sim", *shape, "--faults", "rack-loss")
    yield at_most("Simulate 1,000 nodes that lose a rack", took_s, "s", 60)


def _rack_dies_and_returns(many: Stocked, rack: str) -> Iterator[Result]:
    """It returns, and registers again, once nearly all of its chunks are queued for repair."""
    home, victims = many.cluster.home, many.cluster.select(rack)
    placed = holders_of_chunks(home.settings.nodes, many.files)
    exposed = sum(not holders.isdisjoint(victims) for holders in placed)
    processes, struck_at = [many.stand_ins[name] for name in victims], time.time()
    pause(processes)
    waits_s = [many.watch_until(lambda report: report.exposed_chunks > 0.9 * exposed)]
    resume(processes)
    waits_s.append(many.watch_until(lambda report: report.exposed_chunks == 0))
    others = [node.name for node in home.settings.nodes if node.name not in victims]
    doubts = sum(logged.time > struck_at for logged in events_about(many.fs.caller, others))
    what = "The same, as a rack dies and returns"
    yield at_most(f"{what}: longest wait", max(waits_s), "s", home.timers.stale_s)
    yield at_most(f"{what}: others called stale", doubts, "times", 0)
    yield at_most(f"{what}: peak memory", many.peak_memory_mib(), "MiB", 400)


def _timed_restart(stock: Stocked) -> float:
    stock.cluster.kill(NAMENODE)
    restart_s = seconds(lambda: (stock.cluster.start(NAMENODE), stock.operate(rounds=1)))
    stock.settle()
    return restart_s


def _timed_failover(stock: Stocked) -> float:
    stock.await_checkpoints()
    victim = stock.cluster.active()
    outage_s = seconds(lambda: (stock.cluster.kill(victim), stock.operate(rounds=1)))
    stock.cluster.start(victim)
    stock.settle()
    return outage_s


def _timed_status(stock: Stocked) -> float:
    stock.operate(rounds=1)
    return seconds(stock.fs.ask, GetReport())
