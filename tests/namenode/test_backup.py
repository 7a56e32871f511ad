import apsw
import pytest

from dfswire.errors import ReadOnly, TryAgain
from dfswire.events import TailKept
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import EnterSafeMode, LeaveSafeMode
from dfswire.messages.chunks import chunk_name
from dfswire.messages.files import EmptyTrash, Remove
from dfswire.messages.jobs import CreateJob
from dfswire.messages.nodes import DeleteReplica
from namenode.backup import forget_work_in_progress
from tests.namenode.cluster import CHUNK, TIMERS, empty_database
from tests.namenode.invariants import check_healed


def back_up(cluster):
    cluster.core.spare_tails()
    cluster.db.execute("COMMIT; BEGIN")
    backup = apsw.Connection(":memory:")
    backup.deserialize("main", cluster.db.serialize("main"))
    backup.execute("BEGIN")
    forget_work_in_progress(backup)
    backup.execute("COMMIT; BEGIN")
    return backup


def restore(cluster, backup):
    cluster.db = backup
    cluster.restart()
    cluster.run(1)


def found(cluster, replica, folder="/lost+found"):
    return cluster.replicas(f"{folder}/{chunk_name(replica.chunk)}")


def test_classic_05_chunks_newer_than_the_backup_are_kept(cluster):
    """The NameNode's disk dies, and yesterday's backup is all there is."""
    old = cluster.put("/old")
    backup = back_up(cluster)
    same_epoch = cluster.put("/newer")
    cluster.restart()
    cluster.run(1)
    later_epoch = cluster.put("/newest")
    restore(cluster, backup)
    cluster.run(TIMERS.lease_s + 5)
    assert cluster.report().safe_mode.kind == "unknown-chunks"
    assert cluster.replicas("/old") == [old]
    with pytest.raises(ReadOnly, match="6 replicas that the metadata does not know"):
        cluster.put("/refused")
    assert cluster.ask(LeaveSafeMode()) == 2
    cluster.restart()
    cluster.settle()
    assert found(cluster, same_epoch) + found(cluster, later_epoch) == [same_epoch, later_epoch]
    assert cluster.orders(DeleteReplica) == []
    check_healed(cluster)


def test_chunks_of_writes_and_jobs_that_were_open_in_the_backup_are_kept(cluster):
    write = cluster.begin("/f")
    write.send(100)
    staged = cluster.put(f"/.jobs/{cluster.ask(CreateJob('ann'))}/attempts/a")
    backup = back_up(cluster)
    write.finish()
    restore(cluster, backup)
    cluster.ask(LeaveSafeMode())
    cluster.run(TIMERS.lease_s + 5)
    assert found(cluster, write.replicas[0]) + found(cluster, staged) == [*write.replicas, staged]
    assert cluster.orders(DeleteReplica) == []


def append_often(cluster):
    for _ in range(3):
        cluster.put("/log", 10, "append")
    cluster.ask(EmptyTrash())
    cluster.settle()


@pytest.mark.parametrize("restarts", [False, True])
def test_appends_spare_the_tail_that_a_backup_names_and_still_do_not_pile_up(cluster, restarts):
    tail = cluster.put("/log")
    backup = back_up(cluster)
    if restarts:
        cluster.restart()
        cluster.run(1)
    append_often(cluster)
    assert [chunk.size for chunk in cluster.chunks("/log")] == [100, 30]
    assert [(event.chunk, event.path) for event in cluster.events(TailKept)] == [
        (tail.chunk, "/log")
    ]
    restore(cluster, backup)
    assert cluster.replicas("/log") == [tail] and len(cluster.holders("/log")) == 3


def test_a_backup_can_be_restored_again_after_more_appends(cluster):
    tail = cluster.put("/log")
    first, second = back_up(cluster), back_up(cluster)
    restore(cluster, first)
    append_often(cluster)
    restore(cluster, second)
    assert cluster.replicas("/log") == [tail] and len(cluster.holders("/log")) == 3


def append_across_a_backup(cluster):
    tail = cluster.put("/log")
    write = cluster.begin("/log", "append")
    write.send(10)
    backup = back_up(cluster)
    cluster.restart()
    cluster.run(1)
    write.finish()
    append_often(cluster)
    return tail, backup


