"""`dfs explain`, `dfs events`, and the narration of put and get."""

import json
from pathlib import Path

import pytest

from dfslab.faults.damage import lose_disk, rot
from dfswire.messages.files import MakeFolder
from tests.support.clusters import wait_until
from tests.support.jobs import WORD_COUNT, write_job

pytestmark = pytest.mark.full


def holders(cluster, path):
    return [
        holder.node.name for holder in cluster.fs.chunks(path)[0].holders if holder.state == "good"
    ]


def in_order(text, *phrases):
    for phrase in phrases:
        _, found, text = text.partition(phrase)
        assert found, f"{phrase!r} is missing or too early"
    return True


def test_a_chunks_story_has_its_placement_and_each_loss_copy_and_deletion(new_cluster):
    cluster = new_cluster()
    cluster.dfs("put", "-", "/f", stdin=b"data")
    victim = holders(cluster, "/f")[0]
    cluster.kill(victim)
    wait_until(lambda: len(nodes := holders(cluster, "/f")) == 3 and victim not in nodes)
    cluster.start(victim)
    wait_until(lambda: "deleted" in cluster.dfs("explain", "/f").out)
    cluster.down()
    cluster.up()
    assert in_order(
        cluster.dfs("explain", "/f").out,
        "it is placed on",
        "so the chunk survives the loss of a rack",
        "it is sealed",
        f"{victim} is dead: no heartbeat",
        "it has 2 of 3 replicas",
        "it was copied to",
        f"{victim} is live",
        "it is one too many",
        "Now on",
    )
    [told] = cluster.dfs.json("explain", "/f")
    assert [event["type"] for event in told["chunks"][0]["events"]].count("ReplicaPlaced") == 3


def test_a_replaced_disk_is_part_of_the_story(new_cluster):
    cluster = new_cluster()
    cluster.dfs("put", "-", "/f", stdin=b"data")
    lose_disk(cluster, victim := holders(cluster, "/f")[0])
    cluster.start(victim)
    assert f"it is lost from {victim}" in cluster.dfs("explain", "/f").out


def test_a_job_says_why_each_task_ran_where_it_did_and_why_again(dfs, tmp_path):
    body = f"""
        def mapper(self, _, line):
            first = not Path("{tmp_path}/tried").exists()
            Path("{tmp_path}/tried").touch()
            assert not first, "unlucky"
    """
    dfs("run", write_job(tmp_path, body), "--report", "r", stdin=b"x\n")
    report = json.loads((tmp_path / "r").read_text())
    first, second = (attempt["node"] for attempt in report["attempts"])
    assert in_order(
        dfs("explain", report["job"]).out,
        "map 0, reading chunk",
        "ran 2 times",
        f"on {first} (node-local), because it holds the input",
        "AssertionError: unlucky",
        f"on {second}",
        f"because it went wrong on {first}",
        "succeeded",
    )


def test_the_prediction_of_a_loss_comes_true(new_cluster):
    cluster = new_cluster(racks=2, nodes_per_rack=2)
    cluster.dfs("put", "--replication", 3, "-", "/safe", stdin=b"data")
    cluster.dfs("put", "--replication", 1, "--chunk-size", "1K", "-", "/frail", stdin=bytes(50_000))
    cluster.fs.touch("/empty")
    predicted = cluster.dfs.json("explain", "--if-lost", "r2")
    assert predicted["lost"] == ["r2n1", "r2n2"]
    fates = {file["path"]: file["fate"] for file in predicted["files"]}
    assert fates == {"/frail": "unreadable", "/safe": "exposed", "/empty": "untouched"}
    assert "unreadable /frail" in cluster.dfs("explain", "--if-lost", "r2", "r1n1").out
    assert "no node or rack called r9" in cluster.dfs.refuses("explain", "--if-lost", "r9")

    cluster.kill("r2")
    wait_until(
        lambda: (
            {h.state for c in cluster.fs.chunks("/frail") for h in c.holders} == {"good", "dead"}
        )
    )
    [found] = cluster.dfs.json("fsck", "/frail", status=1)["files"]
    doomed = [c["id"] for c in predicted["files"][0]["chunks"] if c["fate"] == "unreadable"]
    assert [chunk["id"] for chunk in found["chunks"] if not chunk["replicas"]] == doomed


