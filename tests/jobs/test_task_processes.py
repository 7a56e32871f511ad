"""How a node forks its tasks, and how it counts their memory."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from chunkserver.tasks.slots import ForkServers
from mrclient import datastore, mapreduce
from tests.support.clusters import wait_until
from tests.support.jobs import pairs, write_job

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says which pages are shared")
LIMITS = "-D", "mapreduce.map.memory.mb=300", "-D", "mapreduce.map.maxattempts=1"


def job_with_four_children(folder, before, in_each):
    """They live until the guard has listed them, and counted their memory several times."""
    body = f"""
        def mapper(self, _, line):
            import multiprocessing
            {before}
            def child():
                {in_each}
                time.sleep(2.5)
            children = [multiprocessing.get_context("fork").Process(target=child) for _ in "1234"]
            for each in children:
                each.start()
            for each in children:
                each.join()
            yield line, 1
    """
    return write_job(folder, body)


def test_pages_that_children_share_count_once(dfs, tmp_path):
    job = job_with_four_children(tmp_path, "table = b'x' * (120 << 20)", "pass")
    assert pairs(dfs("run", job, *LIMITS, stdin=b"x\n").out) == [("x", 1)]


@linux
def test_pages_that_children_have_to_themselves_add_up(dfs, tmp_path):
    job = job_with_four_children(tmp_path, "pass", "own = b'x' * (100 << 20); time.sleep(60)")
    assert "limit of 300 MiB" in dfs("run", job, *LIMITS, stdin=b"x\n", status=1).err


def test_a_table_task_is_forked_from_a_process_with_one_thread(fs, folder):
    """Forking with more is undefined, and macOS aborts the child once it uses a framework."""

    def mapper(info, table):
        guard = psutil.Process().parent()
        yield None, (guard.num_threads(), guard.parent().num_threads())

    with fs.open(f"{folder}/n.csv", "w") as file:
        file.write("n\n1\n")
    assert list(mapreduce(datastore(f"{folder}/n.csv", fs=fs), mapper)) == [(None, (1, 1))]


@pytest.fixture
def held_server(monkeypatch):
    """A spawner whose fork server starts paused, with the descriptors that it has been sent."""
    servers, passed = [], []
    real_start, real_send = subprocess.Popen, socket.send_fds

    def start(*arguments, **options):
        servers.append(process := real_start(*arguments, **options))
        psutil.Process(process.pid).suspend()
        return process

    def send(connection, buffers, descriptors):
        real_send(connection, buffers, descriptors)
        passed.extend((each, os.fstat(each)) for each in descriptors)

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(socket, "send_fds", send)
    spawner = ForkServers()
    with ThreadPoolExecutor(1) as pool:
        spawning = pool.submit(spawner.spawn_guard, sys.executable, "")
        try:
            wait_until(lambda: passed)
            spawner.stop_idle()  # A node does this at each beat, so it must not wait.
            yield psutil.Process(servers[0].pid), spawning, passed[0]
        finally:
            servers[0].kill()
            servers[0].wait()


def test_a_passed_socket_stays_open_until_the_fork_server_has_it(held_server):
    """macOS may discard a socket whose only reference is a message that has not been read."""
    server, spawning, (descriptor, status) = held_server
    assert os.path.samestat(os.fstat(descriptor), status) and not spawning.done()
    server.resume()
    with spawning.result() as guard:
        [process] = wait_until(server.children)
        process.kill()
        with pytest.raises(EOFError):  # So by now the guard alone held the other end.
            guard.recv_bytes()


def test_a_fork_server_that_dies_first_is_not_waited_for(held_server):
    server, spawning, _ = held_server
    server.kill()
    with pytest.raises((EOFError, OSError)):
        spawning.result()
