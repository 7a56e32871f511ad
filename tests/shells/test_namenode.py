"""A lone NameNode's shell: sync the log first, and reply second."""

import asyncio
import errno
import threading
from contextlib import closing

import apsw
import pytest
import pytest_asyncio

from dfswire.cluster.settings import Timers
from dfswire.messages.admin import PING
from dfswire.messages.files import BeginWrite, MakeFolder, Stat
from namenode import server
from namenode.metadata.folder import Folder
from namenode.server import STILL_WORKING

pytestmark = pytest.mark.asyncio


@pytest_asyncio.fixture(autouse=True)
async def namenode(site):
    async with site.running_namenode():
        await site.ask("namenode", PING)
        yield


@pytest.fixture
def before_each_sync(monkeypatch):
    """Takes a function to call before the log is synced."""

    def install(hook, sync_log=Folder.sync_log):
        monkeypatch.setattr(Folder, "sync_log", lambda folder: (hook(), sync_log(folder)))

    return install


async def accepted_wires(site, count):
    wires = [site.wire() for _ in range(count)]
    for wire in wires:
        await wire.send(PING).reply()
    return wires


async def test_no_reply_leaves_before_its_sync(site, before_each_sync):
    """Nor does a read or a refusal, either of which would reveal the change."""
    wires, replied_early = await accepted_wires(site, 3), []
    before_each_sync(lambda: replied_early.append([wire.has_reply() for wire in wires]))
    for wire, request in zip(wires, [MakeFolder("/a", "ann")] * 2 + [Stat("/a")], strict=True):
        wire.send(request)
    assert sorted([(await wire.reply())[0] for wire in wires[:2]]) == [200, 409]
    assert replied_early[:2] == [[False] * 3] * 2  # The edit, and the proof that it is whole.


async def test_requests_that_arrive_together_share_a_sync(site, before_each_sync):
    wires, syncs = await accepted_wires(site, 12), []
    before_each_sync(lambda: syncs.append("sync"))
    for number, wire in enumerate(wires):
        wire.send(MakeFolder(f"/{number}", "ann"))
    assert {(await wire.reply())[0] for wire in wires} == {200}
    assert 2 <= len(syncs) <= 6  # Two, unless the kernel hands some over late.


async def test_a_change_whose_sync_fails_is_not_acknowledged(site, before_each_sync):
    def fail():
        raise OSError(errno.EIO, "Input/output error")

    [wire] = await accepted_wires(site, 1)
    before_each_sync(fail)
    status, _ = await wire.send(MakeFolder("/a", "ann")).reply()
    assert status == 503


async def test_a_retry_with_the_same_id_is_applied_once(site):
    wire, request = site.wire(), MakeFolder("/a", "ann")
    replies = [await wire.send(request, Dfs_Request_Id=id).reply() for id in ("x", "x", "y")]
    assert [status for status, _ in replies] == [200, 200, 409]


async def test_a_backup_has_the_files_and_not_the_writes_under_way(site, tmp_path):
    await site.ask("namenode", MakeFolder("/a", "ann"))
    await site.ask("namenode", BeginWrite("lease", "/draft", "create", "ann"))
    status, backup = await site.wire().send("GET /backup").reply()
    (tmp_path / "backup").write_bytes(backup)
    with closing(apsw.Connection(str(tmp_path / "backup"))) as db:
        names = db.execute("SELECT name FROM inodes WHERE parent").fetchall()
    assert status == 200 and names == [("a",)]


@pytest.mark.parametrize("target", ["/backup", "/image"])
async def test_whoever_waits_for_a_slow_copy_is_told_to_wait_on(site, monkeypatch, target):
    go = threading.Event()

    def held(work):
        return lambda *arguments: (go.wait(60), work(*arguments))

    for name in ("make_backup", "copy_database"):
        monkeypatch.setattr(server, name, held(getattr(server, name)))
    monkeypatch.setattr(server, "SLOWEST_BYTES_PER_S", 1000)
    site.home.timers = Timers(heartbeat_s=0.2, retry_s=0.04)
    wire = site.wire().send(f"GET {target}")
    try:
        for _ in range(2):
            assert await asyncio.to_thread(wire.socket.recv, len(STILL_WORKING)) == STILL_WORKING
    finally:
        go.set()
    status, copy = await wire.reply()
    assert status == 200 and copy.startswith(b"SQLite format 3")
