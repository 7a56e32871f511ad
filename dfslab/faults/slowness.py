"""A slow node. Its heartbeats are on time, so nothing gives it away but the pace of its work."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from dfslab.faults.state import Switchboard
from dfslab.local import processes
from dfslab.local.cluster import LocalCluster

TURN_S = 0.01
USUAL_DISK_DELAY_S = 0.0005

Tasks = set[psutil.Process]
"""All that runs below a chunkserver: its fork server, guards, workers and their children."""


@contextmanager
def slowed(cluster: LocalCluster, node: str, factor: float) -> Iterator[None]:
    """Its disk dawdles, and its tasks, whatever their code, run for one part in `factor`."""
    switchboard, over = Switchboard(cluster.home.folder), threading.Event()
    arguments = cluster, node, _tasks_of(cluster.process(node)), factor, over
    thread = threading.Thread(target=_ration, args=arguments, daemon=True)
    switchboard.slow_disk(node, USUAL_DISK_DELAY_S * factor)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        switchboard.restore_disk_speed(node)


def _ration(
    cluster: LocalCluster, node: str, tasks: Tasks, factor: float, over: threading.Event
) -> None:
    earlier_pids = set(psutil.pids())
    while not over.is_set():
        began_s = time.monotonic()
        time.sleep(TURN_S)
        # These first, since a short task could finish while all processes are looked through.
        processes.send(tasks, signal.SIGSTOP)
        known = tasks | _born_to(tasks, earlier_pids)
        processes.send(known, signal.SIGSTOP)
        turn_s = time.monotonic() - began_s  # On a busy machine it is longer than was asked.
        tasks = _tasks_of(daemon := cluster.process(node))
        processes.send(tasks, signal.SIGSTOP)
        over.wait(turn_s * (factor - 1) if tasks else TURN_S)
        earlier_pids = set(psutil.pids())
        if processes.state_of(daemon) != "paused":
            processes.send(known | tasks, signal.SIGCONT)


def _tasks_of(daemon: psutil.Process | None) -> Tasks:
    return set(processes.with_descendants([daemon])[1:]) if daemon else set()


def _born_to(parents: Tasks, earlier_pids: set[int]) -> Tasks:
    born = set()
    for pid in set(psutil.pids()) - earlier_pids:
        with suppress(psutil.Error):
            if parents.intersection((process := psutil.Process(pid)).parents()):
                born.add(process)
    return born
