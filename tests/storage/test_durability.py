"""What was acknowledged outlasts crashes and power cuts."""

import threading
from contextlib import closing
from itertools import count

import pytest
from msgspec.structs import replace

from dfslab.faults.damage import cut_power, lose_disk
from dfslab.local.cluster import REAL_SEAMS
from dfswire.errors import DataUnavailable, NotRunning
from dfswire.messages.files import Rename
from dfswire.messages.namenodes import Edit, TakeCheckpoint
from namenode.metadata.database import DATABASE_FILE
from namenode.metadata.edit_log import EditLog
from namenode.metadata.folder import LOG_FILE, Folder
from tests.namenode.rot import write_at
from tests.storage.rig import CHUNK_BYTES, holders, in_background
from tests.support.clusters import wait_until

pytestmark = pytest.mark.full


def test_classic_01_a_power_cut_just_after_a_put_loses_nothing(rig):
    """Every node forgets the bytes and names that it had not synced."""
    data = rig.put("/file", 3 * CHUNK_BYTES + 5)
    chunks = rig.fs.chunks("/file")
    cut_power(rig.cluster, *rig.home.daemons())
    for chunk in chunks:
        written = data[chunk.offset :][: chunk.size]
        assert all(rig.file_of(n, chunk.replica).read_bytes() == written for n in holders(chunk))
    rig.cluster.up()
    assert rig.read("/file") == data


def test_classic_01_the_same_power_cut_loses_the_file_if_sync_does_nothing(rig):
    """So it is the syncs that save the file, and not a lenient test."""
    for node in rig.nodes:
        rig.faults.break_disk(node, "lying")
    data = rig.put("/file")
    assert rig.read("/file") == data
    cut_power(rig.cluster, *rig.home.daemons())
    rig.cluster.up()
    with pytest.raises(DataUnavailable):
        rig.read("/file")


def test_a_replica_found_at_start_is_synced_before_it_is_reported(new_rig):
    """A node killed between its rename and its sync must not offer a name that could vanish."""
    rig = new_rig(racks=1, nodes_per_rack=1)
    data = rig.put("/file", replication=1)
    rig.cluster.kill("r1n1")
    for synced_name in rig.home.folder_of("r1n1").glob("platter/replicas/*"):
        synced_name.unlink()
    rig.cluster.start("r1n1")
    cut_power(rig.cluster, "r1n1")
    rig.cluster.start("r1n1")
    assert rig.read("/file") == data


def test_all_that_was_acknowledged_is_there_after_every_daemon_is_killed(new_rig):
    rig = new_rig(seams=REAL_SEAMS)
    files = {f"/in/{size}": rig.put(f"/in/{size}", size) for size in (0, 1, 2 * CHUNK_BYTES + 1)}
    with rig.fs.open("/in/1", "ab") as file:
        file.write(b"more")
    files["/in/1"] += b"more"
    files["/in/moved"] = rig.put("/old")
    rig.fs.rename("/old", "/in/moved")
    rig.put("/in/removed")
    rig.fs.remove("/in/removed")
    rig.cluster.kill(*rig.home.daemons())
    rig.cluster.up()
    assert {entry.path: rig.read(entry.path) for entry in rig.fs.scandir("/in")} == files
    assert not rig.fs.exists("/old")


@pytest.mark.parametrize("namenodes", [1, 3])
def test_classic_02_no_acknowledged_edit_is_lost_when_the_namenode_is_killed(new_rig, namenodes):
    """Edits arrive throughout, and are enough for the database to be saved along the way."""
    rig = new_rig(racks=1, nodes_per_rack=1, namenodes=namenodes)
    rig.fs.mkdir("/edits")
    acknowledged, stop = [], threading.Event()

    def edit(writer):
        for number in count():
            if stop.is_set():
                return
            rig.fs.mkdir(f"/edits/{writer}-{number}")  # Would fail if a retry were applied twice.
            acknowledged.append(f"{writer}-{number}")

    database = rig.home.folder_of("namenode") / DATABASE_FILE
    size_before = database.stat().st_size
    writers = [in_background(edit, writer) for writer in range(4)]
    try:
        wait_until(lambda: database.stat().st_size > size_before)  # Only a save writes there.
        for _ in range(6):
            rig.cluster.kill("namenode")
            rig.cluster.start("namenode")
            goal = len(acknowledged) + 100
            wait_until(lambda goal=goal: len(acknowledged) > goal)
    finally:
        stop.set()
    for writer in writers:
        writer.result()
    assert rig.fs.listdir("/edits") == sorted(acknowledged)


