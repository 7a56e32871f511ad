"""A chunk report is checked in bulk, and one odd replica among many must not slip through."""

from collections import Counter
from random import Random

import msgspec
import pytest

from chunkserver.storage.inventory import Inventory
from dfswire.events import ReplicaDamaged
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.files import Remove
from dfswire.messages.nodes import (
    BATCH_BITS,
    BATCHED_PER_ITEM,
    DeleteReplica,
    News,
    ReplicaBatch,
    ReplicaStored,
    ReportComplete,
    items_in,
)
from tests.namenode.cluster import CHUNK
from tests.namenode.invariants import check_healed


@pytest.fixture
def pair(make_cluster):
    cluster = make_cluster("r1n1 r2n1", replication=2)
    cluster.put("/many", 20 * CHUNK)
    return cluster


def restart_all(cluster):
    cluster.restart()
    for node in cluster.nodes.values():
        node.restart()
    cluster.run(1)


def report_of(inventory):
    """How often a new session names each replica. The pages must be of a bounded size."""
    inventory.begin_session(1)
    reported = []
    while page := inventory.unheard_news()[1]:
        assert sum(map(items_in, page)) < PAGE_ITEMS + 2**BATCH_BITS / BATCHED_PER_ITEM
        inventory.news_was_heard(len(page))
        reported += page
    assert reported.pop() == ReportComplete()
    return Counter(news for news in reported if isinstance(news, ReplicaStored)) + Counter(
        ReplicaStored(ReplicaId(chunk, batch.stamp), size)
        for batch in reported
        if isinstance(batch, ReplicaBatch)
        for chunk, size in zip(batch.chunks, batch.sizes, strict=True)
    )


def test_a_report_names_each_replica_once_in_bounded_pages():
    inventory = Inventory()
    held = [
        ReplicaStored(ReplicaId(chunk * 7919 % 20_000, stamp), chunk, "rot" * (chunk % 99 == 0))
        for chunk in range(16_000)
        for stamp in (2, 1)
    ]
    for stored in held:
        inventory.record(stored)
    assert report_of(inventory) == Counter(held)


@pytest.mark.parametrize("chunks, sizes", [(0, 0), (2, 1), (2**BATCH_BITS + 1,) * 2])
def test_a_malformed_batch_is_refused(chunks, sizes):
    encoded = msgspec.msgpack.encode(["ReplicaBatch", 1, [7] * chunks, [7] * sizes])
    with pytest.raises(msgspec.ValidationError, match="each with its size"):
        msgspec.msgpack.decode(encoded, type=News)


def test_a_replica_of_the_wrong_size_is_damaged(pair):
    short = pair.replicas("/many")[7]
    pair["r1n1"].plant(short, 5)
    restart_all(pair)
    reason = f"it has 5 bytes, not {CHUNK}"
    assert pair.events(ReplicaDamaged) == [ReplicaDamaged(short.chunk, "r1n1", reason)]
    pair.settle()
    assert pair["r1n1"].disk.files[short].size == CHUNK


def test_an_old_stamp_and_garbage_are_deleted_and_nothing_else(pair):
    garbage = pair.put("/removed")
    pair.ask(Remove("/removed", skip_trash=True))
    write = pair.begin("/f")
    old = write.place().replica
    write.send(100)
    write.finish()
    pair.settle()
    node = pair["r1n1"]
    node.received.clear()
    node.plant(garbage, 100)
    node.plant(old, 100)
    restart_all(pair)
    pair.settle()
    assert set(node.received) == {DeleteReplica(garbage), DeleteReplica(old)}
    check_healed(pair)


@pytest.mark.parametrize("later_id, later_stamp", [(100, 0), (0, 1)])
def test_an_id_or_stamp_that_was_never_issued_is_unknown(pair, later_id, later_stamp):
    known = pair.replicas("/many")[7]
    unknown = ReplicaId(known.chunk + later_id, known.stamp + later_stamp)
    pair["r1n1"].plant(unknown, CHUNK)
    restart_all(pair)
    pair.settle()
    assert "hold 1 replica that" in pair.report().safe_mode.explanation
    assert pair.orders(DeleteReplica) == []
    assert all(len(chunk.holders) == 2 for chunk in pair.chunks("/many"))


@pytest.mark.parametrize("seed", range(5))
def test_an_inventory_reports_what_it_holds_after_any_changes(seed):
    random, inventory, held = Random(seed), Inventory(), {}
    for _ in range(400):
        replica = ReplicaId(random.randrange(6) * 400, random.randint(1, 2))
        damage, change = random.choice(["", "rot"]), random.choice(["record", "judge", "drop"])
        if change == "record":
            held[replica] = ReplicaStored(replica, random.randrange(3), damage)
            inventory.record(held[replica])
        elif change == "drop":
            held.pop(replica, None)
            inventory.drop(replica)
        else:
            inventory.set_damage(replica, damage)
            if replica in held:
                held[replica] = ReplicaStored(replica, held[replica].size, damage)
        assert inventory.get(replica) == held.get(replica)
        assert Counter(inventory.snapshot()) == Counter(held.keys())
        assert inventory.used_bytes == sum(stored.size for stored in held.values())
        assert len(inventory) == len(held) and report_of(inventory) == Counter(held.values())
