"""What happens with a hundred times the files, ten times the input, and many clients at once."""

import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count

import psutil

from dfswire.cluster.home import NAMENODE
from dfswire.events import NodeChanged
from dfswire.text import MIB
from mrclient import FileSystem, connect
from mrclient.explaining.stories import events_about
from namenode.metadata.database import DATABASE_FILE
from scripts.benchmarks import inputs
from scripts.benchmarks.against_engines import WORD_COUNT
from scripts.benchmarks.measuring import (
    DFS,
    Bench,
    PeakMemory,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    times_as_long,
)

CLIENTS = 64
_numbers = count()


def million_files(bench: Bench) -> Iterator[Result]:
    """A NameNode with a million empty files, against one with ten thousand."""
    costs_s = []
    with connect(bench.cluster.home.folder) as fs:
        fs.mkdir("/many")
        for first, end in ((0, 10_000), (10_000, 1_000_000)):
            folder = fs.stat("/many").id
            bench.cluster.kill(NAMENODE)
            _add_empty_files(bench, folder, range(first, end))
            restart_s = seconds(lambda: (bench.cluster.start(NAMENODE), fs.touch("/many")))
            costs_s += medians_in_turn(lambda end=end: seconds(_operations, fs, end))
        require(sum(1 for _ in fs.scandir("/many")) == 1_000_000, "all are listed")
    resident = psutil.Process(bench.cluster.home.find(NAMENODE).pid).memory_info().rss
    yield times_as_long("A million empty files: cost of ten thousand", costs_s[1], costs_s[0], 1.5)
    yield at_most("A million empty files: NameNode's restart", restart_s, "s", 5)
    yield at_most("A million empty files: NameNode's memory", resident / MIB, "MiB", 400)


def ten_times(bench: Bench) -> Iterator[Result]:
    """Word count of ten chunks, against that of one."""
    chunk = b"".join(inputs.text(63 * MIB))
    took_s, peaks_mib = [], []
    for path, times in (("/one", 1), ("/ten", 10)):
        bench.dfs("put", inputs.save(bench.scratch / "text", [chunk] * times), path)
        with PeakMemory(bench) as peak:
            took_s.append(seconds(bench.dfs, "run", WORD_COUNT, f"dfs://{path}"))
        peaks_mib.append(peak.mib)
    yield times_as_long("Ten times the input: time", took_s[1], took_s[0], 12)
    yield at_most("Ten times the input: largest process", peaks_mib[1], "MiB", 1.05 * peaks_mib[0])


def many_clients(bench: Bench) -> Iterator[Result]:
    """64 clients put and get 32 MiB each, all at once."""
    inputs.save(bench.scratch / "source", inputs.noise(32 * MIB))
    script = '"$0" put source "/$1" && "$0" cat "/$1" | cmp - source'
    environment, started = bench.environment(), time.perf_counter()
    clients = [
        subprocess.Popen(["sh", "-c", script, DFS, str(n)], cwd=bench.scratch, env=environment)
        for n in range(CLIENTS)
    ]
    failures = sum(client.wait() != 0 for client in clients)
    took_s = time.perf_counter() - started
    with connect(bench.cluster.home.folder) as fs:
        changes = events_about(fs, [node.name for node in bench.cluster.home.settings.nodes])
        deaths = sum(isinstance(e.event, NodeChanged) and e.event.state == "dead" for e in changes)
    yield at_most(f"64 clients, in {took_s:.0f} s: failed", failures, "clients", 0)
    yield at_most("64 clients: declared dead", deaths, "nodes", 0)


def simulation(bench: Bench) -> Iterator[Result]:
    """In the simulator, 1,000 nodes with 100,000 chunks lose a rack and heal."""
    shape = "--nodes", 1000, "--racks", 25, "--chunks", 100_000
    took_s = seconds(bench.dfs, "sim", *shape, "--faults", "rack-loss")
    yield at_most("Simulate 1,000 nodes that lose a rack", took_s, "s", 60)


def _add_empty_files(bench: Bench, folder: int, numbers: range) -> None:
    """Straight into the database, since a million durable requests would take many minutes."""
    database = bench.cluster.home.folder_of(NAMENODE) / DATABASE_FILE
    rows = ((folder, f"file-{number}", 64 * MIB) for number in numbers)
    with closing(sqlite3.connect(database)) as db, db:
        db.executemany("INSERT INTO inodes VALUES (NULL, ?, ?, 0, 0, 3, ?, 0, 'bench', 420)", rows)


def _operations(fs: FileSystem, files: int) -> None:
    for number in range(0, files, files // 200):
        new = f"/many/file-{number}-{next(_numbers)}"
        fs.stat(f"/many/file-{number}")
        fs.touch(new)
        fs.rename(new, f"{new}-moved")
        fs.remove(f"{new}-moved", skip_trash=True)
