"""An operator's commands for the NameNodes, and folders that are wiped under running daemons."""

import shutil
from pathlib import Path

import pytest

from dfslab.local import cluster as local_cluster
from dfslab.local.members import Survey
from dfslab.local.processes import state_of
from dfslab.local.status import cluster_status
from dfswire.errors import AlreadyExists
from dfswire.platform.locks import ADDRESS_FILE
from namenode.metadata.checkpoints import checkpoints_in
from namenode.metadata.folder import LOG_FILE
from tests.support.clusters import wait_until
from tests.support.files import put, read

SMALL = {"racks": 1, "nodes_per_rack": 1, "replication": 1}


def roles(cluster):
    return sorted(str(member.role) for member in cluster_status(cluster.home).namenodes)


def test_daemons_take_back_their_wiped_folders_and_can_still_be_stopped(new_cluster):
    cluster = new_cluster(**SMALL)
    home, active = cluster.home, cluster.active()
    before = {name: cluster.process(name) for name in home.processes()}
    put(cluster.fs, "/file", b"text")
    wiped = active, cluster.active("scheduler"), "web"
    for name in wiped:
        shutil.rmtree(home.folder_of(name))
    (home.folder_of("r1n1") / ADDRESS_FILE).write_bytes(b"\xff")
    assert read(cluster.fs, "/file") == b"text"
    wait_until(lambda: {name: cluster.process(name) for name in before} == before)
    wait_until(lambda: roles(cluster) == ["active", "standby", "standby"])
    assert all("announced again" in (home.folder_of(name) / "log").read_text() for name in wiped)

    cluster.pause("r1n1")  # So it cannot take its folder back.
    shutil.rmtree(home.folder_of("r1n1"))
    cluster.down()
    assert {state_of(process) for process in before.values()} == {"stopped"}


@pytest.mark.full
def test_daemons_end_when_their_whole_cluster_is_removed(new_cluster, tmp_path):
    cluster = new_cluster(**SMALL, namenodes=1)
    processes = [cluster.process(name) for name in cluster.home.processes()]
    cluster.home.folder.rename(tmp_path / "gone")
    try:
        wait_until(lambda: {state_of(process) for process in processes} == {"stopped"})
        assert not cluster.home.folder.exists()
    finally:
        (tmp_path / "gone").rename(cluster.home.folder)


@pytest.mark.full
def test_status_failover_and_the_word_active(new_cluster):
    cluster = new_cluster(**SMALL)
    dfs = cluster.dfs
    assert "nn3 is active" in dfs("admin", "failover", "nn3").err
    assert "no NameNode called r1n1" in dfs.refuses("admin", "failover", "r1n1")
    wait_until(lambda: roles(cluster) == ["active", "standby", "standby"])
    status = dfs.json("cluster", "status")
    members = status["namenodes"]
    assert [(each["name"], each["role"], Path(each["data_dir"]).name) for each in members] == [
        ("nn1", "standby", "namenode"),
        ("nn2", "standby", "nn2"),
        ("nn3", "active", "nn3"),
    ]
    assert status["namenode"] == {key: members[2][key] for key in ("process", "pid", "url")}
    assert status["namenode"]["pid"] == cluster.process("namenode").pid

    assert "nn1 is active, in place of nn3" in dfs("admin", "failover").err
    assert "Killed nn1." in dfs("cluster", "kill", "active").err
    assert "nn1 is not a standby" in dfs.refuses("admin", "failover", "nn1")
    dfs("cluster", "start", "active")
    assert roles(cluster) == ["active", "standby", "standby"]


@pytest.mark.full
def test_the_number_of_namenodes_changes_under_a_running_client(new_cluster, monkeypatch):
    cluster = new_cluster(**SMALL, namenodes=1)
    fs, folder = cluster.fs, cluster.home.folder
    put(fs, "/file", b"text")
    (folder / "nn4").mkdir()
    (folder / "nn4/thesis").touch()
    with pytest.raises(AlreadyExists, match="move it away"):
        cluster.up(5)
    shutil.rmtree(folder / "nn4")

    cluster.dfs("cluster", "up", "--namenodes", 5)
    assert roles(cluster) == ["active", *["standby"] * 4]
    cluster.hand_over("nn5")
    cluster.kill("nn1")
    put(fs, "/more", b"more")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(local_cluster.LocalCluster, "_dismiss_namenodes", interrupt)
        cluster.up(3)
    assert Survey(cluster.home).leader.roster.voters == ["nn1", "nn2", "nn3"]
    cluster.down()
    cluster.up()
    assert roles(cluster) == ["active", *["standby"] * 4]

    leaver = cluster.process("nn2")
    cluster.up(1)
    assert roles(cluster) == ["active"] and state_of(leaver) == "stopped"
    assert not [*folder.glob("nn*"), *folder.glob("sched?")]
    assert [read(fs, path) for path in ("/file", "/more")] == [b"text", b"more"]


def test_a_young_cluster_stops_with_a_checkpoint_on_each_namenode(new_cluster):
    cluster = new_cluster(**SMALL)
    cluster.down()
    assert all(checkpoints_in(cluster.home.folder_of(name)) for name in ("nn1", "nn2", "nn3"))


@pytest.mark.full
def test_the_last_namenode_is_sound_before_its_peers_are_deleted(new_cluster):
    cluster = new_cluster(**SMALL)
    put(cluster.fs, "/file", b"text")
    folder = cluster.home.folder_of("nn1")
    with open(folder / LOG_FILE, "r+b") as log:  # A running NameNode never reads this again.
        log.write(b"rot")
    assert "safe mode" not in cluster.dfs("cluster", "up", "--namenodes", 1).err
    wait_until(lambda: checkpoints_in(folder))
    cluster.kill("nn1")
    cluster.up()
    assert read(cluster.fs, "/file") == b"text"


@pytest.mark.full
def test_up_says_why_no_namenode_can_be_active_and_force_goes_on_with_one(new_cluster):
    cluster = new_cluster(**SMALL)
    dfs = cluster.dfs
    put(cluster.fs, "/file", b"text")
    assert "nothing needs forcing" in dfs.refuses("admin", "failover", "--force")
    survivor = cluster.hand_over("nn2")[1]
    cluster.down()
    for name in ("nn1", "nn3"):
        shutil.rmtree(cluster.home.folder_of(name))
    refusal = dfs.refuses("cluster", "up")
    assert "nn1: it has no metadata" in refusal and "nn3: it has no metadata" in refusal
    assert "dfs admin failover --force" in refusal and cluster.home.is_down()

    assert f"{survivor}'s" in dfs("admin", "failover", "--force").err
    cluster.up()
    assert roles(cluster) == ["active", "standby", "standby"]
    assert read(cluster.fs, "/file") == b"text"
