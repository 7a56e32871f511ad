import pytest

from dfswire.errors import ReadOnly, TryAgain
from dfswire.events import SafeModeChanged
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import EnterSafeMode, LeaveSafeMode
from dfswire.messages.files import MakeFolder, Remove
from tests.namenode.cluster import CHUNK, PAST_DEATH_S, TIMERS


def test_after_a_restart_changes_wait_for_the_last_report(cluster):
    cluster.put_on("/near", "r1n1")
    cluster.put_on("/far", "r3n2")
    cluster.restart()
    cluster.silence("r3n2")
    cluster.run(1)
    assert cluster.holders("/near") == {"r1n1": "good"}
    for waits in (lambda: cluster.put("/new"), lambda: cluster.chunks("/far")):
        with pytest.raises(TryAgain, match="chunk reports from r3n2"):
            waits()
    with pytest.raises(TryAgain):
        cluster.ask(LeaveSafeMode())
    cluster.revive("r3n2")
    cluster.run(1)
    assert cluster.report().safe_mode is None
    assert [event.on for event in cluster.events(SafeModeChanged)] == [True, False]


def test_a_reader_waits_if_only_a_damaged_replica_has_been_reported(cluster):
    replica = cluster.put_on("/f", "r1n1 r2n1")
    cluster["r1n1"].disk.rot(replica)
    cluster["r1n1"].scrub()
    cluster.restart()
    cluster["r1n1"].beat()
    with pytest.raises(TryAgain):
        cluster.chunks("/f")


def test_a_lost_node_delays_one_start_and_the_rest_is_served(cluster):
    cluster.put_on("/lost", "r1n1")
    cluster.put_on("/kept", "r2n1")
    cluster.restart()
    cluster.silence("r1n1")
    cluster.run(PAST_DEATH_S)
    assert cluster.report().safe_mode is None
    cluster.restart()
    cluster.run(1)
    report = cluster.report()
    assert (report.safe_mode, report.missing_chunks) == (None, 1)
    assert (cluster.holders("/lost"), cluster.holders("/kept")) == ({}, {"r2n1": "good"})


def test_chunks_not_yet_judged_after_a_start_are_not_reported_healthy(cluster):
    cluster.put("/f", (PAGE_ITEMS + 10) * CHUNK, replication=1)
    cluster.restart()
    for node in cluster.nodes.values():
        node.beat()
    report = cluster.report()
    assert (report.safe_mode, report.chunks_to_repair) == (None, 10)


def test_manual_safe_mode_outlasts_a_restart_and_nothing_is_deleted_or_expires(cluster):
    write = cluster.begin("/open")
    replicas = {cluster.put("/trashed"), cluster.put("/discarded")}
    cluster.ask(Remove("/trashed"))
    cluster.ask(Remove("/discarded", skip_trash=True))
    cluster.tick()
    cluster.ask(EnterSafeMode())
    cluster.restart()
    cluster.run(TIMERS.trash_s + 5)
    with pytest.raises(ReadOnly, match="safemode leave"):
        cluster.ask(MakeFolder("/d", "ann"))
    assert cluster.all_replicas() == replicas
    cluster.ask(LeaveSafeMode())
    cluster.settle()
    write.finish()
    assert cluster.all_replicas() == set()
