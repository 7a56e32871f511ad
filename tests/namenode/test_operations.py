"""Decommissioning and balancing."""

import pytest

from dfswire.errors import BadRequest, DataUnavailable, NotFound, TryAgain
from dfswire.events import CopyOrdered
from dfswire.messages.admin import Balance, CheckRetirement, SetRetiring
from namenode.repair import decommission
from tests.namenode.cluster import CHUNK
from tests.namenode.invariants import check_healed


def test_a_node_is_retired_only_when_nothing_needs_it(cluster):
    cluster.put("/f", 20 * CHUNK)
    cluster.put_on("/only-here", "r1n1")
    cluster.ask(SetRetiring("r1n1", True))
    with pytest.raises(TryAgain):
        cluster.ask(CheckRetirement("r1n1"))
    cluster.tick()
    assert cluster.ask(CheckRetirement("r1n1")) == len(cluster["r1n1"].disk.files)
    assert cluster.holders("/only-here") == {"r1n1": "good"}
    cluster.restart()
    cluster.settle()
    assert cluster.ask(CheckRetirement("r1n1")) == 0
    assert cluster.node_report("r1n1").service == "retired"
    cluster["r1n1"].wipe()
    cluster.silence("r1n1")
    check_healed(cluster)


def test_a_check_of_a_very_full_node_stops_counting_and_errs_on_the_high_side(cluster, monkeypatch):
    monkeypatch.setattr(decommission, "MOST_COUNTED", 2)
    for number, holders in enumerate(["r1n1", "r1n1", "r1n1", "r2n1"]):
        cluster.put_on(f"/{number}", holders)
    for name in ("r1n1", "r2n1"):
        cluster.ask(SetRetiring(name, True))
    cluster.tick()
    assert [cluster.ask(CheckRetirement(name)) for name in ("r1n1", "r2n1")] == [4, 1]
    cluster.settle()
    assert cluster.ask(CheckRetirement("r1n1")) == 0


def test_a_chunk_on_its_way_to_a_node_holds_up_its_retirement(cluster):
    write = cluster.begin("/f")
    pipeline = write.place(writer="r1n1")
    cluster.ask(SetRetiring("r1n1", True))
    cluster.settle()
    assert cluster.ask(CheckRetirement("r1n1")) == 1
    write.seal(pipeline)
    cluster.settle()
    assert cluster.ask(CheckRetirement("r1n1")) == 0


def test_two_retiring_nodes_do_not_count_on_each_other(cluster):
    replica = cluster.put_on("/f", "r1n1 r2n1")
    for name in ("r1n1", "r2n1"):
        cluster.ask(SetRetiring(name, True))
    cluster.settle()
    assert len(cluster.on_disk(replica)) == 4
    for name in ("r1n1", "r2n1"):
        cluster.ask(SetRetiring(name, False))
    cluster.settle()
    check_healed(cluster)


def test_a_dead_node_that_may_hold_a_last_copy_is_not_retired(cluster):
    cluster.put_on("/f", "r1n1")
    cluster.kill("r1n1")
    cluster.restart()
    cluster.run(1)
    cluster.ask(SetRetiring("r1n1", True))
    with pytest.raises(DataUnavailable, match="last copy"):
        cluster.ask(CheckRetirement("r1n1"))


def test_a_retirement_that_cannot_work_says_why(make_cluster):
    cluster = make_cluster("r1n1 r2n1", replication=2)
    cluster.put("/f")
    with pytest.raises(NotFound):
        cluster.ask(SetRetiring("r9n9", True))
    with pytest.raises(BadRequest, match="not being decommissioned"):
        cluster.ask(CheckRetirement("r1n1"))
    cluster.ask(SetRetiring("r1n1", True))
    with pytest.raises(BadRequest, match="last node"):
        cluster.ask(SetRetiring("r2n1", True))
    cluster.settle()
    with pytest.raises(DataUnavailable, match="needs 2 nodes, and only 1"):
        cluster.ask(CheckRetirement("r1n1"))


def test_balancing_fills_new_nodes_and_keeps_the_rack_rule(make_cluster):
    cluster = make_cluster("r1n1 r2n1", replication=2)
    cluster.put("/f", 60 * CHUNK)
    cluster.add("r1n2")
    cluster.add("r2n2")
    cluster.settle()
    moves = cluster.ask(Balance(0.1))
    with pytest.raises(TryAgain):
        cluster.ask(Balance(0.1))
    for _ in range(5):
        cluster.settle()
        moves += cluster.ask(Balance(0.1))
    assert all(27 <= len(node.disk.files) <= 33 for node in cluster.nodes.values())
    assert len(moves) == len(cluster["r1n2"].disk.files) + len(cluster["r2n2"].disk.files)
    assert all("to balance" in event.reason for event in cluster.events(CopyOrdered))
    check_healed(cluster)


def test_balancing_does_not_pass_one_chunk_to_and_fro(cluster):
    cluster.put("/f")
    cluster.settle()
    assert cluster.ask(Balance(0)) == []
