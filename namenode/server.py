"""The NameNode's shell: it carries requests and replies to the member, and does its slow chores."""

import asyncio
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import apsw
from aiohttp import web

from dfswire.access.credentials import digest_of, require_current
from dfswire.clock import Clock
from dfswire.cluster.home import ClusterHome
from dfswire.errors import DfsError, TryAgain
from dfswire.messages import (
    Request,
    accounts,
    admin,
    coding,
    files,
    jobs,
    namenodes,
    nodes,
    snapshots,
)
from dfswire.messages.accounts import ADMINISTRATOR, Principal
from dfswire.messages.namenodes import Addresses, Appended, AppendEdits, RequestVote, Vote
from dfswire.platform.fsync import sync_path
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import credential_in, run_until_stopped, until_next
from dfswire.rpc.aiohttp_server import listening, make_app
from dfswire.rpc.client import Caller
from dfswire.rpc.connections import blaming
from dfswire.rpc.gate import Gate
from dfswire.rpc.network import Network
from namenode.active import Active, Call
from namenode.backup import make_backup
from namenode.consensus.roster import seat_of
from namenode.links import SLOWEST_BYTES_PER_S, Link
from namenode.member import Member
from namenode.metadata.accounts import keyring_in, version_in
from namenode.metadata.checkpoints import checkpoints_in, keep_checkpoint, make_checkpoint
from namenode.metadata.database import check_database, copy_database, damage_in, pin_database
from namenode.metadata.folder import Folder, draft_folder
from namenode.metadata.upgrade import upgrade_cluster

log = logging.getLogger(__name__)

STILL_WORKING = b"HTTP/1.1 100 Continue\r\n\r\n"
"""Sent before a slow response. `http.client` passes over it, and its timeout starts afresh."""

HELD_UP = "its database cannot be saved or copied until whoever is reading that file has finished"
GATHER_EDITS_S = 0.03
USERS_TURNS = 8
"""So many of one user's requests are in line at once, so that no one waits behind a flood."""
REQUESTS = [
    kind
    for module in (namenodes, files, nodes, jobs, admin, accounts, snapshots, coding)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Request) and kind.__module__ == module.__name__
]


async def serve(home: ClusterHome, name: str, clock: Clock, network: Network) -> None:
    with sole_use_of(home.folder_of(name)):
        upgrade_cluster(home, name)
        gate = Gate(caller := Caller(home, name, network))
        shell = _Shell(caller, gate, clock)
        app = make_app(gate, REQUESTS, shell.answer)
        app.router.add_get("/image", shell.send_image)
        app.router.add_get("/backup", shell.send_backup)
        async with listening(app, home, name):
            await run_until_stopped(shell.run())
        await shell.close()


