"""A slow node. Its heartbeats are on time, so nothing gives it away but the pace of its work."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from dfslab.faults.switchboard import Switchboard
from dfslab.local import processes
from dfslab.local.cluster import LocalCluster

TURN_S = 0.01
USUAL_DISK_DELAY_S = 0.0005


@contextmanager
def slowed(cluster: LocalCluster, node: str, factor: float) -> Iterator[None]:
    """Its disk dawdles, and its tasks, whatever their code, run for one part in `factor`."""
    switchboard, over = Switchboard(cluster.home.folder), threading.Event()
    thread = threading.Thread(target=_ration, args=(cluster, node, factor, over), daemon=True)
    switchboard.slow_disk(node, USUAL_DISK_DELAY_S * factor)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        switchboard.restore_disk_speed(node)


def _ration(cluster: LocalCluster, node: str, factor: float, over: threading.Event) -> None:
    tasks: list[psutil.Process] = []
    while not over.is_set():
        began_s = time.monotonic()
        time.sleep(TURN_S)
        processes.send(tasks, signal.SIGSTOP)  # At once, since looking for new ones takes a while.
        turn_s = time.monotonic() - began_s  # On a busy machine it is longer than was asked.
        daemon, known = cluster.process(node), tasks
        tasks = processes.with_descendants([daemon])[1:] if daemon else []
        processes.send(tasks, signal.SIGSTOP)
        over.wait(turn_s * (factor - 1) if tasks else TURN_S)
        if processes.state_of(daemon) != "paused":
            processes.send({*known, *tasks}, signal.SIGCONT)
