import pytest

from dfswire.errors import AlreadyExists, BadRequest, Busy, NotFound, Superseded
from dfswire.events import ChunkSealed, DeletionOrdered, WriteEnded
from dfswire.messages.files import (
    AbortWrite,
    FinishWrite,
    PlaceChunk,
    Remove,
    Rename,
    RenewLeases,
    SetReplication,
    Stat,
)
from dfswire.messages.nodes import CopyChunk
from dfswire.text import MIB
from tests.namenode.cluster import CHUNK, TIMERS
from tests.namenode.invariants import check_healed


def sizes(cluster, path):
    return [chunk.size for chunk in cluster.chunks(path)]


def test_a_file_appears_only_when_finished_and_is_readable_at_once(cluster):
    write = cluster.begin("/d/f")
    write.send(2 * CHUNK + 1)
    assert cluster.names() == []
    write.finish()
    assert sizes(cluster, "/d/f") == [CHUNK, CHUNK, 1]
    assert cluster.holders("/d/f") == dict.fromkeys(cluster.on_disk(write.replicas[0]), "good")
    assert [event.size for event in cluster.events(ChunkSealed)] == [CHUNK, CHUNK, 1]


def test_an_overwrite_keeps_the_old_file_until_it_finishes(cluster):
    old = cluster.put("/f")
    write = cluster.begin("/f", "overwrite")
    write.send(100)
    cluster.settle()
    assert cluster.replicas("/f") == [old]
    write.finish()
    cluster.settle()
    assert cluster.replicas("/f") == write.replicas
    assert cluster.all_replicas() == {old, *write.replicas}


def test_of_two_writers_that_create_one_path_the_first_to_finish_wins(cluster):
    slow = cluster.begin("/f")
    slow.send(100)
    winner = cluster.put("/f")
    with pytest.raises(AlreadyExists):
        slow.finish()
    cluster.ask(AbortWrite(slow.lease))
    cluster.settle()
    assert cluster.all_replicas() == {winner}


def test_only_sealed_chunks_with_no_gap_make_a_file(cluster):
    write = cluster.begin("/f")
    pipeline = write.place(100)
    with pytest.raises(BadRequest, match="do not add up"):
        cluster.ask(FinishWrite(write.lease, 100))
    write.seal(pipeline)
    write.offset += 1
    write.send(100)
    for size in (100, 200, 201):
        with pytest.raises(BadRequest, match="do not add up"):
            cluster.ask(FinishWrite(write.lease, size))


def test_sealing_needs_a_receipt_from_every_node(cluster):
    write = cluster.begin("/f")
    pipeline = write.place()
    receipts = write.store(pipeline)
    for short in (receipts[:2], receipts[:1] * 3):
        with pytest.raises(BadRequest, match="receipt from each"):
            write.seal(pipeline, receipts=short)


def test_a_sealed_chunk_cannot_be_placed_again(cluster):
    write = cluster.begin("/f")
    write.send(100)
    write.offset = 0
    with pytest.raises(BadRequest, match="unsealed"):
        write.place(100)


def test_chunk_limits_are_enforced(cluster, monkeypatch):
    monkeypatch.setattr("namenode.namespace.writes.MAX_CHUNKS_PER_FILE", 2)
    write = cluster.begin("/f")
    for size in (0, CHUNK + 1):
        with pytest.raises(BadRequest, match="does not fit"):
            write.place(size)
    write.send(2 * CHUNK)
    write.finish()
    with pytest.raises(BadRequest, match="at most 2 chunks"):
        cluster.put("/f", mode="append")


def test_a_receipt_from_before_a_node_lost_its_disk_is_not_counted(cluster):
    write = cluster.begin("/f")
    pipeline = write.place()
    receipts, wiped = write.store(pipeline), cluster[pipeline.nodes[0].name]
    wiped.wipe()
    wiped.beat()
    write.seal(pipeline, receipts=receipts)
    write.finish()
    assert wiped.name not in cluster.holders("/f")
    cluster.settle()
    check_healed(cluster)


def test_a_write_carries_on_across_a_restart_and_is_repaired_while_open(cluster):
    write = cluster.begin("/f")
    write.send(CHUNK)
    pipeline = write.place()
    receipts = write.store(pipeline)
    cluster.restart()
    cluster[cluster.on_disk(write.replicas[0])[0]].wipe()
    cluster.settle()
    assert [replica for _, replica in cluster.orders(CopyChunk)] == write.replicas
    write.seal(pipeline, receipts=receipts)
    write.finish()
    assert sizes(cluster, "/f") == [CHUNK, 100]


