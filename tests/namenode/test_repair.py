import pytest

from dfswire.events import CopyEnded, CopyOrdered, ReplicaDamaged
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.files import SetReplication
from dfswire.messages.nodes import CopyChunk, DeleteReplica, VerifyReplica
from dfswire.text import MIB
from namenode.repair.replicator import MAX_BACKLOG_CHUNKS
from tests.namenode.cluster import CHUNK, TIMERS
from tests.namenode.invariants import check_healed


def test_a_dead_nodes_chunks_are_copied_once_each_and_not_before_it_is_dead(cluster):
    cluster.put("/f", 30 * CHUNK)
    cluster.run(1)
    cluster.silence("r1n1")
    cluster.run(TIMERS.dead_s - 2)
    assert cluster.orders(CopyChunk) == []
    cluster.run(4)
    check_healed(cluster)
    assert len(cluster.orders(CopyChunk)) == len(cluster["r1n1"].disk.files)
    assert all("has 2 of 3 replicas" in event.reason for event in cluster.events(CopyOrdered))


def test_the_chunks_with_the_fewest_copies_go_first(cluster):
    for number in range(5):
        cluster.put_on(f"/two-left-{number}", "r1n1 r2n1 r2n2")
    urgent = cluster.put_on("/one-left", "r1n1 r1n2 r2n1")
    cluster.kill("r1n1", "r1n2")
    assert cluster.events(CopyOrdered)[0].chunk == urgent.chunk


def test_they_go_first_even_before_the_last_node_of_a_rack_is_given_up(cluster):
    for number in range(5):
        cluster.put_on(f"/two-left-{number}", "r1n1 r2n1 r2n2")
    urgent = cluster.put_on("/one-left", "r1n1 r1n2 r2n1")
    cluster.silence("r1n1")
    cluster.run(1)
    cluster.kill("r1n2")
    first = cluster.events(CopyOrdered)[0]
    assert first.chunk == urgent.chunk and "has 2 of 3" in first.reason


@pytest.mark.parametrize(
    ("chunk_size", "chunks", "at_once"), [(CHUNK, 100, MAX_BACKLOG_CHUNKS), (64 * MIB, 5, 2)]
)
def test_a_node_is_given_few_copies_at_a_time(make_cluster, chunk_size, chunks, at_once):
    cluster = make_cluster("r1n1", replication=2)
    cluster.put("/f", chunks * chunk_size, chunk_size=chunk_size)
    cluster.add("r2n1").stalled = CopyChunk
    cluster.run(5)
    assert len(cluster.orders(CopyChunk)) == at_once
    cluster["r2n1"].stalled = ()
    cluster.settle()
    check_healed(cluster)


def test_a_repair_does_not_wait_behind_a_mass_of_trimming(make_cluster):
    cluster = make_cluster("r1n1 r2n1", replication=2)
    cluster.put("/excess", (PAGE_ITEMS + 10) * CHUNK)
    urgent = cluster.put_on("/urgent", "r2n1")
    cluster.settle()
    # So that r1n1 keeps its copies, and must read them all.
    cluster["r2n1"].disk.capacity_bytes //= 2
    cluster["r1n1"].stalled = VerifyReplica
    cluster.run(1)
    cluster.ask(SetReplication("/excess", 1))
    cluster.run(2)
    cluster.ask(SetReplication("/urgent", 2))
    cluster.run(3)
    assert cluster.on_disk(urgent) == ["r1n1", "r2n1"]


def test_a_copy_goes_elsewhere_when_its_target_dies(cluster):
    cluster.put_on("/f", "r1n1")
    cluster.ask(SetReplication("/f", 2))
    cluster.tick()
    cluster.kill(cluster.events(CopyOrdered)[0].node)
    check_healed(cluster)


def test_a_chunk_is_copied_as_soon_as_there_is_just_room_for_it(make_cluster):
    cluster = make_cluster("r1n1 r2n1")
    replica = cluster.put_on("/f", "r1n1", size=1000)
    cluster["r2n1"].disk.capacity_bytes = 999
    cluster.run(1)
    cluster.ask(SetReplication("/f", 2))
    cluster.settle()
    assert cluster.report().chunks_to_repair == 1
    cluster["r2n1"].disk.capacity_bytes = 1000
    cluster.settle()
    assert cluster.on_disk(replica) == ["r1n1", "r2n1"]


def test_a_new_rack_gets_a_copy_of_every_chunk(make_cluster):
    cluster = make_cluster("r1n1 r1n2 r1n3")
    cluster.put("/f", 5 * CHUNK)
    cluster.settle()
    cluster.add("r2n1")
    cluster.settle()
    check_healed(cluster)
    assert all("on one rack" in event.reason for event in cluster.events(CopyOrdered))


