"""Coded files on real processes, as each command and client shows them."""

import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from dfscli.hadoop.__main__ import dispatch
from dfslab.faults.damage import rot
from dfslab.local.cluster import temporary_cluster
from dfslab.local.folder import new_settings
from dfslab.notebook import Lab
from dfslab.web.views.files import file_page
from dfslab.web.views.source import LiveSource
from dfslab.web.views.verdict import verdict_on
from dfswire.errors import BadRequest, DataUnavailable, PermissionDenied
from dfswire.messages.admin import GetReport
from dfswire.replicas.checksums import SEGMENT_BYTES
from dfswire.replicas.layout import REPLICAS_FOLDER
from dfswire.text import MIB
from mrclient import connect, datastore, gather, tall
from mrclient.files.fsck import check_files
from tests.support.classroom import running_classroom
from tests.support.clusters import QUICK, Command, wait_until
from tests.support.files import put, read
from tests.support.jobs import pairs, write_job
from tests.support.webhdfs import Gateway

PATH = "/cold/rows.csv"
ROWS = [(f"k{n % 3}", n, random.Random(n).randbytes(500).hex()) for n in range(2200)]
DATA = ("key,n,filler\n" + "".join(f"{k},{n},{filler}\n" for k, n, filler in ROWS)).encode()
"""Two whole chunks, and a short one that stays replicated."""
TAIL_BYTES = len(DATA) - 2 * MIB
COUNT_KEYS = """
    def mapper(self, _, line):
        yield line.partition(",")[0], 1

    def reducer(self, key, counts):
        yield key, sum(counts)
"""


@pytest.fixture(scope="module")
def coded_cluster(tmp_path_factory):
    with (
        temporary_cluster(new_settings(chunk_size=MIB, timers=QUICK)) as cluster,
        connect(cluster.home.folder) as cluster.fs,
    ):
        cluster.dfs = Command(cluster.home.folder, tmp_path_factory.mktemp("coded"))
        put(cluster.fs, PATH, DATA)
        assert cluster.dfs("ec", "set", "-w", "/cold").err == "/cold is coded as rs-4-2.\n"
        cluster.left_by_wait = stored_of(cluster, PATH)
        yield cluster


@pytest.fixture
def cluster(coded_cluster, monkeypatch):
    """Whole and at rest, whatever the test before did to it."""
    monkeypatch.setenv("DFS_HOME", str(coded_cluster.home.folder))
    wait_until(lambda: health_of(coded_cluster).condition == "healthy")
    return coded_cluster


@pytest.fixture
def hdfs(cluster, capsys):
    def run(line, status=0):
        assert dispatch("hdfs", *line.split()) == status
        return "".join(capsys.readouterr())

    return run


def health_of(cluster, path=PATH, verify=False):
    fs = cluster.fs
    [file] = check_files(fs, fs.ask(GetReport()), fs.stat(path), verify)
    return file


def stored_of(cluster, path):
    """For each chunk, the sizes of its files on the nodes' disks."""
    folders = [
        cluster.home.folder_of(n.name) / REPLICAS_FOLDER for n in cluster.home.settings.nodes
    ]
    return [
        [
            f.stat().st_size
            for d in folders
            for f in d.glob(f"{chunk.replica}*")
            if f.suffix != ".sums"
        ]
        for chunk in cluster.fs.chunks(path)
    ]


