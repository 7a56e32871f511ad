"""A daemon acts only on a folder, and on metadata, that it has reason to trust."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from dfslab.local.cluster import REAL_SEAMS, LocalCluster
from dfslab.local.folder import new_settings
from dfslab.local.launch import launcher_words
from dfswire.errors import Incompatible, NotRunning, ReadOnly
from dfswire.events import ChunkSealed, DeletionOrdered
from dfswire.messages.nodes import RegisterNode
from dfswire.topology import Peer
from namenode.metadata.database import DATABASE_FILE, open_database
from tests.storage.rig import CHUNK_BYTES, content
from tests.support.clusters import wait_until
from tests.support.files import put

pytestmark = pytest.mark.full


@pytest.fixture
def rig(new_rig):
    return new_rig(racks=3, nodes_per_rack=1)


def test_a_second_daemon_on_a_folder_is_refused(rig):
    data = rig.put("/file")
    daemons = ["nn1", "nn2", "sched1", "r1n1"]
    pids = [rig.cluster.process(daemon).pid for daemon in daemons]
    launcher = [sys.executable, "-P", *launcher_words(rig.home), REAL_SEAMS]
    subprocess.run([*launcher, *daemons], check=True, capture_output=True)
    for daemon, pid in zip(daemons, pids, strict=True):
        folder = rig.home.folder_of(daemon)
        refusal = f"{folder}: another daemon (pid {pid}) is using this folder"
        wait_until(lambda folder=folder, refusal=refusal: refusal in (folder / "log").read_text())
    assert [rig.cluster.process(daemon).pid for daemon in daemons] == pids
    assert rig.read("/file") == data


def test_classic_04_a_new_namenode_and_old_chunkservers_refuse_each_other(rig, tmp_path):
    """To the new metadata every replica would look like garbage, so the two must never meet."""
    rig.put("/file")
    stranger = RegisterNode(Peer("r1n1", rig.home.find("r1n1").url, "r1"), "elsewhere", 1, "")
    with pytest.raises(Incompatible, match="r1n1 belongs to another cluster"):
        rig.fs.ask(stranger)
    rig.cluster.down()
    reformatted = LocalCluster.create(tmp_path / "new", new_settings(racks=1, nodes_per_rack=1))
    old_folder = shutil.copytree(rig.home.folder_of("r1n1"), reformatted.home.folder_of("r1n1"))
    replicas = sorted(old_folder.glob("replicas/*"))
    try:
        with pytest.raises(NotRunning, match=r"r1n1/node\.json: this belongs to another cluster"):
            reformatted.up()
        (old_folder / "node.json").unlink()
        with pytest.raises(NotRunning, match=r"holds replicas but no node\.json"):
            reformatted.up()
    finally:
        reformatted.down()
    assert replicas and sorted(old_folder.glob("replicas/*")) == replicas

    shutil.copy(
        reformatted.home.folder_of("namenode") / DATABASE_FILE, rig.home.folder / "namenode"
    )
    with pytest.raises(NotRunning, match=r"metadata\.sqlite: this belongs to another cluster"):
        rig.cluster.up()
    assert list(rig.on_disk().values()) == [set(rig.nodes)]


@pytest.mark.parametrize(
    "name", ["cluster.json", "nodes/r1n1/node.json", f"namenode/{DATABASE_FILE}"]
)
def test_a_newer_format_is_refused_by_name(new_rig, name):
    rig = new_rig(racks=1, nodes_per_rack=1, namenodes=1)
    rig.cluster.down()
    file = rig.home.folder / name
    if file.suffix == ".json":
        file.write_text(json.dumps({**json.loads(file.read_text()), "format": 99, "novelty": 1}))
    else:
        with closing(open_database(file, may_write=True)) as db:
            db.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    assert f"{file}: this has format 99" in rig.dfs.refuses("cluster", "up")
    assert file.read_bytes() == before


def test_classic_05_an_old_backup_deletes_no_newer_chunk(rig):
    """Chunks written since, or open at the time, hold safe mode on, and then go to /lost+found."""
    old = rig.put("/old")
    with rig.fs.open("/open", "wb") as file:
        file.write(content(CHUNK_BYTES + 1))
        wait_until(lambda: len(rig.events(ChunkSealed)) == 2)
        rig.dfs("admin", "backup", "saved")
    newer = {rig.put("/new"), content(CHUNK_BYTES + 1)[:-1], content(CHUNK_BYTES + 1)[-1:]}
    rig.settle("/old", "/open", "/new")
    replicas = rig.on_disk()
    assert "cluster down" in rig.dfs.refuses("admin", "restore", "saved")
    rig.cluster.down()
    rig.dfs("admin", "restore", "saved")
    rig.cluster.up()

    assert rig.report().safe_mode.kind == "unknown-chunks"
    assert rig.read("/old") == old and not rig.fs.exists("/new")
    with pytest.raises(ReadOnly):
        rig.put("/more")
    rig.dfs("admin", "safemode", "leave")
    found = [entry.path for entry in rig.fs.scandir("/lost+found")]
    assert set(map(rig.read, found)) == newer
    rig.settle("/old", *found)
    assert rig.on_disk() == replicas and not rig.events(DeletionOrdered)
    rig.put("/more")
    assert rig.fs.chunks("/more")[0].replica.chunk not in {replica.chunk for replica in replicas}


def test_a_backup_brings_back_a_cluster_whose_metadata_is_gone(rig):
    data = rig.put("/folder/file", 2 * CHUNK_BYTES)
    rig.dfs("admin", "backup", "saved")
    rig.cluster.kill(*rig.home.daemons())
    for name in rig.home.namenodes():
        shutil.rmtree(rig.home.folder_of(name))
    assert "dfs admin restore" in rig.dfs.refuses("cluster", "up")
    (rig.dfs.cwd / "junk").write_bytes(content(10_000))
    assert "damaged" in rig.dfs.refuses("admin", "restore", "junk")
    rig.dfs("admin", "restore", "saved")
    rig.cluster.up()
    assert rig.read("/folder/file") == data and not rig.report().safe_mode
    assert rig.put("/new") == rig.read("/new")


def test_a_restored_file_reads_as_it_did_at_the_backup(rig):
    files = {path: rig.put(path, 100) for path in ("/appended", "/replaced")}
    rig.dfs("admin", "backup", "saved")
    for _ in range(2):
        put(rig.fs, "/appended", b"more", "ab")
    rig.put("/replaced", 5)
    wait_until(lambda: len(rig.events(DeletionOrdered)) >= 3 and not rig.report().pending_orders)
    rig.cluster.down()
    rig.dfs("admin", "restore", "saved")
    rig.cluster.up()
    assert {path: rig.read(path) for path in files} == files
