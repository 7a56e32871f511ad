"""Going back to a backup or a checkpoint, or on from one member, with real members and files."""

import re
import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from dfswire.errors import Damaged, Incompatible
from dfswire.messages.admin import LeaveSafeMode
from dfswire.messages.files import EmptyTrash, ListTrash, MakeFolder, Remove, Stat
from dfswire.messages.nodes import DeleteReplica
from namenode.backup import force_new_log, make_backup, restore_backup
from namenode.metadata import database, founding
from namenode.metadata.checkpoints import checkpoints_in
from namenode.metadata.database import DATABASE_FILE, create_database
from namenode.metadata.folder import LOG_FILE
from tests.namenode.cluster import TIMERS
from tests.namenode.members import MemberCluster
from tests.namenode.rot import write_at
from tests.support.crashes import killed_at


@pytest.fixture
def start(tmp_path):
    made = []

    def start(namenodes=3):
        made.append(cluster := MemberCluster(tmp_path / "home", namenodes))
        cluster.start()
        cluster.run(1)
        return cluster

    yield start
    made[0].crash()


def checkpoint(cluster):
    cluster.compare()
    return checkpoints_in(cluster.folder_of("nn1"))[-1]


def restore(cluster, file):
    cluster.stop()
    replaced = restore_backup(cluster.home, file)
    cluster.start()
    cluster.run_until(cluster.is_whole)
    cluster.run(1)
    return replaced


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != "lock")
    return {file: file.read_bytes() for file in files}


def test_a_restore_renews_the_trash_and_reuses_no_inode_id(start, tmp_path):
    cluster = start()
    cluster.put("/trashed")
    cluster.ask(Remove("/trashed"))
    cluster.run(TIMERS.trash_s // 10)
    make_backup(checkpoint(cluster), tmp_path / "backup")
    cluster.ask(MakeFolder("/newer", "ann"))
    forgotten_id = cluster.ask(Stat("/newer")).id
    replaced = restore(cluster, tmp_path / "backup")
    cluster.make_active("nn3")
    cluster.run(1)
    cluster.ask(MakeFolder("/newer", "ann"))
    assert cluster.ask(Stat("/newer")).id > forgotten_id
    [entry] = cluster.ask(ListTrash())
    assert entry.expires - cluster.clock.wall_s() > 0.95 * TIMERS.trash_s
    assert (replaced / DATABASE_FILE).exists()
    assert len(list(tmp_path.glob(f"home/*/replaced-*/{LOG_FILE}"))) == 3


def test_a_restored_log_is_the_newer_though_the_date_is_wrong(start, monkeypatch):
    cluster = start()
    file, old_log = checkpoint(cluster), cluster.active.raft.office.log
    monkeypatch.setattr(founding, "time", SimpleNamespace(time_ns=lambda: 0))
    restore(cluster, file)
    assert cluster.active.raft.office.log == old_log + 1


def test_a_foreign_or_damaged_backup_is_refused_and_moves_nothing(start, tmp_path):
    cluster = start()
    sound = checkpoint(cluster).read_bytes()
    cluster.stop()
    create_database(tmp_path / "foreign", "theirs", "root", 0)
    (tmp_path / "torn").write_bytes(sound[:9000])
    (tmp_path / "empty").touch()
    for name, offset, byte in (("rotten", 9000, 1), ("older", 63, 2), ("unsummed", 20, 0)):
        (tmp_path / name).write_bytes(sound)
        write_at(tmp_path / name, offset, bytes([byte]))
    before = contents(tmp_path)
    for name in ("foreign", "torn", "empty", "rotten", "older", "unsummed"):
        with pytest.raises(Incompatible if name == "foreign" else Damaged) as refusal:
            restore_backup(cluster.home, tmp_path / name)
        assert refusal.value.filename == str(tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.full
def test_a_restore_that_is_killed_at_any_step_loses_nothing_and_can_be_given_again(start, tmp_path):
    cluster = start()
    cluster.ask(MakeFolder("/older", "ann"))
    backup = shutil.copy(checkpoint(cluster), tmp_path / "backup")
    cluster.ask(MakeFolder("/newer", "ann"))
    cluster.stop()
    home, cluster.nodes = cluster.home, {}
    before = shutil.copytree(home.folder, tmp_path / "before")
    kept = {content for file, content in contents(before).items() if file.name == DATABASE_FILE}
    for step in count():
        shutil.rmtree(home.folder)
        shutil.copytree(before, home.folder)
        was_killed = killed_at(step, lambda: restore_backup(home, backup), calls=["rename"])
        assert kept <= set(contents(home.folder).values())
        restore(cluster, backup)
        assert cluster.names() == ["older"]
        cluster.crash()
        if not was_killed:
            break
    assert step >= 11


def test_a_lone_namenode_names_its_newest_sound_checkpoint(start):
    cluster = start(namenodes=1)
    folder = cluster.folder_of("nn1")
    assert checkpoints_in(folder)
    replica = cluster.put("/a")
    cluster.stop()
    cluster.start()
    cluster.ask(MakeFolder("/b", "ann"))
    cluster.stop()
    *_, sound, rotten = checkpoints_in(folder)
    for file in (rotten, folder / DATABASE_FILE):
        write_at(file, 9000, b"rot")
    before = contents(folder)
    with pytest.raises(Damaged, match="Nothing was changed") as refusal:
        cluster.start()
    named = Path(re.search("`dfs admin restore (.*)`", str(refusal.value))[1])
    assert named == sound and contents(folder) == before
    restore(cluster, named)
    assert cluster.names() == ["a"] and cluster.replicas("/a") == [replica]


def test_an_append_that_outlives_a_stop_spares_the_tail_that_its_checkpoint_names(start):
    cluster = start(namenodes=1)
    tail = cluster.put("/log")
    write = cluster.begin("/log", "append")
    write.send(10)
    cluster.stop()
    file = checkpoints_in(cluster.folder_of("nn1"))[-1]
    cluster.start()
    cluster.run(1)
    write.finish()
    cluster.ask(EmptyTrash())
    cluster.run(3)
    restore(cluster, file)
    assert cluster.replicas("/log") == [tail] and len(cluster.holders("/log")) == 3


def test_a_checkpoint_that_would_fill_the_disk_is_not_made(start, monkeypatch):
    cluster = start(namenodes=1)
    folder = cluster.folder_of("nn1") / "checkpoints"
    before = contents(folder)
    monkeypatch.setattr(database, "SPARE_BYTES", shutil.disk_usage(folder).total)
    cluster.compare()
    cluster.ask(MakeFolder("/a", "ann"))
    cluster.stop()
    assert contents(folder) == before


def test_a_forced_member_keeps_all_its_edits_and_collects_nothing_that_it_missed(start):
    cluster = start()
    cluster.make_active("nn1")
    cluster.compare()
    unsaved = cluster.put("/unsaved")
    write = cluster.begin("/finished-without-it")
    write.send(100)
    cluster.crash("nn3")
    write.finish()
    cluster.put("/missed")
    cluster.crash()
    replicas = cluster.all_replicas()
    force_new_log(cluster.home, "nn3")
    cluster.start("nn3")
    cluster.run(2)
    assert cluster.names() == ["unsaved"] and cluster.replicas("/unsaved") == [unsaved]
    assert cluster.ask(LeaveSafeMode()) == 2
    cluster.start("nn1", "nn2")
    cluster.run(TIMERS.lease_s + 2)
    assert cluster.is_whole() and len(cluster.names("/lost+found")) == 2
    assert cluster.all_replicas() == replicas and not cluster.orders(DeleteReplica)