def check_reads(cluster):
    assert read(cluster.fs, PATH) == DATA
    with cluster.fs.open_unbuffered(PATH) as file:
        for edge in (SEGMENT_BYTES, MIB // 4, MIB, 2 * MIB):  # Of a cell, a stripe and chunks.
            assert file.read_range(edge - 7, edge + 9) == DATA[edge - 7 : edge + 9]


def check_job(cluster):
    out = cluster.dfs("run", write_job(cluster.dfs.cwd, COUNT_KEYS), f"dfs://{PATH}").out
    assert dict(pairs(out)) == {"key": 1, **Counter(key for key, _, _ in ROWS)}


def check_table():
    total = gather(tall(datastore(f"dfs://{PATH}", select=["n"]))["n"].sum())
    assert total == sum(n for _, n, _ in ROWS)


def test_waiting_ends_with_only_fragments_on_the_disks(cluster):
    assert cluster.left_by_wait == [[MIB // 4] * 6, [MIB // 4] * 6, [TAIL_BYTES] * 3]
    assert cluster.fs.usage(cluster.fs.stat("/cold")).raw_size == sum(
        map(sum, cluster.left_by_wait)
    )


def test_a_folder_with_no_quota_is_measured_as_one_would_charge_it(cluster):
    assert cluster.dfs.json("quota", "/cold")["used"]["bytes"] == 3 * len(DATA)


def test_an_older_snapshot_is_measured_and_checked_as_its_chunks_are_now(cluster):
    fs = cluster.fs
    put(fs, "/later/file", DATA[:MIB])
    before = fs.create_snapshot("/later", "before") + "/file"
    fs.set_coding("/later", wait=True)
    after = fs.create_snapshot("/later", "after") + "/file"

    def seen(path):
        return fs.usage(fs.stat(path)).raw_size / MIB, health_of(cluster, path).coding

    assert seen(before) == seen(after) == (1.5, "rs-4-2")
    fs.unset_coding("/later", wait=True)
    assert seen(before) == seen(after) == (3, "")


def test_reads_and_a_job(cluster):
    check_reads(cluster)
    check_job(cluster)


def test_fsck_names_the_fragments_in_order(cluster):
    [file] = cluster.dfs.json("fsck", "--verify", PATH)["files"]
    first, _, tail = file["chunks"]
    assert (file["condition"], file["coding"]) == ("healthy", "rs-4-2")
    assert [fragment["index"] for fragment in first["fragments"]] == [0, 1, 2, 3, 4, 5]
    starts = [Path(f["file"]).read_bytes()[:SEGMENT_BYTES] for f in first["fragments"][:4]]
    assert b"".join(starts) == DATA[: 4 * SEGMENT_BYTES]
    assert Counter(f["rack"] for f in first["fragments"]) == {"r1": 2, "r2": 2, "r3": 2}
    assert (first["replicas"], tail["fragments"], len(tail["replicas"])) == ([], [], 3)


def test_the_views_of_a_coded_file(cluster):
    dfs, node = cluster.dfs, health_of(cluster).chunks[0].fragments[4].node
    assert " rs-4-2 " in dfs("ls", PATH).out
    story = dfs("explain", PATH).out
    assert f"fragment 4 of it was built on {node}" in story and f"P4 on {node}" in story
    assert "would have too few fragments" in dfs("explain", "--if-lost", "r1", "r2", PATH).out
    assert ">P4<" in Lab(cluster).chunk_map(PATH).html
    rows = file_page(LiveSource(cluster.fs.caller), PATH).chunks
    assert [row.good for row in rows] == ["6/6", "6/6", "3"]
    gateway = Gateway(dfs)
    assert gateway("GET", PATH, "OPEN").content == DATA
    assert gateway("GET", PATH, "GETFILESTATUS").json()["FileStatus"]["ecPolicy"] == "RS-4-2-1024k"
    blocks = gateway("GET", PATH, "GETFILEBLOCKLOCATIONS").json()["BlockLocations"]["BlockLocation"]
    assert [(len(b["names"]), b["corrupt"]) for b in blocks] == [(6, False), (6, False), (3, False)]


def test_the_policies_that_fit(cluster):
    listed = cluster.dfs.json("ec", "list")
    assert [(p["name"], p["is_default"], bool(p["obstacle"])) for p in listed] == [
        ("rs-3-2", False, False), ("rs-4-2", True, False), ("rs-6-3", False, True),
    ]  # fmt: skip
    assert "needs 9 nodes on 3 racks" in cluster.dfs.refuses(
        "ec", "set", "--policy", "rs-6-3", PATH
    )
    with pytest.raises(BadRequest, match="no policy called ''"):
        cluster.fs.set_coding(PATH, "")


def test_hadoops_commands(cluster, hdfs):
    cluster.fs.mkdir("/lab")
    assert "Id=1], State=DISABLED" in hdfs("ec -listPolicies")
    assert hdfs("ec -enablePolicy -policy RS-3-2-1024k").endswith("RS-3-2-1024k is enabled\n")
    assert "needs 9 nodes" in hdfs("ec -enablePolicy -policy RS-6-3-1024k", status=2)
    assert "no policy called" in hdfs("ec -setPolicy -path /lab -policy XOR-2-1-1024k", status=2)
    hdfs("ec -setPolicy -path /lab -policy RS-3-2-1024k")
    assert hdfs("ec -getPolicy -path /lab") == "RS-3-2-1024k\n"
    hdfs("ec -unsetPolicy -path /lab")
    assert hdfs("ec -getPolicy -path /lab").endswith("is unspecified\n")
    assert "Usage" in hdfs("ec -getPolicy", status=1)
    assert "Did not set replication" in hdfs(f"dfs -setrep -w 2 {PATH}")
    report = hdfs(f"fsck {PATH} -files -blocks")
    assert "erasure-coded: policy=RS-4-2-1024k, 3 block(s):  OK" in report
    assert "Total block groups (validated):\t2 " in report


def test_a_file_that_arrives_later_is_coded_appended_to_and_turned_back(cluster):
    fs, whole, coded = cluster.fs, [MIB] * 2, [MIB // 4] * 6
    fs.mkdir("/arrivals")
    assert fs.set_coding("/arrivals") == "rs-4-2"
    path = put(fs, "/arrivals/file", DATA[: MIB + 5])
    fs.await_coding(path)
    put(fs, path, DATA[MIB + 5 : 2 * MIB], "ab")
    fs.await_coding("/arrivals")
    assert stored_of(cluster, path) == [coded, coded] and read(fs, path) == DATA[: 2 * MIB]
    assert "stay as fragments" in cluster.dfs("setrep", "-w", 2, path).err
    cluster.dfs("ec", "unset", "-w", "/arrivals")
    assert stored_of(cluster, path) == [whole, whole] and read(fs, path) == DATA[: 2 * MIB]


def test_an_open_file_is_read_on_through_a_conversion_either_way(cluster):
    put(cluster.fs, "/open", DATA)
    for convert in (cluster.fs.set_coding, cluster.fs.unset_coding):
        with cluster.fs.open_unbuffered("/open") as file:
            start = file.read(1000)
            convert("/open", wait=True)
            assert start + file.readall() == DATA
    cluster.fs.remove("/open", skip_trash=True)


def test_a_rotten_fragment_is_read_around_and_rebuilt_in_place(cluster):
    for notice in (check_reads, lambda cluster: health_of(cluster, verify=True)):
        before = health_of(cluster).chunks[0].fragments
        sound = (file := Path(before[1].file)).read_bytes()
        rot(file, 70_000)
        notice(cluster)

        def is_rebuilt(file=file, before=before, sound=sound):
            with suppress(FileNotFoundError):
                return (
                    file.read_bytes() == sound and health_of(cluster).chunks[0].fragments == before
                )

        wait_until(is_rebuilt)


def test_no_node_of_six_can_be_decommissioned(cluster):
    assert "rs-4-2" in cluster.dfs("admin", "decommission", "r3n1", status=1).err
    assert len(cluster.fs.ask(GetReport()).racks_in_service()) == 6


@pytest.mark.full
def test_with_a_rack_dead_it_is_degraded_and_with_one_more_node_missing(cluster, hdfs):
    fs, dfs = cluster.fs, cluster.dfs
    rack = health_of(cluster).chunks[0].fragments[0].rack
    cluster.kill(rack)
    try:
        check_reads(cluster)
        wait_until(lambda: fs.ask(GetReport()).degraded_chunks == 2 and health_of(cluster).obstacle)
        check_job(cluster)
        found = dfs("fsck", PATH).out
        assert "degraded;" in found and "[4 of 6 fragments; it takes 4]" in found
        assert "until a node returns or is added" in found
        assert "Degraded: 2 coded chunks" in dfs("cluster", "status").out
        assert "Degraded: 2 of" in verdict_on(fs.ask(GetReport()), []).detail
        assert "Under-erasure-coded block groups:\t2 " in hdfs(f"fsck {PATH}")
        got = dfs("get", "-v", PATH, "-")
        assert got.data == DATA and "parity must stand in" in got.err
        with pytest.raises(DataUnavailable, match="needs 6 nodes"):
            fs.await_coding(put(fs, "/cold/late", DATA[:MIB]))
        fs.remove("/cold/late", skip_trash=True)
        cluster.kill(node := health_of(cluster).chunks[0].fragments[0].node)
        try:
            assert "missing;" in dfs("fsck", "--verify", PATH, status=1).out
        finally:
            cluster.start(node)
    finally:
        cluster.start(rack)


@pytest.mark.full
def test_a_table_and_a_job_through_rot_and_a_dead_rack(cluster):
    check_table()
    for check in (check_table, lambda: check_job(cluster)):
        rot(Path(health_of(cluster).chunks[0].fragments[0].file), 100_000)
        check()
        wait_until(lambda: health_of(cluster, verify=True).condition == "healthy")
    cluster.kill("r2")
    try:
        check_table()
    finally:
        cluster.start("r2")


@pytest.mark.full
def test_a_user_codes_only_their_own_files(tmp_path):
    with running_classroom(tmp_path, racks=("r1", "r1", "r2", "r2", "r3")) as room:
        ada, bob = room.add_user("ada"), room.add_user("bob")
        put(ada.fs, "rows.csv", DATA, chunk_size=MIB)
        assert "coded as rs-3-2" in ada.dfs("ec", "set", "-w", ".").err
        [file] = ada.dfs.json("fsck", "--verify")["files"]
        assert [len(chunk["fragments"]) for chunk in file["chunks"]] == [5, 5, 0]
        assert "was built on" in ada.dfs("explain", "rows.csv").out
        with pytest.raises(PermissionDenied):
            bob.fs.unset_coding("/user/ada/rows.csv")
        room.cluster.kill(file["chunks"][0]["fragments"][0]["node"])
        assert read(ada.fs, "rows.csv") == DATA
        ada.fs.unset_coding(".", wait=True)
        assert all(chunk.holders for chunk in ada.fs.chunks("rows.csv"))
