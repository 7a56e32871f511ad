"""The NameNode's shell: it carries requests to the core, commits, and only then replies."""

import asyncio
import logging
import os
import sqlite3
import tempfile
from pathlib import Path
from random import Random
from typing import Any, NoReturn

from aiohttp import web

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.messages import Request
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import run_until_stopped
from dfswire.rpc.aiohttp_server import listening, make_app
from namenode.backup import make_backup
from namenode.core import NameNodeCore
from namenode.metadata.database import DATABASE_FILE, open_database, reserve_log_space

log = logging.getLogger(__name__)


async def serve(home: ClusterHome, clock: Clock) -> None:
    folder = home.folder_of(NAMENODE)
    with sole_use_of(folder):
        db = open_database(folder / DATABASE_FILE, home.settings.cluster_id)
        reserve_log_space(folder / DATABASE_FILE)
        core = NameNodeCore(db, home.settings, clock, Random())
        shell = _Shell(core, db, folder)
        app = make_app(home, NAMENODE, core.handlers, shell.answer)
        app.router.add_get("/backup", shell.send_backup)
        async with listening(app, home, NAMENODE):
            await run_until_stopped(shell.tick_for_ever())
        db.close()


class _Shell:
    """The I/O around the core: it holds back each reply until its change is on the disk."""

    def __init__(self, core: NameNodeCore, db: sqlite3.Connection, folder: Path) -> None:
        self._core = core
        self._db = db
        self._folder = folder
        self._next_commit: asyncio.Event | None = None

    async def answer(self, request: Request[Any], request_id: str) -> object:
        try:
            return self._core.handle(request, request_id)
        except sqlite3.Error:
            _halt()
        finally:
            # Reads and refusals wait too, since they may reveal another request's change.
            await self._committed()

    async def tick_for_ever(self) -> None:
        while True:
            try:
                more = self._core.tick()
            except sqlite3.Error:
                _halt()
            await self._committed()
            await asyncio.sleep(0 if more else self._core.tick_s)

    async def send_backup(self, http: web.Request) -> web.StreamResponse:
        with tempfile.TemporaryDirectory(prefix="backup-", dir=self._folder) as scratch:
            backup = Path(scratch, DATABASE_FILE)
            with self._core.taking_backup():
                await self._committed()
                await asyncio.to_thread(make_backup, self._folder / DATABASE_FILE, backup)
            # The open file outlives its name, and aiohttp closes it once it is sent.
            return web.Response(body=open(backup, "rb"))

    async def _committed(self) -> None:
        """Group commit: all requests handled in one turn of the event loop share one sync."""
        if self._next_commit is None:
            self._next_commit = asyncio.Event()
            asyncio.get_running_loop().call_soon(self._commit, self._next_commit)
        await self._next_commit.wait()

    def _commit(self, done: asyncio.Event) -> None:
        self._next_commit = None
        try:
            self._db.commit()
        except sqlite3.Error:
            _halt()
        done.set()


def _halt() -> NoReturn:
    """Stop the process. Memory is ahead of the disk, so a reply might not survive a restart."""
    log.critical("the metadata cannot be read or written; stopping", exc_info=True)
    os._exit(1)
