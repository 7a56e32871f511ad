"""A short run of chaos, and proof that its checks can fail."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from dfslab.chaos import namenodes, run
from dfslab.chaos.model import FileHistories, SharedLog, Violation
from dfslab.chaos.run import run_chaos
from namenode.metadata.database import open_database


@pytest.mark.full
@pytest.mark.timeout(400)
def test_a_short_run_loses_nothing():
    outcome = run_chaos(seed=1, faults=40, say=print)
    assert outcome.faults.total() == 40
    assert outcome.work["operations"] and outcome.replicas
    assert outcome.work["terms"] > 1 and any("NameNode's" in fault for fault in outcome.faults)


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


@pytest.mark.full
def test_namenodes_that_differ_or_set_files_aside_unharmed_are_caught(new_cluster, monkeypatch):
    cluster = new_cluster()
    losses = namenodes.Losses(cluster, cluster.fs.caller, Random(1))
    assert losses.check_all_agree().exists()

    def with_a_row_changed_on_nn2(checkpoint):
        if checkpoint.is_relative_to(cluster.home.folder_of("nn2")):
            with closing(open_database(checkpoint, may_write=True)) as db:
                db.set_busy_timeout(60_000)  # nn2 may still be taking its own digest.
                db.execute("UPDATE inodes SET owner = 'another'")
        return digest(checkpoint)

    digest = namenodes._digest
    monkeypatch.setattr(namenodes, "_digest", with_a_row_changed_on_nn2)
    with pytest.raises(Violation, match="databases differ"):
        losses.check_all_agree()
    (cluster.home.folder_of("nn3") / "set-aside-1").mkdir()
    with pytest.raises(Violation, match="nn3 was not harmed"):
        losses.are_mended()


@pytest.mark.full
def test_a_run_that_fails_keeps_its_logs(new_cluster):
    cluster = new_cluster()
    with pytest.raises(Violation) as caught, run._kept_if_it_fails(cluster):
        raise Violation("on purpose")
    kept = Path(f"{cluster.home.folder}-failed")
    assert str(kept) in caught.value.__notes__[0]
    assert "listens on" in (kept / "nn2/log").read_text()
    shutil.rmtree(kept)
