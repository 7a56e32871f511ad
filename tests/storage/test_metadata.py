"""Real NameNodes, whose files rot, whose databases differ, or whose disks take no more."""

import sys
from contextlib import closing

import psutil
import pytest

from dfswire.errors import ReadOnly, TryAgain
from dfswire.events import AttemptEnded, DeletionOrdered
from dfswire.messages.files import MakeFolder
from dfswire.messages.namenodes import GetNameNodeState, HandOver, TakeCheckpoint
from namenode.metadata.database import DATABASE_FILE, open_database
from namenode.metadata.folder import LOG_FILE
from tests.namenode.rot import write_at
from tests.support.clusters import wait_until
from tests.support.files import put
from tests.support.jobs import write_job

pytestmark = pytest.mark.full


def state_of(rig, name):
    return rig.fs.caller.ask(name, GetNameNodeState())


def make_active(rig, name):
    def is_standby():
        leader = state_of(rig, state_of(rig, name).leader or name)
        return leader.role == "leader" and (
            leader.name == name
            or (
                name in leader.roster.voters
                and any(other.name == name and other.is_caught_up for other in leader.others)
            )
        )

    wait_until(is_standby)
    rig.fs.ask(HandOver(name))


def set_aside_by(rig, name):
    return len(list(rig.home.folder_of(name).glob("set-aside-*")))


def flip(database, row, offset, bit):
    """Flip a bit of a row, which is found by its bytes."""
    content = database.read_bytes()
    at = content.index(row) + offset
    write_at(database, at, bytes([content[at] ^ bit]))


def test_bits_that_would_delete_swap_or_drop_a_file_are_mended(new_rig):
    rig = new_rig(racks=3, nodes_per_rack=1)
    files = {path: rig.put(path, 100) for path in ("/first", "/a", "/b", "/removed")}
    a, removed = (rig.fs.stat(path).id for path in ("/a", "/removed"))
    chunk, folder = rig.fs.chunks("/a")[0], rig.home.folder_of("nn1")
    rig.fs.remove("/removed")
    del files["/removed"]
    assert removed ^ 1 == rig.fs.stat("/b").id
    assert chunk.replica.chunk ^ 1 == rig.fs.chunks("/b")[0].replica.chunk
    changes = [
        (bytes([100]) + chunk.digest, -5, 1),  # The chunk's stamp: SQLite keeps a 1 in the header.
        (bytes([removed]) + b"/removed", 0, 1),  # The trash's entry names a live file.
        (bytes([a]) + chunk.replica.chunk.to_bytes(8), 8, 1),  # /a is made of the chunk of /b.
    ]
    for number, change in enumerate([*changes, None], start=1):
        make_active(rig, "nn1")
        if change:
            rig.fs.ask(TakeCheckpoint())  # So that all is saved.
            rig.cluster.kill("nn1")
            flip(folder / DATABASE_FILE, *change)
        else:
            files["/in-the-log-alone"] = rig.put("/in-the-log-alone", 100)
            rig.cluster.kill("nn1")
            flip(folder / LOG_FILE, b"in-the-log-alone", 0, 1)
        rig.cluster.start("nn1")
        make_active(rig, "nn1")
        assert {path: rig.read(path) for path in files} == files
        assert set_aside_by(rig, "nn1") == min(number, 3)
    assert [entry.status.id for entry in rig.fs.trash()] == [removed]
    assert len(rig.on_disk()) == 5 and not rig.events(DeletionOrdered)


def test_a_database_that_differs_is_replaced_in_a_standby_and_in_the_active_one(new_rig):
    rig = new_rig(racks=1, nodes_per_rack=1)
    rig.fs.mkdir("/folder")
    owner = rig.fs.stat("/folder").owner
    for victim, active in (("nn2", "nn1"), ("nn3", "nn3")):
        make_active(rig, victim)
        rig.fs.ask(TakeCheckpoint())
        rig.cluster.kill(victim)
        database = rig.home.folder_of(victim) / DATABASE_FILE
        with closing(open_database(database, may_write=True)) as db:
            db.execute("UPDATE inodes SET owner = 'nobody' WHERE name = 'folder'")
        rig.cluster.start(victim)
        make_active(rig, victim)
        assert rig.fs.stat("/folder").owner == "nobody"
        make_active(rig, active)
        rig.fs.ask(TakeCheckpoint())
        wait_until(lambda victim=victim: set_aside_by(rig, victim))
        make_active(rig, victim)
        assert rig.fs.stat("/folder").owner == owner
    assert not set_aside_by(rig, "nn1")