def test_a_renewed_lease_lasts_and_a_restart_grants_a_whole_term(cluster):
    write = cluster.begin("/f")
    cluster.run(TIMERS.lease_s - 1)
    cluster.ask(RenewLeases((write.lease,)))
    cluster.run(TIMERS.lease_s - 1)
    cluster.restart()
    cluster.run(TIMERS.lease_s - 1)
    assert cluster.report().open_writes == 1
    cluster.run(3)
    assert cluster.report().open_writes == 0


def test_classic_06_a_replica_from_a_broken_pipeline_never_counts(make_cluster):
    """A node stores a chunk and drops off before answering. The writer goes on without it."""
    cluster = make_cluster("r1n1 r2n1 r3n1")
    write = cluster.begin("/f")
    broken = write.place()
    receipts = write.store(broken)
    cluster.silence("r1n1")
    recovered = write.place(suspects=("r1n1",))
    with pytest.raises(Superseded):
        write.seal(broken, receipts=receipts)
    write.seal(recovered)
    write.finish()
    cluster.kill("r1n1")
    cluster.revive("r1n1")
    cluster["r1n1"].beat()
    assert set(cluster.holders("/f")) == {"r2n1", "r3n1"}
    cluster.settle()
    assert cluster.orders(CopyChunk) == [("r1n1", recovered.replica)]
    assert {e.reason for e in cluster.events(DeletionOrdered)} == {
        "it is left from a broken pipeline"
    }
    check_healed(cluster)


def test_classic_17_a_writer_paused_past_its_lease_can_change_nothing(cluster):
    """A laptop sleeps in mid-append, and another writer has its turn before it wakes."""
    cluster.put("/f", 100)
    sleeper = cluster.begin("/f", "append")
    sleeper.send(CHUNK)
    pipeline = sleeper.place()
    cluster.run(TIMERS.lease_s + 1)
    assert cluster.events(WriteEnded)[-1] == WriteEnded(
        "/f", False, "its writer was silent for 30 s"
    )
    cluster.put("/f", 7, "append")
    cluster.ask(RenewLeases((sleeper.lease,)))
    for attempt in (lambda: sleeper.seal(pipeline), sleeper.place, sleeper.finish):
        with pytest.raises(Superseded, match="lease ran out"):
            attempt()
    cluster.settle()
    assert sizes(cluster, "/f") == [107]
    check_healed(cluster)


def test_small_appends_replace_the_tail_and_leave_the_rest(cluster):
    cluster.put("/f", CHUNK + 10)
    first = cluster.replicas("/f")[0]
    for _ in range(5):
        last = cluster.put("/f", 10, "append")
    cluster.settle()
    assert sizes(cluster, "/f") == [CHUNK, 60]
    assert cluster.all_replicas() == {first, last}


@pytest.mark.parametrize(("size", "chunk_size"), [(CHUNK, CHUNK), (MIB, 4 * MIB)])
def test_an_append_keeps_a_full_or_long_last_chunk(cluster, size, chunk_size):
    first = cluster.put("/f", size, chunk_size=chunk_size)
    second = cluster.put("/f", 10, "append")
    assert cluster.replicas("/f") == [first, second]


def test_an_append_that_is_given_up_leaves_the_file_as_it_was(cluster):
    tail = cluster.put("/f", 100)
    write = cluster.begin("/f", "append")
    write.send(2 * CHUNK)
    assert cluster.ask(Stat("/f")).size == 100
    cluster.ask(AbortWrite(write.lease))
    cluster.settle()
    assert cluster.replicas("/f") == [tail] == list(cluster.all_replicas())


def test_an_append_cannot_shorten_a_file_or_rewrite_its_start(cluster):
    cluster.put("/f", CHUNK + 100)
    write = cluster.begin("/f", "append")
    with pytest.raises(BadRequest, match="does not fit"):
        cluster.ask(PlaceChunk(write.lease, 0, 100, b"digest", "client"))
    write.seal(write.place(99), 99)
    with pytest.raises(BadRequest, match="shorten"):
        write.finish()


def test_an_append_has_the_file_to_itself_and_follows_its_changes(cluster):
    cluster.put("/f", 100)
    write = cluster.begin("/f", "append")
    write.send(1)
    cluster.ask(Rename("/f", "/g"))
    cluster.ask(SetReplication("/g", 4))
    with pytest.raises(Busy):
        cluster.begin("/g", "append")
    write.finish()
    cluster.settle()
    assert sizes(cluster, "/g") == [101] and len(cluster.holders("/g")) == 4


@pytest.mark.parametrize("skip_trash", [False, True])
def test_an_append_to_a_file_that_was_removed_is_not_acknowledged(cluster, skip_trash):
    cluster.put("/f")
    write = cluster.begin("/f", "append")
    write.send(1)
    cluster.ask(Remove("/f", skip_trash=skip_trash))
    with pytest.raises(NotFound, match="during the append"):
        write.finish()