def test_an_append_that_was_open_during_a_backup_keeps_the_old_tail(cluster):
    tail, backup = append_across_a_backup(cluster)
    assert [chunk.size for chunk in cluster.chunks("/log")] == [110, 30]
    restore(cluster, backup)
    assert cluster.replicas("/log") == [tail] and len(cluster.holders("/log")) == 3


def test_a_tail_that_is_kept_for_a_backup_goes_with_its_file(cluster):
    append_across_a_backup(cluster)
    cluster.ask(Remove("/log", skip_trash=True))
    cluster.settle()
    assert cluster.all_replicas() == set()


def test_no_id_is_reused_even_if_its_holder_is_away(cluster):
    cluster.put("/old")
    backup = back_up(cluster)
    forgotten = cluster.put_on("/newer", "r1n1")
    cluster.silence("r1n1")
    restore(cluster, backup)
    cluster.kill("r1n1")
    assert cluster.put("/after").chunk != forgotten.chunk
    cluster.revive("r1n1")
    cluster.settle()
    assert cluster.report().safe_mode.kind == "unknown-chunks"
    assert cluster.on_disk(forgotten) == ["r1n1"]


def test_safe_mode_does_not_lapse_while_the_holder_of_unknown_chunks_restarts(cluster):
    backup = back_up(cluster)
    cluster.put_on("/newer", "r1n1")
    restore(cluster, backup)
    cluster["r1n1"].restart()
    cluster["r1n1"].exchange()
    cluster.tick()
    assert cluster.report().safe_mode is not None
    cluster.run(1)
    assert cluster.report().safe_mode.kind == "unknown-chunks"


def test_a_file_called_lost_and_found_does_not_trap_the_cluster(cluster):
    cluster.put("/lost+found")
    backup = back_up(cluster)
    newer = cluster.put("/newer")
    restore(cluster, backup)
    cluster.ask(LeaveSafeMode())
    assert found(cluster, newer, "/lost+found+") == [newer]


def test_a_newer_stamp_that_turns_up_later_replaces_the_adopted_one(cluster):
    backup = back_up(cluster)
    write = cluster.begin("/f", replication=1)
    write.store(write.place(writer="r1n1"))
    write.seal(write.place(writer="r2n1"))
    cluster.silence("r2n1")
    restore(cluster, backup)
    cluster.kill("r2n1")
    cluster.ask(LeaveSafeMode())
    cluster.settle()
    cluster.revive("r2n1")
    cluster.settle()
    cluster.ask(LeaveSafeMode())
    cluster.settle()
    assert cluster.all_replicas() == set(write.replicas)
    check_healed(cluster)


def test_many_unknown_chunks_are_adopted_in_steps_that_can_be_interrupted(make_cluster):
    cluster, chunks = make_cluster("r1n1 r2n1", replication=2), 2 * PAGE_ITEMS + 10
    backup = back_up(cluster)
    cluster.put("/f", chunks * CHUNK)
    replicas = cluster.all_replicas()
    restore(cluster, backup)
    cluster.settle()
    with pytest.raises(TryAgain, match="4,020 unknown replicas"):
        cluster.ask(LeaveSafeMode())
    assert cluster.core.tick()
    cluster.ask(EnterSafeMode())
    cluster.settle()
    assert cluster.report().chunks == PAGE_ITEMS
    cluster.restart()
    cluster.settle()
    assert cluster.report().safe_mode.kind == "unknown-chunks"
    with pytest.raises(TryAgain):
        cluster.ask(LeaveSafeMode())
    cluster.tick()
    assert cluster.ask(LeaveSafeMode()) == chunks - PAGE_ITEMS
    cluster.settle()
    assert cluster.all_replicas() == replicas and cluster.orders(DeleteReplica) == []
    check_healed(cluster)


def test_adopted_chunks_can_be_removed_for_good(cluster):
    cluster.put("/f")
    restore(cluster, empty_database("ours"))
    cluster.ask(LeaveSafeMode())
    cluster.ask(Remove("/lost+found", recursive=True, skip_trash=True))
    cluster.settle()
    assert cluster.all_replicas() == set() and cluster.report().safe_mode is None
