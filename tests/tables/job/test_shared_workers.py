"""The tasks of one step share a process on each node, and notice nothing of it."""

import os
import signal

import psutil
import pytest

from dfswire.messages.jobs import GetJobRecord, ListJobs
from mrclient import JobError, datastore, mapreduce
from tests.support.clusters import wait_until

pytestmark = pytest.mark.full

MAPS = 4
ONE_ATTEMPT = {"mapreduce.map.maxattempts": 1}


@pytest.fixture
def one_node(new_cluster):
    return new_cluster(racks=1, nodes_per_rack=1)


@pytest.fixture
def run(one_node):
    """Calls `work` with the number of each map task, in turn, and gives what it returned."""
    with one_node.fs.open("/n.csv", "w") as file:
        file.write("n\n" + "1\n" * 100)
    store = datastore("/n.csv", fs=one_node.fs)

    def run(work, settings=ONE_ATTEMPT):
        def mapper(info, table):
            yield None, work(info.position[0])

        return [value for _, value in mapreduce(store, mapper, maps=MAPS, settings=settings)]

    return run


def test_a_process_serves_one_job_and_each_task_has_its_own_variables(run, one_node):
    seen = []

    def work(task):
        seen.append(task)
        print(f"in task {task}")
        return os.getpid(), list(seen)

    first, second = run(work), run(work)
    assert [tasks for _, tasks in first] == [[task] for task in range(MAPS)]
    [pid], [next_pid] = {pid for pid, _ in first}, {pid for pid, _ in second}
    assert pid != next_pid
    wait_until(lambda: not psutil.pid_exists(pid) and not psutil.pid_exists(next_pid))
    [node] = one_node.dfs.json("cluster", "status")["nodes"]
    logs = sorted(one_node.home.folder_of(node["name"]).glob("logs/*/*.log"))
    assert [log.read_text() for log in logs] == [f"in task {task}\n" for task in range(MAPS)] * 2


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: os.kill(os.getpid(), signal.SIGKILL)])
def test_a_failure_ends_the_process_and_costs_one_attempt(run, one_node, tmp_path, fail):
    failed = tmp_path / "failed"

    def work(task):
        if task == 1 and not failed.exists():
            failed.touch()
            fail()
        return os.getpid()

    before, *after = run(work, settings={})
    assert before not in after
    [job] = one_node.fs.ask(ListJobs())
    states = [attempt.state for attempt in one_node.fs.ask(GetJobRecord(job.job)).report.attempts]
    assert sorted(states) == ["failed"] + ["succeeded"] * MAPS


def test_what_a_task_leaks_does_not_count_against_the_next(run):
    def leak(task):
        setattr(os, f"leak_{task}", b"x" * (150 << 20))
        return os.getpid()

    assert len(set(run(leak, ONE_ATTEMPT | {"mapreduce.map.memory.mb": 300}))) == MAPS


def test_a_later_task_is_watched_like_the_first(run):
    def hang(task):
        while task == 2:
            signal.pause()

    with pytest.raises(JobError, match="timed out"):
        run(hang, ONE_ATTEMPT | {"mapreduce.task.timeout": 2000})
