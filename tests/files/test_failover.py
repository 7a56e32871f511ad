"""Clients of real NameNodes, of which the active one is killed, paused or cut off."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec import msgpack

from dfslab.faults import FAULTY_SEAMS
from dfslab.faults.network import FaultyNetwork
from dfslab.faults.state import Switchboard
from dfswire.errors import NotRunning, Standby, TryAgain
from dfswire.events import WriteEnded
from dfswire.messages.admin import ReadEvents
from dfswire.messages.files import BeginWrite, MakeFolder, Stat
from mrclient import connect
from tests.support.clusters import wait_until
from tests.support.files import put, read
from tests.support.jobs import pairs, write_job
from tests.support.webhdfs import Gateway

SMALL = {"racks": 1, "nodes_per_rack": 1, "replication": 1}


def ended_writes(fs):
    events = (logged.event for logged in fs.ask(ReadEvents(None)))
    return [event.path for event in events if isinstance(event, WriteEnded)]


def test_a_write_goes_on_and_the_deposed_namenode_answers_no_read(new_cluster):
    cluster = new_cluster(**SMALL, chunk_size=1024)
    fs, content = cluster.fs, bytes(range(256)) * 20
    fs.mkdir("/old")
    deposed = fs.caller.locate("namenode")
    with fs.open("/file", "wb") as file:
        file.write(content)
        cluster.pause("active")
        fs.rename("/old", "/new")
        file.write(content)
    assert read(fs, "/file") == 2 * content and cluster.active() != deposed.name

    # The request waits in its socket, and so is among the first things that it sees on waking.
    stat = msgpack.encode(Stat("/old"))
    with closing(fs.caller.open(deposed, "POST", "/rpc/Stat", stat, timeout_s=60)) as exchange:
        cluster.resume("active")
        with pytest.raises(Standby):
            exchange.read()


def test_a_change_whose_reply_died_with_its_namenode_is_applied_once(new_cluster):
    cluster = new_cluster(**SMALL, seams=FAULTY_SEAMS)
    switchboard, active = Switchboard(cluster.home.folder), cluster.active()
    with (
        connect(cluster.home.folder, network=FaultyNetwork(switchboard)) as fs,
        ThreadPoolExecutor() as threads,
    ):
        fs.mkdir("/a")
        switchboard.cut(active, "client", one_way=True)
        renaming = threads.submit(fs.rename, "/a", "/b")
        wait_until(lambda: cluster.fs.exists("/b"))
        cluster.kill(active)
        renaming.result()  # A second rename would find no /a.
        assert fs.listdir("/") == ["b"]


@pytest.mark.full
def test_a_job_a_lease_and_webhdfs_outlive_a_kill_and_a_pause(new_cluster, tmp_path):
    cluster = new_cluster(**SMALL)
    fs, gateway = cluster.fs, Gateway(cluster.dfs)
    script = write_job(
        tmp_path,
        f"""
        def mapper(self, _, line):
            Path({str(tmp_path / "begun")!r}).touch()
            while not Path({str(tmp_path / "go")!r}).exists():
                time.sleep(0.02)
            yield line, 1
        """,
    )
    put(fs, "/in", b"word\n")
    with cluster.dfs.start("run", script, "/in") as job, fs.open("/slow", "wb") as file:
        try:
            file.write(b"kept")
            wait_until((tmp_path / "begun").exists)
            for number, strike in enumerate([cluster.kill, cluster.pause]):
                cluster.start("namenode")
                strike("active")
                assert gateway("PUT", f"/web{number}", "CREATE", b"text").status_code == 201
            # A lease that no one renews runs out, so ours would have by then.
            fs.ask(BeginWrite("unrenewed", "/abandoned", "create", "ann"))
            wait_until(lambda: "/abandoned" in ended_writes(fs))
        finally:
            (tmp_path / "go").touch()
        assert pairs(job.communicate()[0].decode()) == [("word", 1)]
    assert [read(fs, path) for path in ("/slow", "/web0", "/web1")] == [b"kept", b"text", b"text"]


@pytest.mark.full
def test_without_a_majority_nothing_is_acknowledged_and_the_missing_are_named(new_cluster):
    cluster = new_cluster(**SMALL)
    first, second = (name for name in cluster.select("namenode") if name != cluster.active())
    cluster.kill(first, second)
    with pytest.raises(NotRunning, match=f"{first}, {second} are not running"):
        connect(cluster.home.folder)
    with pytest.raises(TryAgain, match=f"{first} is not running.*{second} is not running"):
        cluster.fs.caller.ask("namenode", MakeFolder("/a", "ann"), retry_s=0)

    cluster.kill("namenode")
    assert "No NameNode is active" in cluster.dfs("cluster", "start", first).err
    cluster.start(second)
    cluster.fs.mkdir("/b")
