import pytest
from msgspec.structs import replace

from dfswire.errors import BadRequest, Incompatible, Superseded
from dfswire.events import NodeChanged
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.files import Remove
from dfswire.messages.nodes import CopyChunk, DeleteReplica, ReportComplete
from tests.namenode.cluster import CHUNK, TIMERS, empty_database
from tests.namenode.invariants import check_healed


def test_silence_makes_a_node_stale_then_dead_and_the_events_say_why(cluster):
    cluster.silence("r1n1")
    states = []
    for _ in range(TIMERS.dead_s):
        states.append(cluster.node_report("r1n1").liveness)
        cluster.run(1)
    assert states == ["live"] * 2 + ["stale"] * 7 + ["dead"]
    cluster.revive("r1n1")
    cluster.run(1)
    assert [(event.state, event.reason) for event in cluster.events(NodeChanged)[-3:]] == [
        ("stale", "no heartbeat for 3 s"),
        ("dead", "no heartbeat for 10 s"),
        ("live", "it registered"),
    ]


def test_a_pause_of_the_namenode_counts_against_no_node_or_writer(cluster):
    cluster.begin("/f")
    cluster.clock.now_s += 3600
    cluster.tick()
    report = cluster.report()
    assert {node.liveness for node in report.nodes} == {"live"} and report.open_writes == 1


def test_an_order_whose_reply_was_lost_comes_again(cluster):
    replica, node = cluster.put_on("/f", "r1n1"), cluster["r1n1"]
    cluster.ask(Remove("/f", skip_trash=True))
    cluster.tick()
    lost = node.next_message()
    assert list(node.send(lost).by_number.values()) == [DeleteReplica(replica)]
    assert node.send(lost).by_number == {}
    cluster.settle()
    assert cluster.orders(DeleteReplica) == [("r1n1", replica)]


def test_news_that_is_repeated_is_applied_once(cluster):
    replica, node = cluster.put_on("/f", "r1n1"), cluster["r1n1"]
    node.disk.rot(replica)
    node.scrub()
    for _ in range(2):
        node.send(node.next_message())
    node.disk.files[replica].rotten = False
    node.scrub()
    node.beat()
    assert cluster.holders("/f") == {"r1n1": "good"}


@pytest.mark.parametrize(
    "fields", [{"first_news": 99}, {"news": [ReportComplete()] * (PAGE_ITEMS + 1)}]
)
def test_news_with_a_gap_or_past_a_page_is_refused(cluster, fields):
    with pytest.raises(BadRequest, match="in order"):
        cluster.ask(replace(cluster["r1n1"].next_message(), **fields))


def test_half_a_chunk_report_starts_no_repair(make_cluster, monkeypatch):
    monkeypatch.setattr("dfswire.messages.nodes.BATCHED_PER_ITEM", 1)  # So a page is soon full.
    cluster = make_cluster("r1n1", replication=1)
    cluster.put("/f", (PAGE_ITEMS + 10) * CHUNK)
    cluster["r1n1"].restart()
    cluster["r1n1"].beat()
    cluster.tick()
    assert not cluster.node_report("r1n1").reported and cluster.report().missing_chunks == 0
    cluster.settle()
    check_healed(cluster)


def test_a_quick_restart_of_a_node_copies_nothing(cluster):
    cluster.put("/f", 20 * CHUNK)
    cluster["r1n1"].restart()
    cluster["r1n1"].exchange()
    cluster.tick()
    cluster.settle()
    assert cluster.orders(CopyChunk) == []


def test_classic_04_a_reformatted_namenode_refuses_the_old_nodes(cluster):
    """An operator formats the NameNode by mistake. To it, every replica looks like garbage."""
    replica = cluster.put("/f")
    cluster.db = empty_database("another")
    cluster.settings = replace(cluster.settings, cluster_id="another")
    cluster.restart()
    for node in cluster.nodes.values():
        with pytest.raises(Incompatible, match=f"{node.name} belongs to another cluster"):
            node.beat()
    assert cluster.report().nodes == [] and len(cluster.on_disk(replica)) == 3


def test_classic_11_an_old_stamp_reported_after_the_new_one_harms_nothing(make_cluster):
    """A node sat in both pipelines of a chunk, and its news of the first was held up."""
    cluster = make_cluster("r1n1 r2n1")
    node, write = cluster["r1n1"], cluster.begin("/f", replication=2)
    old = write.place().replica
    node.store(old, 100)
    delayed = node.next_message()
    write.send(100)
    write.finish()
    cluster.restart()
    node.disk.names_in = lambda folder, names_in=node.disk.names_in: names_in(folder)[::-1]
    node.restart()
    cluster.run(1)
    with pytest.raises(Superseded):
        cluster.ask(delayed)
    cluster.settle()
    assert cluster.holders("/f") == {"r1n1": "good", "r2n1": "good"}
    assert cluster.orders(DeleteReplica) == [("r1n1", old)]
