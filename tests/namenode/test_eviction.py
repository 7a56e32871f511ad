"""Replaced files leave the trash early when space is short, and nothing else does."""

import pytest

from dfswire.errors import DataUnavailable, TryAgain
from dfswire.events import FileEvicted
from dfswire.messages.files import ListTrash, Remove, SetReplication
from dfswire.messages.nodes import DeleteReplica
from tests.namenode.cluster import CHUNK
from tests.namenode.invariants import check_healed


@pytest.fixture
def cluster(make_cluster):
    return make_cluster("r1n1 r2n1", replication=2)


def replace_files(cluster, paths, size=100):
    for path in paths:
        cluster.put(path, size)
        cluster.put(path, 0, "overwrite")


def leave_free(cluster, size, *names):
    for name in names or cluster.nodes:
        cluster[name].disk.capacity_bytes = cluster[name].inventory.used_bytes + size


def in_trash(cluster):
    return [entry.status.path for entry in cluster.ask(ListTrash())]


def test_the_oldest_go_and_only_as_many_as_it_takes(cluster):
    cluster.put("/removed", 1000)
    cluster.ask(Remove("/removed"))
    replace_files(cluster, ["/a", "/b", "/c", "/d"], 200)
    cluster.run(1)
    leave_free(cluster, 200)
    cluster.run(10)
    assert len(in_trash(cluster)) == 5
    cluster.put("/new", 150)
    cluster.run(20)
    assert in_trash(cluster) == ["/removed", "/b", "/c", "/d"]
    assert cluster.events(FileEvicted) == [
        FileEvicted("/a", 200, "the disk of r1n1 is 166 B short of space")
    ]


def test_slow_deletions_do_not_make_more_go(cluster):
    replace_files(cluster, ["/a", "/b", "/c"])
    cluster.run(1)
    leave_free(cluster, 0)
    for node in cluster.nodes.values():
        node.disk_claims["free_bytes"] = 0  # As if the space were not freed yet.
        node.stalled = (DeleteReplica,)
    cluster.run(20)
    assert in_trash(cluster) == ["/b", "/c"]


def test_a_writer_waits_for_the_room_and_fails_once_none_can_be_made(cluster):
    cluster.put("/removed", 100)
    cluster.ask(Remove("/removed"))
    replace_files(cluster, ["/a", "/b", "/c"], 300)
    leave_free(cluster, 200)
    cluster.run(1)

    def place_patiently(write, size):
        for waits in range(20):
            try:
                return write.place(size), waits
            except TryAgain:
                cluster.run(1)
        pytest.fail("the writer is kept waiting")

    pipeline, waits = place_patiently(write := cluster.begin("/new"), 700)
    assert waits and in_trash(cluster) == ["/removed", "/c"]
    write.seal(pipeline, 700)
    cluster.run(1)
    with pytest.raises(DataUnavailable, match="r1n1 is full"):
        place_patiently(write, CHUNK)
    assert in_trash(cluster) == ["/removed"]


def test_a_writer_does_not_wait_for_room_if_nodes_are_dead(cluster):
    replace_files(cluster, ["/a"])
    cluster.kill("r1n1")
    with pytest.raises(DataUnavailable, match="r1n1 is dead"):
        cluster.put("/new")


def test_only_those_on_the_short_disk_go_however_many_come_first(cluster, monkeypatch):
    monkeypatch.setattr("namenode.namespace.trash.PAGE_ITEMS", 4)
    elsewhere = [f"/elsewhere-{number}" for number in range(9)]
    for path in [*elsewhere, "/here"]:
        cluster.put_on(path, "r2n1" if path == "/here" else "r1n1")
        cluster.put(path, 0, "overwrite")
    leave_free(cluster, 0, "r2n1")
    cluster.run(10)
    monkeypatch.undo()  # So that one page lists the whole trash.
    assert in_trash(cluster) == elsewhere


def test_a_repair_that_lacks_room_gets_it(cluster):
    cluster.put_on("/f", "r1n1", 500)
    replace_files(cluster, ["/a"], 400)
    cluster.run(1)
    leave_free(cluster, 200, "r2n1")
    cluster.run(5)
    assert in_trash(cluster) == ["/a"]
    cluster.ask(SetReplication("/f", 2))
    cluster.run(10)
    assert in_trash(cluster) == []
    check_healed(cluster)


def test_nodes_that_share_a_disk_need_room_for_all_their_copies(cluster):
    replace_files(cluster, ["/a", "/b"], 200)
    leave_free(cluster, 700)
    for node in cluster.nodes.values():
        node.disk_claims["device"] = "a"
    cluster.run(1)
    cluster.begin("/new").place(500)
    cluster.run(10)
    assert in_trash(cluster) == ["/b"]