class _Shell:
    """The I/O around a member, which is called only on the event loop."""

    def __init__(self, caller: Caller, gate: Gate, clock: Clock) -> None:
        home = caller.home
        self._caller = caller
        self._gate = gate
        self._loop = asyncio.get_running_loop()
        self._folder = Folder(home.folder_of(caller.name), home.settings.cluster_id)
        self._links: dict[str, Link] = {}
        self._turns = defaultdict[int, asyncio.Semaphore](lambda: asyncio.Semaphore(USERS_TURNS))
        self._has_news = asyncio.Event()
        self._chores = asyncio.TaskGroup()
        self._checkpoint: asyncio.Task[tuple[Path, int] | Exception] | None = None
        self._last_turn_s = time.monotonic()
        self._condition = ""
        self._shared_in: Active | None = None
        self._folder.clear_drafts()
        self.member = Member(caller.name, self._folder, home.settings, clock, Random(), self)
        self.member.raft.seats_in_settings = len(home.seats())
        if home.addresses:  # Or a lone voter of an older log would serve until it met another.
            self.member.store.yield_to_newer_log(home.addresses.read().version[0])

    async def run(self) -> None:
        try:
            async with self._chores:
                self._chores.create_task(self._tick_for_ever())
                await self._work_for_ever()
        except ExceptionGroup as failures:  # So that the last line of the log says what to do.
            raise failures.exceptions[0] from None

    async def close(self) -> None:
        self.member.close()
        is_alone = self.member.raft.log.roster.voters == [self.member.name]
        if is_alone or not (checkpoints_in(self._folder.path) or self.member.store.needs_copy):
            await self._loop.shutdown_default_executor()  # A checkpoint may be under way.
            keep_checkpoint(self._folder.path)

    async def _work_for_ever(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            while self.member.work():
                await asyncio.sleep(0)

    async def _tick_for_ever(self) -> None:
        period_s = self._caller.home.timers.heartbeat_s / 4
        while True:
            self._last_turn_s = time.monotonic()
            pause_s = self.member.tick()
            if self.member.active:  # Its own tick may be due in a moment, when nothing wakes it.
                self.member.active.tick_soon()
            if self.member.raft.leader in (None, self.member.name):
                self._has_news.set()  # A standby has news whenever its leader calls.
            self._log_condition()
            self._publish_addresses()
            with self.member.store.coping():
                self._share_keyring()
            await asyncio.sleep(min(pause_s, until_next(period_s)))

    def _log_condition(self) -> None:
        member, raft = self.member, self.member.raft
        role = f"{raft.leader or 'no one'} is active in term {raft.office.term}"
        held_up = HELD_UP if member.store.image and member.store.image.is_held_up else ""
        condition = "; ".join(
            filter(None, (role, member.store.lacks, member.store.disk_fault, held_up))
        )
        if condition != self._condition:
            log.info("%s", condition)
            self._condition = condition

    def _publish_addresses(self) -> None:
        """Only what is committed, since no one ever goes back to an older version."""
        book, raft = self._caller.home.addresses, self.member.raft
        if book and raft.leader:
            roster = raft.log.roster_at(raft.committed)
            if any(seat.port for seat in roster.seats):
                book.learn(Addresses.of(roster, raft.office, raft.leader))

    def _share_keyring(self) -> None:
        """Spare the gate from asking, which it could not do with a token that it has yet to learn.

        Only between batches is all that the core holds committed.
        """
        gate, active, image = self._gate, self.member.active, self.member.store.image
        if gate.home.machine is None:
            return
        if active and active.core and active.batch is None:
            gate.keyring, self._shared_in = active.core.keyring, active
        elif not active and image and version_in(image.db) > gate.keyring.version:
            gate.keyring = keyring_in(image.db)

    def _respond(self, outcome: asyncio.Future[object], reply: object) -> None:
        _settle(outcome, reply)
        if not isinstance(reply, Exception):
            self._share_keyring()

    def _speaks_for_core(self) -> bool:
        """Whether the gate has the keyring of the active NameNode, as it was last committed."""
        return self._is_active() and self._shared_in is self.member.active is not None

    def _is_active(self) -> bool:
        raft = self.member.raft
        return raft.is_leader and raft.has_heard_from_majority(within_timeouts=1)

    async def answer(self, request: Request[Any], request_id: str, who: Principal) -> object:
        require_current(keyring := self._gate.keyring, who)
        match request:
            case AppendEdits() | RequestVote():
                self._has_news.set()
                return self.member.receive(request)
            case namenodes.IsActive():
                return self._is_active()
            # At once, since a standby may need it to admit the next request of this very leader.
            case accounts.GetKeyring(known, or_copy) if or_copy or self._speaks_for_core():
                return None if digest_of(keyring) == known else keyring
            case accounts.Certify() if self._gate.home.machine:
                has_seat = bool(seat_of(self.member.raft.log.roster, who.name))
                return self._gate.identity.certify(request, keyring, has_seat)
            case namenodes.GetNameNodeState():
                return self.member.state()
        async with self._turns[who.uid] if who.uid else nullcontext():
            outcome: asyncio.Future[object] = self._loop.create_future()
            self.member.submit(Call(request, request_id, partial(self._respond, outcome), who))
            self._has_news.set()
            return await outcome

    # What the member asks for.

    def send(self, name: str, request: RequestVote | AppendEdits) -> None:
        if name not in self._links:
            deliver = partial(self._from_thread, partial(self._hear_reply, name))
            self._links[name] = Link(self._caller, name, deliver, self._is_busy_leader)
        self._links[name].requests.put(request)

    def _from_thread(self, action: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # The event loop has closed.
            self._loop.call_soon_threadsafe(action, *arguments)

    def _hear_reply(
        self, name: str, request: RequestVote | AppendEdits, reply: Vote | Appended | None
    ) -> None:
        """A member is sent nothing more until its reply is taken. So if the majority was reached
        without it, the reply waits a moment, and its next request and sync serve many edits.
        """
        if isinstance(reply, Appended) and self.member.raft.has_done_without(name, request):
            self._loop.call_later(GATHER_EDITS_S, self._take_reply, name, request, reply)
        else:
            self._take_reply(name, request, reply)

    def _take_reply(
        self, name: str, request: RequestVote | AppendEdits, reply: Vote | Appended | None
    ) -> None:
        self.member.take_reply(name, request, reply)
        self._has_news.set()

    def _is_busy_leader(self) -> bool:
        is_hung = time.monotonic() - self._last_turn_s > self._caller.home.timers.stall_s
        return self.member.raft.is_leader and not is_hung

    def copy_image(self, name: str) -> None:
        self._chores.create_task(self._copy_image(name))

    async def _copy_image(self, name: str) -> None:
        try:
            await asyncio.to_thread(self._download_image, name)
        except (OSError, apsw.Error) as error:
            log.warning("cannot copy the database of %s: %s", name, error)
            self.member.take_copy(succeeded=False)
        else:
            self.member.take_copy(succeeded=True)
        with suppress(OSError):
            self._folder.copy_path.unlink()  # One that was not taken must not keep its room.
        self._has_news.set()

    def _download_image(self, name: str) -> None:
        home, peer, copy = self._caller.home, self._caller.locate(name), self._folder.copy_path
        with (
            closing(self._caller.open(peer, "GET", "/image", timeout_s=home.timers.retry_s)) as got,
            open(copy, "wb") as file,
            blaming(peer),
        ):
            shutil.copyfileobj(got.response(), file)
        sync_path(copy)
        check_database(copy, home.settings.cluster_id)

    def make_checkpoint(self) -> None:
        self._checkpoint = self._chores.create_task(
            self._make_checkpoint(pin_database(self._folder.image_path))
        )

    async def _make_checkpoint(self, pinned: apsw.Connection) -> tuple[Path, int] | Exception:
        try:
            path, digest = await asyncio.to_thread(make_checkpoint, pinned, self._folder.path)
        except (OSError, apsw.Error) as error:
            log.warning("cannot make a checkpoint: %s", error)
            self.member.take_digest(error)
            return error
        self.member.take_digest(digest)
        return path, digest.index

    # Copies of the database, for others.

    async def send_image(self, http: web.Request) -> web.StreamResponse:
        def copy_image(copy: Path) -> None:
            with closing(pin_database(self._folder.image_path)) as pinned:
                copy_database(pinned, copy)

        try:
            with self._keeping_waiting(http):
                return await self._send_copy(http, copy_image)
        except (OSError, apsw.Error) as error:
            self._loop.call_soon(self._chores.create_task, self._report(error))
            raise TryAgain(f"{self.member.name} cannot copy its database ({error})") from None

    async def _report(self, error: Exception) -> None:
        self.member.take_fault(error)

    async def send_backup(self, http: web.Request) -> web.StreamResponse:
        index = await self.answer(namenodes.TakeCheckpoint(), "", ADMINISTRATOR)
        with self._keeping_waiting(http):
            made = await asyncio.shield(self._checkpoint) if self._checkpoint else None
            if isinstance(made, Exception) and not damage_in(made):
                raise DfsError(f"{self.member.name} cannot make a checkpoint: {made}")
            if not isinstance(made, tuple) or made[1] != index:
                raise TryAgain(f"{self.member.name} could not make a checkpoint; see its log")
            return await self._send_copy(http, partial(make_backup, made[0]))

    @contextmanager
    def _keeping_waiting(self, http: web.Request) -> Iterator[None]:
        """A copy of a large database outlasts the caller's patience, and so would each retry.

        The caller is told to wait on, but no longer than the size explains: the disk may be hung.
        """
        pause_s = self._caller.home.timers.retry_s / 4
        longest_s = 0.0
        with suppress(OSError):  # The copying meets that too, and deals with it.
            longest_s = self._folder.image_path.stat().st_size / SLOWEST_BYTES_PER_S

        async def reassure() -> None:
            for _ in range(int(longest_s / pause_s)):
                await asyncio.sleep(pause_s)
                if http.transport and not http.transport.is_closing():
                    http.transport.write(STILL_WORKING)

        reassuring = asyncio.create_task(reassure())
        try:
            yield
        finally:
            reassuring.cancel()

    async def _send_copy(
        self, http: web.Request, make: Callable[[Path], None]
    ) -> web.StreamResponse:
        with draft_folder(self._folder.path) as draft:
            await asyncio.to_thread(make, copy := draft / "copy")
            # The copy may hold a signing key from after the caller was revoked.
            who = await self._gate.identify_async(credential_in(http.headers.get))
            if who.id and (image := self.member.store.image):
                require_current(keyring_in(image.db), who)
            # The open file outlives its name, and aiohttp closes it once it is sent.
            return web.Response(body=open(copy, "rb"))


def _settle(outcome: asyncio.Future[object], reply: object) -> None:
    if outcome.cancelled():
        return
    if isinstance(reply, Exception):
        outcome.set_exception(reply)
    else:
        outcome.set_result(reply)