def test_no_copy_is_wasted_on_the_one_rack_while_the_other_is_busy(make_cluster):
    cluster = make_cluster("r1n1 r1n2 r1n3 r1n4 r2n1")
    write, other_rack = cluster.begin("/f"), cluster["r2n1"]
    other_rack.stalled = DeleteReplica
    write.store(write.place(suspects=("r1n3", "r1n4")))
    other_rack.disk_claims["fault"] = "I/O error"
    cluster.run(1)
    write.send(100)
    write.finish()
    other_rack.disk_claims["fault"] = ""
    cluster.run(3)
    other_rack.stalled = ()
    cluster.settle()
    assert cluster.orders(CopyChunk) == [("r2n1", write.replicas[0])]


def test_a_damaged_replica_is_replaced_before_it_is_removed(cluster):
    replica = cluster.put_on("/f", "r1n1 r2n1 r2n2")
    for node in cluster.nodes.values():
        node.stalled = CopyChunk
    cluster["r1n1"].disk_claims["fault"] = "I/O error"
    cluster["r1n1"].disk.rot(replica)
    cluster["r1n1"].scrub()
    cluster.run(5)
    assert cluster.holders("/f")["r1n1"] == "damaged" and cluster.orders(DeleteReplica) == []
    assert cluster.events(ReplicaDamaged) == [
        ReplicaDamaged(replica.chunk, "r1n1", "segment 0 fails its checksum")
    ]
    for node in cluster.nodes.values():
        node.stalled = ()
    cluster.settle()
    assert cluster.orders(DeleteReplica) == [("r1n1", replica)]
    check_healed(cluster)


def test_a_replica_of_the_wrong_size_is_damaged(cluster):
    replica = cluster.put_on("/f", "r1n1 r2n1")
    cluster["r1n1"].disk.files[replica].size = 99
    cluster["r1n1"].restart()
    cluster.settle()
    assert [event.reason for event in cluster.events(ReplicaDamaged)] == [
        "it has 99 bytes, not 100"
    ]
    assert [cluster[name].disk.files[replica].size for name in cluster.on_disk(replica)] == [
        100,
        100,
    ]


def test_a_damaged_last_copy_is_kept_and_tried_ever_less_often(cluster):
    replica, node = cluster.put_on("/f", "r1n1"), cluster["r1n1"]
    node.disk.rot(replica)
    node.scrub()
    cluster.run(200)
    assert cluster.report().missing_chunks == 1 and cluster.on_disk(replica) == ["r1n1"]
    assert 2 < len([event for event in cluster.events(CopyEnded) if event.error]) < 15
    node.disk.files[replica].rotten = False
    node.scrub()
    cluster.settle()
    check_healed(cluster)


def test_classic_07_bad_replicas_that_report_first_cost_no_good_one(cluster):
    """After a restart, the nodes with a stale and a corrupt copy happen to be the quickest."""
    write = cluster.begin("/f")
    stale = write.place().replica
    cluster["r3n1"].store(stale, 100)
    write.seal(write.place(suspects=("r1n2", "r3n1", "r3n2")))
    write.finish()
    [current] = write.replicas
    cluster["r1n1"].disk.rot(current)
    cluster["r1n1"].scrub()
    cluster.restart()
    cluster.silence("r2n1", "r2n2")
    cluster.run(5)
    assert cluster.orders(DeleteReplica) == []
    cluster.revive("r2n1", "r2n2")
    cluster.settle()
    assert set(cluster.orders(DeleteReplica)) <= {("r3n1", stale), ("r1n1", current)}
    check_healed(cluster)


def test_classic_12_nothing_is_deleted_when_every_replica_is_called_corrupt(cluster):
    """Readers can only ask a holder to check. Here even the holders are wrong for a while."""
    replica = cluster.put("/f")
    holders = [cluster[name] for name in cluster.on_disk(replica)]
    for rotten in (True, False):
        for node in holders:
            node.disk.files[replica].rotten = rotten
            node.scrub()
        cluster.run(20)
        if rotten:
            assert set(cluster.holders("/f").values()) == {"damaged"}
            assert cluster.orders(DeleteReplica) == []
    cluster.settle()
    check_healed(cluster)


def test_classic_15_every_chunk_ends_on_two_racks_after_a_rack_returns(make_cluster):
    """A switch fails. Repair crowds the chunks onto one rack, and then there are too many."""
    cluster = make_cluster("r1n1 r1n2 r1n3 r2n1 r2n2")
    cluster.put("/before", 20 * CHUNK)
    cluster.kill("r2n1", "r2n2")
    cluster.put("/during", 20 * CHUNK)
    cluster.settle()
    check_healed(cluster)
    cluster.revive("r2n1", "r2n2")
    cluster.settle()
    check_healed(cluster)
    assert all(cluster.racks(replica) == {"r1", "r2"} for replica in cluster.all_replicas())
