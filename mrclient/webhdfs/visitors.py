"""Whom the `web` process is serving, for WebHDFS and the dashboard alike.

It checks no permissions. Each account gets a client of its own, which calls the cluster with a
credential delegated from that account's, so the cluster refuses whatever it would refuse the user.
Each also gets threads and limits of its own, so that one user's requests hold up no other's.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache, partial
from typing import TypeVar

from aiohttp import web

from dfswire.access.credentials import delegate
from dfswire.errors import BadRequest, PermissionDenied, TryAgain, Unauthorized
from dfswire.messages.accounts import ADMINISTRATOR, Keyring, Principal
from dfswire.rpc.acceptor import admit
from dfswire.rpc.client import Caller
from dfswire.rpc.gate import REFRESH_EVERY_S, Gate
from dfswire.text import format_size
from mrclient.files.filesystem import FileSystem
from mrclient.files.writer import MAX_BUFFERED_BYTES, FileWriter

T = TypeVar("T")

MAX_VISITORS = 256
"""Past this many, the one who came longest ago is forgotten, and that one's threads end."""
MAX_NAMES_PER_VISITOR = 16
"""An administrator may act under any name. The clients of the latest few are kept."""
MAX_THREADS = 96
MAX_THREADS_PER_USER = 8
MAX_UPLOADS = 32
"""Each holds chunks in memory until they are sealed."""
MAX_UPLOADS_PER_USER = 4


class Uploads:
    """Who is uploading. The second half of the slots is kept for those who have none."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._count_by_uid = Counter[int]()
        self._one_ended = asyncio.Event()

    @asynccontextmanager
    async def slot_for(self, who: Principal) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._patience_s):
                while not self._has_room_for(who):
                    self._one_ended.clear()
                    await self._one_ended.wait()
        except TimeoutError:
            raise TryAgain(
                f"`web` takes at most {MAX_UPLOADS} uploads at once, and {MAX_UPLOADS_PER_USER} of "
                "one user's, or only one while it is half full"
            ) from None
        self._count_by_uid[who.uid] += 1
        try:
            yield
        finally:
            self._count_by_uid[who.uid] -= 1
            self._one_ended.set()

    def _has_room_for(self, who: Principal) -> bool:
        own, total = self._count_by_uid[who.uid], self._count_by_uid.total()
        if who.is_administrator or not own:
            return total < MAX_UPLOADS
        return own < MAX_UPLOADS_PER_USER and total < MAX_UPLOADS // 2


class Visitor:
    """One account's client of the cluster, and its share of this process."""

    def __init__(self, who: Principal, fs: FileSystem, uploads: Uploads) -> None:
        self.who, self.fs = who, fs
        is_user = not who.is_administrator
        self.threads = ThreadPoolExecutor(MAX_THREADS_PER_USER if is_user else MAX_THREADS)
        self.fs_as = lru_cache(MAX_NAMES_PER_VISITOR)(fs.as_user)
        self.upload_slot = partial(uploads.slot_for, who)

    async def in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)

    def require_modest(self, writer: FileWriter) -> None:
        """A writer holds a whole chunk in memory, and whoever writes chooses its size."""
        most = max(MAX_BUFFERED_BYTES, self.fs.caller.home.settings.chunk_size)
        if writer.chunk_size > most and not self.who.is_administrator:
            raise BadRequest(
                f"chunks over {format_size(most)} are too big for `web`; use `dfs put`"
            )


class Visitors:
    """Tells whose a signed credential is, and keeps a `Visitor` for each account that comes."""

    def __init__(self, gate: Gate, caller: Caller) -> None:
        self.gate = gate
        self._caller = caller
        self._uploads = Uploads(caller.home.timers.retry_s)
        self._visitor_for = lru_cache(MAX_VISITORS)(self._new_visitor)
        self._being_served: dict[int, tuple[web.BaseRequest, Principal]] = {}
        self._next_look: asyncio.TimerHandle | None = None

    async def signed_for(
        self, credential_hash: str, is_signed: Callable[[Keyring, Principal], bool]
    ) -> Principal | None:
        """The account, if a signature for it holds. Another `web` may have just made that."""

        def known() -> Principal | None:
            who = self._account(credential_hash)
            return who if who and is_signed(self.gate.keyring, who) else None

        if known_now := known():
            return known_now
        await self.gate.refreshed()
        return known()

    @contextmanager
    def serving(self, http: web.BaseRequest, who: Principal) -> Iterator[Visitor]:
        """Every request is answered within this. It is cut off if its account is revoked."""
        self._require_welcome(who)
        admit(http, who)
        credential = "" if who.is_administrator else delegate(self.gate.keyring, who)
        self._being_served[id(http)] = http, who
        self._look_soon()
        try:
            yield self._visitor_for(who, credential)
        finally:
            del self._being_served[id(http)]

    def _cut_off_the_revoked(self) -> None:
        """One timer serves all requests, and runs only while there are some."""
        self._next_look = None
        for http, who in list(self._being_served.values()):
            if http.transport and not self._account(who.credential_hash):
                http.transport.abort()
        if self._being_served:
            self._look_soon()

    def _look_soon(self) -> None:
        if self._next_look is None:
            loop = asyncio.get_running_loop()
            self._next_look = loop.call_later(REFRESH_EVERY_S, self._cut_off_the_revoked)

    def _require_welcome(self, who: Principal) -> None:
        if who.role not in ("machine", "user"):
            raise PermissionDenied("permission denied: `web` is for users and the administrator")
        if self._account(who.credential_hash):
            return
        if who == ADMINISTRATOR:
            raise TryAgain("`web` has yet to get the accounts from a NameNode")
        raise Unauthorized(f"the token of {who.name} has been revoked; ask for a new join file")

    def _account(self, credential_hash: str) -> Principal | None:
        if self.gate.home.machine is None:
            return None if credential_hash else ADMINISTRATOR
        return self.gate.keyring.accounts.get(credential_hash)

    def _new_visitor(self, who: Principal, credential: str) -> Visitor:
        """With no credential it calls with this machine's, which is an administrator's too."""
        fs = FileSystem(self._caller.acting_with(credential))
        return Visitor(who, fs if who.is_administrator else fs.as_user(who.name), self._uploads)