def test_events_are_followed_through_restarts(new_cluster, tmp_path):
    cluster = new_cluster()
    with cluster.dfs.start("events", "--follow", "--json") as following:
        texts = (json.loads(line)["text"] for line in following.stdout)
        next(texts)
        cluster.kill("namenode", "scheduler")
        cluster.up()
        cluster.dfs("run", write_job(tmp_path, WORD_COUNT), "-o", "/out\x1b", stdin=b"a\n")
        assert any("has published /out" in text for text in texts)
        following.kill()
    assert len(cluster.dfs("events", "-n", 5).out.splitlines()) == 5
    assert "has published /out\\x1b" in cluster.dfs("events").out


def test_a_failover_is_in_the_log_and_in_each_story_that_it_touched(new_cluster, tmp_path):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    dfs, caller = cluster.dfs, cluster.fs.caller
    dfs("put", "-", "/before", stdin=b"data")
    for _ in range(2):
        caller.call(caller.locate("namenode"), MakeFolder("/\x1b[2J", "me"), request_id="retried")
    log = dfs("admin", "edits", "-n", 1000).out
    assert in_order(log, "began term", "write /before", "placed", "sealed", "published /before")
    assert log.count("made folder /\\x1b[2J") == 1

    waits = f"""
        def mapper(self, _, line):
            Path("{tmp_path}/running").touch()
            while not Path("{tmp_path}/go").exists():
                time.sleep(0.02)
    """
    (tmp_path / "input").write_text("x\n")
    with dfs.start("run", write_job(tmp_path, waits), "input") as job:
        wait_until((tmp_path / "running").exists)
        lose_disk(cluster, old := cluster.active())
        elected = f"{cluster.active()} is elected"
        cluster.kill(cluster.active("scheduler"))
        (tmp_path / "go").touch()
        assert job.wait() == 0
    dfs("put", "-", "/after", stdin=b"data")
    assert elected in dfs("explain", "/before").out
    assert in_order(dfs("explain", "last").out, "while it ran", elected, "is the active scheduler")
    assert dfs.json("explain", "/after")[0]["failovers"] == []
    [told] = dfs.json("explain", "--if-lost", cluster.active(), "/after")["files"]
    assert told["fate"] == "untouched"
    assert "no file could be opened" in dfs("explain", "--if-lost", cluster.active()).out

    cluster.start(old)
    wait_until(lambda: dfs.json("explain", old)[0]["namenodes"][0]["role"] == "standby")
    assert f"{old} became a voter" in dfs("admin", "edits").out
    assert "would elect another" in dfs("explain", "--if-lost", cluster.active()).out
    story = dfs("explain", old).out
    assert in_order(story, f"{old} is elected", f"{old} fell silent", f"{old} is joining")
    assert story.count(f"{old} is a standby: it has caught up") == 1

    cluster.kill("nn1", "nn2")
    assert in_order(dfs("explain", "namenode").out, "nn1 is stopped", "an election takes 2")


def test_put_and_get_narrate_the_protocol(new_cluster):
    cluster = new_cluster(racks=2, nodes_per_rack=1)
    put = cluster.dfs("put", "-v", "-", "/f", stdin=b"data").err
    assert in_order(put, "begin /f", "place 4 B", "is outside", "send", "seal", "finish /f at 4 B")
    for replica in cluster.dfs.json("fsck", "/f")["files"][0]["chunks"][0]["replicas"]:
        rot(Path(replica["file"]))
    get = cluster.dfs("get", "-v", "/f", "-", status=1).err
    assert in_order(get, "open /f", "client <- r", "looked wrong", "fails its checksum")
