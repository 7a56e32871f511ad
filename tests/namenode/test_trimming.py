import pytest

from dfswire.events import DeletionOrdered
from dfswire.messages.admin import EnterSafeMode
from dfswire.messages.coding import SetCoding
from dfswire.messages.files import SetReplication
from dfswire.messages.nodes import DeleteReplica, VerifyReplica
from dfswire.text import MIB
from tests.namenode.cluster import CHUNK, SIX_NODES, TIMERS
from tests.namenode.invariants import check_healed

TEN_NODES = f"{SIX_NODES} r4n1 r4n2 r5n1 r5n2"


def decide_to_trim(cluster):
    """Take a file from two copies to one, up to the moment before the order is delivered."""
    replica = cluster.put_on("/f", "r1n1 r2n1")
    cluster.run(1)
    cluster.ask(SetReplication("/f", 1))
    cluster.run(2)
    [(keeper, _)] = cluster.orders(VerifyReplica)
    cluster[keeper].do_chores()
    cluster[keeper].beat()
    [decision] = cluster.events(DeletionOrdered)
    assert decision.reason == (
        "it is one too many, its node is among the fullest that can spare it, "
        f"and sound replicas were confirmed on {keeper}"
    )
    assert cluster.orders(DeleteReplica) == []
    return replica, cluster[keeper], cluster[decision.node]


def test_a_replica_stops_being_offered_when_its_deletion_is_decided(cluster):
    _, keeper, _ = decide_to_trim(cluster)
    assert list(cluster.holders("/f")) == [keeper.name]


def test_trimming_keeps_two_racks_even_if_the_lone_node_is_the_fullest(cluster):
    cluster.put_on("/ballast", "r1n1", size=CHUNK)
    replica = cluster.put_on("/f", "r1n1 r2n1 r2n2")
    cluster.run(1)
    cluster.ask(SetReplication("/f", 2))
    cluster.settle()
    assert len(cluster.on_disk(replica)) == 2 and cluster.racks(replica) == {"r1", "r2"}


@pytest.mark.parametrize("rotten", ["r1n1", "r2n1"])
def test_rot_that_no_one_has_noticed_does_not_cost_the_good_copy(cluster, rotten):
    replica = cluster.put_on("/f", "r1n1 r2n1")
    cluster[rotten].disk.rot(replica)
    cluster.ask(SetReplication("/f", 1))
    cluster.settle()
    check_healed(cluster)


def test_nothing_is_trimmed_while_a_holder_is_stale(cluster):
    replica = cluster.put_on("/f", "r1n1 r2n1 r2n2")
    cluster.silence("r1n1")
    cluster.run(TIMERS.stale_s + 1)
    cluster.ask(SetReplication("/f", 1))
    cluster.run(4)
    assert cluster.orders(DeleteReplica) == []
    cluster.revive("r1n1")
    cluster.settle()
    assert len(cluster.on_disk(replica)) == 1


def test_a_deletion_is_dropped_if_the_keeper_is_lost_before_it_leaves(cluster):
    replica, keeper, spare = decide_to_trim(cluster)
    keeper.wipe()
    keeper.exchange()
    spare.beat()
    cluster.settle()
    assert cluster.on_disk(replica) == [spare.name]


def test_a_deletion_that_safe_mode_holds_back_does_not_hide_the_last_copy(cluster):
    _, keeper, spare = decide_to_trim(cluster)
    cluster.ask(EnterSafeMode())
    cluster.kill(keeper.name)
    assert cluster.holders("/f")[spare.name] == "good"
    assert cluster.report().missing_chunks == 0


def test_a_copy_that_lands_during_a_trim_is_not_leaked(cluster):
    """The copy was ordered in an earlier session, so the NameNode knows nothing of it."""
    replica, _, spare = decide_to_trim(cluster)
    spare.beat()
    spare.store(replica, 100)
    cluster.settle()
    check_healed(cluster)


