"""`hdfs fsck`, `hdfs dfsadmin` and `hdfs getconf`."""

import re

from dfswire.messages.admin import GetReport
from tests.support.clusters import wait_until


def fields(report):
    """The first value under each label."""
    return dict(reversed(re.findall(r"^ *([^:\n]+):\s+(.*)$", report, re.MULTILINE)))


def test_fsck_shows_where_each_chunk_lies(sh, make, fs, home):
    make("d/file", bytes(1500), chunk_size=1024)
    report = sh("hdfs fsck d -files -blocks -locations").stdout
    assert f"\n{home}/d <dir>\n{home}/d/file 1500 bytes, 2 block(s):  OK\n" in report
    chunks = re.findall(r"^\d\. BP-\w+:blk_\S+ len=(\d+) repl=3 (.*)", report, re.MULTILINE)
    assert [(int(size), set(re.findall(r"r\dn\d", places))) for size, places in chunks] == [
        (chunk.size, {holder.node.name for holder in chunk.holders})
        for chunk in fs.chunks(f"{home}/d/file")
    ]
    assert fields(report)["Total blocks (validated)"] == "2 (avg. block size 750 B)"
    assert report.endswith(f"The filesystem under path '{home}/d' is HEALTHY\n")
    assert sh.refuses("hadoop fsck absent") == "fsck: `absent': No such file or directory"


def test_topology_and_settings(sh):
    topology = re.sub(r"[\d.]+:\d+", "ADDRESS", sh("hdfs dfsadmin -printTopology").stdout)
    assert topology.startswith("Rack: /r1\n   ADDRESS (r1n1)\n   ADDRESS (r1n2)\n\nRack: /r2\n")
    assert sh.lines("hdfs getconf -confKey dfs.blocksize") == [str(64 * 2**20)]


def test_reports_after_a_node_dies(new_cluster, shell_on):
    cluster = new_cluster(racks=3, nodes_per_rack=1)
    sh = shell_on(cluster)
    sh("hadoop fs -D dfs.replication=1 -put - /single", stdin="1")
    sh("hadoop fs -put - /triple", stdin="3")
    assert "Live datanodes (3):" in sh("hdfs dfsadmin -report").stdout
    cluster.kill(cluster.fs.chunks("/single")[0].holders[0].node.name)
    wait_until(lambda: cluster.fs.ask(GetReport()).missing_chunks)

    report = sh("hdfs dfsadmin -report").stdout
    assert "Live datanodes (2):" in report and "Dead datanodes (1):" in report
    assert fields(report)["Under replicated blocks"] == "1"
    assert fields(report)["Missing blocks (with replication factor 1)"] == "1"
    checked = sh("hdfs fsck /", status=1).stdout
    assert fields(checked)["/single"].startswith("MISSING")
    assert fields(checked)["/triple"].endswith("Target Replicas is 3 but found 2 replica(s).")
    assert checked.endswith("is CORRUPT\n")


def test_safe_mode_and_expunge(new_cluster, shell_on):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    sh = shell_on(cluster)
    sh("hadoop fs -touchz /note")
    assert sh.lines("hdfs dfsadmin -safemode enter") == ["Safe mode is ON"]
    refusal = sh.refuses("hadoop fs -rm /note")
    assert refusal == "rm: Cannot delete /note. Name node is in safe mode."
    assert sh.lines("hdfs dfsadmin -safemode leave") == ["Safe mode is OFF"]
    sh("hadoop fs -rm /note")
    assert len(list(cluster.fs.trash())) == 1
    sh("hadoop fs -expunge")
    assert list(cluster.fs.trash()) == []
