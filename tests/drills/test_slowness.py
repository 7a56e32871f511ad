"""A slow node's tasks must not run at full speed while they wait to be found."""

import signal
import subprocess
import threading
from types import SimpleNamespace

import psutil

from dfslab.faults import slowness
from dfslab.local import processes
from tests.support.clusters import wait_until

DAEMON = """sh -c 'echo ready; read go; sleep 600 & echo $!; wait'; true"""
"""Its child stands for the fork server, and starts a task when it is told to."""


def test_a_new_task_is_stopped_before_the_search_of_all_processes_ends(monkeypatch, tmp_path):
    born, checked = [], threading.Event()
    search = processes.with_descendants
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    with psutil.Popen(["sh", "-c", DAEMON], **pipes) as daemon:

        def turn(_):
            if not born:
                daemon.stdin.write(b"go\n")
                born.append(psutil.Process(int(daemon.stdout.readline())))

        def slow_search(daemons):
            if born:
                checked.wait()
            return search(daemons)

        monkeypatch.setattr(slowness, "time", SimpleNamespace(sleep=turn, monotonic=lambda: 0))
        monkeypatch.setattr(processes, "with_descendants", slow_search)
        cluster = SimpleNamespace(home=SimpleNamespace(folder=tmp_path), process=lambda _: daemon)
        daemon.stdout.readline()
        try:
            with slowness.slowed(cluster, "r1n1", 50):
                try:
                    wait_until(lambda: born and born[0].status() == psutil.STATUS_STOPPED)
                finally:
                    checked.set()
            wait_until(lambda: born[0].status() != psutil.STATUS_STOPPED)
        finally:
            processes.send(search([daemon]), signal.SIGKILL)
