from collections import Counter

import pytest

from dfswire.errors import DataUnavailable, TryAgain
from dfswire.events import ReplicaPlaced
from dfswire.messages.admin import SetRetiring
from namenode.chunks.placement import Choice
from tests.namenode.cluster import CHUNK, TIMERS


def place(cluster, replication=3, **options):
    pipeline = cluster.begin("/f", replication=replication).place(**options)
    return [node.name for node in pipeline.nodes]


def test_the_writers_node_then_two_nodes_of_another_rack(cluster):
    for _ in range(20):
        first, second, third = place(cluster, writer="r2n2")
        assert first == "r2n2" and second != third and second[:2] == third[:2] != "r2"
    own, other_rack, same_rack = (event.reason for event in cluster.events(ReplicaPlaced)[-3:])
    assert "writer's own" in own and "outside r2" in other_rack and second in same_rack


def test_replicas_spread_evenly(cluster):
    cluster.put("/f", 200 * CHUNK)
    counts = Counter(h.node.name for chunk in cluster.chunks("/f") for h in chunk.holders)
    assert len(counts) == 6 and all(90 <= count <= 110 for count in counts.values())


def test_stale_full_failing_and_retiring_nodes_are_avoided(cluster):
    cluster.silence("r1n1")
    cluster["r1n2"].disk.capacity_bytes = 99
    cluster["r2n1"].disk_claims["fault"] = "I/O error"
    cluster.ask(SetRetiring("r3n1", True))
    cluster.run(TIMERS.stale_s + 1)
    assert sorted(place(cluster, writer="r1n1")) == ["r2n2", "r3n2"]


def test_suspects_are_used_only_when_needed_and_oldest_first(make_cluster):
    cluster = make_cluster("r1n1 r2n1 r3n1")
    assert sorted(place(cluster, suspects=("r2n1", "stranger"))) == ["r1n1", "r3n1"]
    assert sorted(place(cluster, suspects=("r2n1", "r1n1"))) == ["r2n1", "r3n1"]


def test_a_write_waits_for_a_silent_rack_until_it_is_dead(make_cluster):
    cluster = make_cluster("r1n1 r1n2 r2n1")
    cluster.silence("r2n1")
    cluster.run(TIMERS.stale_s + 1)
    with pytest.raises(TryAgain, match="needs 2 nodes on 2 racks, but r2n1 is silent"):
        place(cluster)
    cluster.run(TIMERS.dead_s)
    assert sorted(place(cluster)) == ["r1n1", "r1n2"]


def test_one_copy_is_not_enough_where_there_are_two_members(make_cluster):
    cluster = make_cluster("r1n1 r1n2 r1n3")
    cluster["r1n3"].disk.capacity_bytes = 0
    cluster.kill("r1n2")
    with pytest.raises(DataUnavailable, match="needs 2 nodes, but r1n2 is dead, r1n3 is full"):
        place(cluster)
    assert place(cluster, replication=1) == ["r1n1"]


def test_a_cluster_of_one_node_takes_writes_and_one_of_none_says_so(make_cluster):
    cluster = make_cluster("")
    with pytest.raises(DataUnavailable, match="no chunkserver has joined"):
        place(cluster)
    cluster.add("r1n1")
    assert place(cluster) == ["r1n1"]


def test_a_policy_can_be_plugged_in(make_cluster):
    class LastByName:
        def choose(self, candidates, holders, writer, random):
            return Choice(max(candidates, key=lambda node: node.name), "it sorts last")

    cluster = make_cluster(placement=LastByName())
    assert place(cluster) == ["r3n2", "r3n1", "r2n2"]
    assert {event.reason for event in cluster.events(ReplicaPlaced)} == {"it sorts last"}


def test_readers_get_the_nearest_healthy_replica_first(cluster):
    cluster.put_on("/f", "r1n1 r2n1 r2n2")

    def order():
        return [holder.node.name for holder in cluster.chunks("/f", "r2n2")[0].holders]

    assert order() == ["r2n2", "r2n1", "r1n1"]
    cluster.silence("r2n2")
    cluster.run(TIMERS.stale_s + 1)
    assert order() == ["r2n1", "r1n1", "r2n2"]