def refuse_writes(rig, *names, refuse=True):
    limit = 0 if refuse else psutil.RLIM_INFINITY
    for name in names:
        rig.cluster.process(name).rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))


def can_change(rig, path):
    try:
        rig.fs.caller.ask("namenode", MakeFolder(path, "ann", parents=True), retry_s=0)
    except (ReadOnly, TryAgain):
        return False
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
@pytest.mark.parametrize("namenodes", [3, 1])
def test_namenodes_that_can_write_nothing_serve_reads_and_recover(new_rig, namenodes):
    rig = new_rig(racks=1, nodes_per_rack=1, namenodes=namenodes)
    data, names = rig.put("/file", replication=1), rig.home.namenodes()
    pids = [rig.cluster.process(name).pid for name in names]
    for full in [names] if namenodes == 1 else [["nn1"], ["nn2", "nn3"], names]:
        make_active(rig, "nn1")
        refuse_writes(rig, *full)
        if len(full) > namenodes // 2:
            with pytest.raises((ReadOnly, TryAgain), match=r"nn. cannot write to its disk"):
                rig.fs.caller.ask("namenode", MakeFolder(f"/{len(full)}", "ann"), retry_s=6)
            assert rig.report().safe_mode.kind in ("disk-full", "starting")
        else:
            rig.fs.mkdir("/one-is-full")
            assert state_of(rig, "nn1").disk_fault
        assert rig.read("/file") == data
        refuse_writes(rig, *full, refuse=False)
        wait_until(lambda full=full: can_change(rig, f"/after-{len(full)}"))
        wait_until(lambda: not any(state_of(rig, name).disk_fault for name in names))
    assert [rig.cluster.process(name).pid for name in names] == pids
    listing = rig.fs.listdir("/")
    rig.cluster.kill("namenode")
    rig.cluster.start("namenode")
    assert rig.fs.listdir("/") == listing and not any(set_aside_by(rig, name) for name in names)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
def test_a_job_whose_output_cannot_be_stored_fails_and_the_scheduler_carries_on(new_rig):
    rig = new_rig(racks=1, nodes_per_rack=1, namenodes=1)
    scheduler, begun, go = rig.cluster.process("sched1"), rig.dfs.cwd / "begun", rig.dfs.cwd / "go"
    body = f"""
        def mapper(self, _, line):
            Path("{begun}").touch()
            while not Path("{go}").exists():
                time.sleep(0.05)
            yield line, 1
    """
    put(rig.fs, "/input", b"line\n")
    arguments = write_job(rig.dfs.cwd, body), "dfs:///input", "-D", "mapreduce.map.maxattempts=1"
    with rig.dfs.start("run", *arguments, "-o", "/refused") as run:
        wait_until(begun.exists)
        refuse_writes(rig, "nn1")
        go.touch()
        wait_until(lambda: rig.events(AttemptEnded, "scheduler"))
        refuse_writes(rig, "nn1", refuse=False)
        assert b"cannot write to its disk" in run.communicate()[1] and run.returncode == 1
    rig.dfs("run", *arguments, "-o", "/stored")
    assert [job["state"] for job in rig.dfs.json("job", "list")] == ["failed", "succeeded"]
    assert rig.cluster.process("sched1") == scheduler


def test_a_lone_namenode_that_meets_damage_as_it_runs_ends_by_saying_what_to_do(new_rig):
    rig = new_rig(racks=1, nodes_per_rack=1, namenodes=1)
    folder = rig.home.folder_of("nn1")
    (folder / DATABASE_FILE).unlink()
    wait_until(lambda: not rig.home.find("nn1"))
    wait_until(lambda: "CRITICAL" in (folder / "log").read_text())
    assert "`dfs admin restore" in (folder / "log").read_text().splitlines()[-1]