def test_classic_03_a_torn_log_recovers_but_damaged_metadata_stops_the_start(new_rig):
    """A half-written edit is dropped. A lone NameNode refuses damage, and no replica goes."""
    rig = new_rig(racks=2, nodes_per_rack=1, namenodes=1)
    data = rig.put("/file", replication=2)
    rig.fs.ask(TakeCheckpoint())
    rig.cluster.kill(*rig.home.daemons())
    database, log = (rig.home.folder_of("nn1") / name for name in (DATABASE_FILE, LOG_FILE))
    with closing(Folder(log.parent, rig.home.settings.cluster_id)) as folder:
        edits = EditLog.read(folder, rig.home.settings.cluster_id)
        edits.append([Edit(replace(edits.last, index=edits.last.index + 1), 0, b"torn" * 100)])
    write_at(log, log.read_bytes().index(b"torn"), bytes(400))
    rig.cluster.up()
    assert rig.read("/file") == data

    rig.cluster.down()
    replicas = rig.on_disk()
    damaged = database.read_bytes()[:4096].ljust(database.stat().st_size, b"\xa5")
    database.write_bytes(damaged)
    with pytest.raises(NotRunning, match=r"changed; `dfs admin restore .*/checkpoints/"):
        rig.cluster.up()
    assert database.read_bytes() == damaged and rig.on_disk() == replicas


@pytest.mark.parametrize("crash", [True, pytest.param(False, marks=pytest.mark.full)])
def test_classic_16_an_overwriting_rename_applies_once_though_its_reply_is_lost(new_rig, crash):
    """The retry finds no source, so it succeeds only if the NameNode remembers the first try."""
    rig = new_rig(racks=2, nodes_per_rack=1)
    old, new = rig.put("/target", 10), rig.put("/source", 20)
    observer, tries, send = rig.cluster.fs, [], rig.fs.caller.open

    def counting(peer, method, target, *arguments, **options):
        if target == "/rpc/Rename":
            tries.append(peer)
        return send(peer, method, target, *arguments, **options)

    rig.fs.caller.open = counting
    rig.faults.cut("namenode", "client", one_way=True)
    renaming = in_background(rig.fs.ask, Rename("/source", "/target", overwrite=True))
    while (size := observer.stat("/target").size) != len(new):
        assert size == len(old)
    if crash:
        rig.cluster.kill("namenode")
        rig.cluster.start("namenode")
    wait_until(lambda: len(tries) > 1)
    rig.faults.heal()
    renaming.result()
    assert rig.read("/target") == new and not rig.fs.exists("/source")


def test_a_node_that_returns_with_an_empty_disk_is_filled_again(new_rig):
    rig = new_rig(racks=3, nodes_per_rack=1)
    data = rig.put("/file", 2 * CHUNK_BYTES)
    lose_disk(rig.cluster, "r1")
    rig.cluster.start("r1")
    rig.settle("/file")
    rig.cluster.kill("r2", "r3")
    assert rig.read("/file") == data


def test_fsck_names_the_files_that_lost_chunks_and_the_rest_is_served(rig):
    rig.put("/lost", replication=1)
    kept = rig.put("/kept", 3 * CHUNK_BYTES)
    [node] = holders(rig.fs.chunks("/lost")[0])
    lose_disk(rig.cluster, node)
    rig.cluster.down()
    rig.cluster.up()
    output = rig.dfs("fsck", "/", status=1).out
    assert "/lost: missing" in output and "/kept: missing" not in output
    assert "/lost" in rig.dfs.refuses("cat", "/lost")
    assert rig.read("/kept") == kept
    assert rig.put("/new") == rig.read("/new")
