"""A shell for the NameNode's core, in virtual time.

The NameNode's database is in memory, and a crash rolls it back.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import apsw

from dfslab.sim.world.network import Respond
from dfslab.sim.world.site import Site
from dfslab.sim.world.timeline import Doorbell, MachineClock, Process
from dfswire.cluster.home import NAMENODE
from dfswire.errors import DfsError, Unreachable
from dfswire.messages import Request
from dfswire.messages.chunks import ReplicaId
from namenode.chunks.placement import PlacementPolicy
from namenode.core import NameNodeCore
from namenode.metadata.database import ROOT

COMMIT_S = 0.002


class NameNodeHost:
    """The NameNode's machine. Like `namenode/server.py`, it commits before it lets a reply out."""

    def __init__(
        self,
        site: Site,
        db: apsw.Connection,
        placement: PlacementPolicy,
        core_type: Callable[..., NameNodeCore],
    ) -> None:
        self.core: NameNodeCore | None = None
        self.db = db
        db.execute("BEGIN")
        self.clock = MachineClock(site.timeline)
        self.at_worst_moment = Doorbell(site.timeline)
        """Rings when a change has been made, but not yet committed."""
        self._site = site
        self._placement = placement
        self._core_type = core_type
        self._random = site.random_for(NAMENODE)
        self.process = Process(site.timeline)
        self._held_replies: list[tuple[Respond, object]] = []
        self._committed_changes = db.total_changes()
        self._committing = False
        self._last_event = 0

    @property
    def has_uncommitted_changes(self) -> bool:
        return self.db.total_changes() != self._committed_changes

    def start(self) -> None:
        site = self._site
        self.core = core = self._core_type(
            self.db, site.settings, self.clock, self._random, self._placement
        )
        self.process = Process(site.timeline)
        self.process.spawn(self._tick_for_ever(core))
        site.network.listeners[NAMENODE] = partial(self._answer, core)

    def crash(self) -> None:
        self.process.kill()
        self._site.network.listeners.pop(NAMENODE, None)
        self.db.execute("ROLLBACK; BEGIN")
        for respond, _ in self._held_replies:
            respond(Unreachable("the NameNode broke off its reply"))
        self.core, self._held_replies, self._committing = None, [], False
        self._committed_changes = self.db.total_changes()

    def take_backup(self) -> set[ReplicaId]:
        """Returns the chunks that the backup names, for the files in the root folder."""
        if (core := self.core) is None or self.process.is_paused:
            return set()
        query = """SELECT chunks.id, stamp FROM inodes JOIN extents ON inode = inodes.id
                   JOIN chunks ON chunks.id = chunk WHERE parent = ?"""
        core.spare_tails()
        self._commit(core)
        return {ReplicaId(*row) for row in self.db.execute(query, (ROOT,))}

    def show(self, look: Callable[[NameNodeCore | None], None]) -> None:
        """Let an outsider read the core, and leave no mark: locating a chunk uses up chance."""
        luck, changes = self._random.getstate(), self.db.total_changes()
        look(self.core)
        self._random.setstate(luck)
        if self.db.total_changes() != changes:
            raise RuntimeError("an observer may only read, but this one changed the metadata")

    def _answer(
        self, core: NameNodeCore, request: Request[Any], request_id: str, respond: Respond
    ) -> None:
        try:
            reply = core.handle(request, request_id)
        except DfsError as refusal:
            reply = refusal.with_traceback(None)
        if self.has_uncommitted_changes:
            self._held_replies.append((respond, reply))
            self._commit_soon(core)
        else:
            respond(reply)

    async def _tick_for_ever(self, core: NameNodeCore) -> None:
        while True:
            more = core.tick()
            if self.has_uncommitted_changes:
                self._commit_soon(core)
            await self._site.timeline.sleep(COMMIT_S if more else core.tick_s)

    def _commit_soon(self, core: NameNodeCore) -> None:
        if not self._committing:
            self._committing = True
            self._site.timeline.after(COMMIT_S, lambda: self._commit(core))
            self.at_worst_moment.ring()

    def _commit(self, core: NameNodeCore) -> None:
        if core is not self.core:
            return
        self.db.execute("COMMIT; BEGIN")
        self._committed_changes, self._committing = self.db.total_changes(), False
        while page := core.events.page_after(self._last_event):
            self._last_event = self._site.trace.add_page(page)
        for respond, reply in self._held_replies:
            respond(reply)
        self._held_replies = []