@pytest.mark.parametrize("delivered", [False, True])
def test_classic_08_a_restart_never_adds_a_second_deletion(cluster, delivered):
    """The new NameNode knows nothing of the order, and might choose the other replica to go."""
    replica, _, spare = decide_to_trim(cluster)
    spare.stalled = DeleteReplica
    if delivered:
        spare.beat()
    cluster.restart()
    cluster.silence(spare.name)
    cluster.run(5)
    assert len(cluster.events(DeletionOrdered)) == 1  # The one from before the restart.
    cluster.revive(spare.name)
    cluster.run(10)
    spare.stalled = ()
    cluster.settle()
    assert len(cluster.orders(DeleteReplica)) == 1 and len(cluster.on_disk(replica)) == 1


def test_classic_09_a_node_that_forgets_its_deletions_still_ends_on_target(cluster):
    """A chunkserver restarts with a deletion in its queue, and reports the replica again."""
    replica, _, spare = decide_to_trim(cluster)
    spare.beat()
    spare.restart()
    assert len(cluster.on_disk(replica)) == 2
    cluster.settle()
    check_healed(cluster)


def test_a_mass_of_trimming_is_ordered_a_little_at_a_time(make_cluster, monkeypatch):
    monkeypatch.setattr("namenode.repair.monitor.MAX_ORDERS_BEFORE_TRIMS_WAIT", 5)
    cluster = make_cluster("r1n1 r2n1", replication=2)
    cluster.put("/excess", 50 * CHUNK)
    cluster.settle()
    cluster.ask(SetReplication("/excess", 1))
    cluster.tick()
    report = cluster.report()
    assert (report.pending_orders, report.chunks_to_repair) == (5, 45)
    cluster.settle()
    assert [len(cluster.on_disk(replica)) for replica in cluster.replicas("/excess")] == [1] * 50


def pieces_by_node(cluster):
    return sorted(len(node.disk.files) for node in cluster.nodes.values())


def test_choices_that_are_made_at_once_count_one_another(make_cluster):
    cluster = make_cluster(TEN_NODES)
    cluster.put("/f", 11 * CHUNK)
    for copies in (10, 3):
        cluster.ask(SetReplication("/f", copies))
        cluster.settle()
    assert pieces_by_node(cluster) == [3] * 7 + [4] * 3
    assert len(cluster.orders(VerifyReplica)) == 33  # No choice was changed, at the cost of a read.
    check_healed(cluster)


@pytest.mark.parametrize("stalled", [(), DeleteReplica, VerifyReplica])
@pytest.mark.parametrize("apart_s", [1, 2])
def test_an_earlier_choice_counts_once_however_far_it_has_come(make_cluster, stalled, apart_s):
    """A node's report shows a deletion once the order has arrived, and before it is done."""
    cluster = make_cluster(TEN_NODES, replication=10)
    for number in range(10):
        cluster.put(f"/{number}", CHUNK)
    cluster.settle()
    cluster["r1n1"].stalled = stalled
    for number in range(10):
        cluster.ask(SetReplication(f"/{number}", 3))
        cluster.run(apart_s)
    cluster["r1n1"].stalled = ()
    cluster.settle()
    assert pieces_by_node(cluster) == [3] * 10


def test_a_choice_that_is_called_off_no_longer_counts(make_cluster):
    cluster = make_cluster(TEN_NODES, replication=10)
    cluster.put("/spared", 7 * CHUNK)
    cluster.put("/f", 10 * CHUNK)
    cluster.settle()
    cluster.ask(SetReplication("/spared", 1))
    cluster.tick()
    cluster.ask(SetReplication("/spared", 10))
    cluster.settle()
    cluster.ask(SetReplication("/f", 3))
    cluster.settle()
    assert pieces_by_node(cluster) == [7 + 3] * 10


@pytest.mark.parametrize(("coding", "rack"), [("", "r1"), ("rs-4-2", "r5")])
def test_a_rack_that_returns_leaves_the_nodes_as_even_as_they_were(make_cluster, coding, rack):
    cluster = make_cluster(TEN_NODES)
    cluster.put("/f", 40 * MIB, chunk_size=MIB)
    cluster.ask(SetCoding("/f", coding))
    cluster.settle()
    before = pieces_by_node(cluster)
    for change in (cluster.kill, cluster.revive):
        change(f"{rack}n1", f"{rack}n2")
        cluster.settle()
    after = pieces_by_node(cluster)
    assert sum(after) == sum(before) and before[0] <= after[0] and after[-1] <= before[-1]
