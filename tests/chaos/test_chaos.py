"""A short run of chaos, and proof that its checks can fail."""

import time

import pytest

from dfslab.chaos import run
from dfslab.chaos.model import FileHistories, SharedLog, Violation
from dfslab.chaos.run import run_chaos


@pytest.mark.full
@pytest.mark.timeout(400)
def test_a_short_run_loses_nothing():
    outcome = run_chaos(seed=1, faults=40, say=print)
    assert outcome.faults.total() == 40
    assert outcome.work["operations"] and outcome.replicas


def test_a_read_may_see_either_side_of_a_change_only_while_it_is_under_way():
    histories, before = FileHistories(), time.monotonic()
    with histories.changing({"/a": b"new"}):
        histories.check_read("/a", None, time.monotonic())
        histories.check_read("/a", b"new", time.monotonic())
    histories.check_read("/a", None, before)
    for wrong in (None, b"ne", b"NEW"):
        with pytest.raises(Violation):
            histories.check_read("/a", wrong, time.monotonic() + 1)


@pytest.mark.parametrize("content", [b"", b"a\na\n", b"a\nc\n", b"a\nb"])
def test_a_lost_doubled_invented_or_torn_append_is_caught(content):
    log = SharedLog()
    with log.appending(b"a\n"):
        pass
    with pytest.raises(OSError), log.appending(b"b\n"):
        raise OSError
    log.check_read(b"a\n", log.acknowledged())
    log.check_read(b"a\nb\n", log.acknowledged())
    with pytest.raises(Violation):
        log.check_read(content, log.acknowledged())


def test_a_leaked_replica_is_caught(new_cluster, monkeypatch):
    cluster = new_cluster()
    with cluster.fs.open("/a", "w") as file:
        file.write("a")
    assert run.check_healing(cluster.fs) == 3
    (cluster.home.folder_of("r1n1") / "replicas/00000001-1.g1").touch()
    monkeypatch.setattr(run, "HEALING_S", 0)
    with pytest.raises(Violation, match=r"00000001-1\.g1 is leaked"):
        run.check_healing(cluster.fs)
