"""The NameNode's shell: commit first, reply second, and stop if the disk fails."""

import os
import sqlite3
from contextlib import closing

import pytest
import pytest_asyncio

from dfswire.messages.admin import PING
from dfswire.messages.files import BeginWrite, MakeFolder, Stat
from namenode.metadata.database import DATABASE_FILE, open_database

pytestmark = pytest.mark.asyncio


class WatchedDatabase:
    """The real connection, with a call before each commit that has something to write."""

    def __init__(self, db):
        self._db, self._committed_changes = db, db.total_changes
        self.before_commit = lambda: None

    def __getattr__(self, name):
        return getattr(self._db, name)

    def commit(self):
        if self._db.total_changes != self._committed_changes:
            self.before_commit()
        self._db.commit()
        self._committed_changes = self._db.total_changes


@pytest_asyncio.fixture
async def db(site, home, monkeypatch):
    """Of a running NameNode."""
    path = home.folder_of("namenode") / DATABASE_FILE
    with closing(WatchedDatabase(open_database(path, home.settings.cluster_id))) as db:
        monkeypatch.setattr("namenode.server.open_database", lambda *_: db)
        async with site.running_namenode():
            yield db


@pytest.fixture
def exits(monkeypatch):
    """The statuses with which the NameNode has tried to end the test's process."""
    statuses = []

    def end(status):
        statuses.append(status)
        raise RuntimeError("the process would have ended here")

    monkeypatch.setattr(os, "_exit", end)
    return statuses


async def accepted_wires(site, count):
    wires = [site.wire() for _ in range(count)]
    for wire in wires:
        await wire.send(PING).reply()
    return wires


def names_in(database):
    with closing(sqlite3.connect(database)) as other:
        return [name for (name,) in other.execute("SELECT name FROM inodes WHERE parent")]


async def test_no_reply_leaves_before_its_commit(site, home, db):
    """Nor does a read or a refusal, either of which would reveal the change."""
    wires, replied_early = await accepted_wires(site, 3), []
    db.before_commit = lambda: replied_early.append([wire.has_reply() for wire in wires])
    for wire, request in zip(wires, [MakeFolder("/a", "ann")] * 2 + [Stat("/a")], strict=True):
        wire.send(request)
    assert sorted([(await wire.reply())[0] for wire in wires[:2]]) == [200, 409]
    assert names_in(home.folder_of("namenode") / DATABASE_FILE) == ["a"]
    assert replied_early == [[False, False, False]]


async def test_requests_that_arrive_together_share_a_commit(site, db):
    wires, commits = await accepted_wires(site, 12), []
    db.before_commit = lambda: commits.append("commit")
    for number, wire in enumerate(wires):
        wire.send(MakeFolder(f"/{number}", "ann"))
    assert {(await wire.reply())[0] for wire in wires} == {200}
    assert 1 <= len(commits) <= 3  # One, unless the kernel hands some over late.


async def test_a_failed_commit_stops_the_server_before_it_replies(site, exits, db):
    def fail():
        raise sqlite3.OperationalError("disk I/O error")

    [wire] = await accepted_wires(site, 1)
    db.before_commit = fail
    wire.send(MakeFolder("/a", "ann"))
    await site.until(lambda: exits or wire.has_reply())
    assert exits[:1] == [1] and not wire.has_reply()


async def test_a_failed_write_stops_the_server(site, exits, db):
    db.execute("PRAGMA query_only = ON")
    await site.wire().send(MakeFolder("/a", "ann")).reply()
    assert exits == [1]


async def test_a_retry_with_the_same_id_is_applied_once(site, db):
    wire, request = site.wire(), MakeFolder("/a", "ann")
    replies = [await wire.send(request, Dfs_Request_Id=id).reply() for id in ("x", "x", "y")]
    assert [status for status, _ in replies] == [200, 200, 409]


async def test_a_backup_has_the_files_and_not_the_writes_under_way(site, db, tmp_path):
    await site.ask("namenode", MakeFolder("/a", "ann"))
    await site.ask("namenode", BeginWrite("lease", "/draft", "create", "ann"))
    status, backup = await site.wire().send("GET /backup").reply()
    (tmp_path / "backup").write_bytes(backup)
    assert status == 200 and names_in(tmp_path / "backup") == ["a"]
