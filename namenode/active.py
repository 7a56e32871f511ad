"""What a NameNode does while it is the active one: it turns batches of requests into edits.

A batch runs on the core, and the rows that it changed become one edit. Its replies are held until
a majority has synced that edit. A batch that changed nothing still waits for a majority to answer,
which proves that no other NameNode had taken over. Those that arrive meanwhile are the next batch.
"""

from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfswire.access.credentials import require_current
from dfswire.clock import AwakeTimer, Clock
from dfswire.cluster.settings import Timers
from dfswire.errors import BadRequest, DfsError, ReadOnly, TryAgain
from dfswire.events import NameNodeChanged, NameNodeElected
from dfswire.limits import MAX_EDIT_BYTES
from dfswire.messages import Request
from dfswire.messages.accounts import ADMINISTRATOR, GetKeyring, Principal, Reissue, RemoveAccount
from dfswire.messages.files import Remove
from dfswire.messages.namenodes import (
    Addresses,
    Digest,
    HandOver,
    ReadEdits,
    Roster,
    SetNameNodes,
    TakeCheckpoint,
    TakeSeat,
    namenode_names,
)
from dfswire.messages.nodes import Orders
from dfswire.text import MIB, format_size
from namenode.consensus.raft import Raft
from namenode.consensus.roster import eviction, heirs, next_change, seat_for, seat_of
from namenode.core import NameNodeCore
from namenode.edit_words import add_to_summary, page_of_edits
from namenode.metadata.database import DISK_ERRORS
from namenode.metadata.image import Image

BATCH_BYTES = MIB
"""A batch takes no more requests once its changes are this large."""
FIRST_CHECKPOINT_S = 30
"""After taking office, so that a cluster which runs only for minutes has checkpoints too."""

Respond = Callable[[object], None]
"""Takes the reply, or the exception that stands for it."""


class Call(NamedTuple):
    """A request that waits for its reply."""

    request: Request[Any]
    request_id: str
    respond: Respond
    who: Principal = ADMINISTRATOR


class _Batch(NamedTuple):
    """Replies that wait for a round to be confirmed, and for their edit, if any, to commit."""

    replies: list[tuple[Respond, object]]
    round: int
    edit: int


class Abandoned(Exception):
    """The batch cannot become an edit, so all that it did to the core must be undone."""


class Active:
    """One spell in office, with a fresh core. Its member drops it when the spell ends.

    If too few members have room for edits, the spell is `read_only`. It then proposes nothing, and
    what the core notes of its nodes meanwhile is never saved.
    """

    def __init__(
        self,
        raft: Raft,
        image: Image,
        make_core: Callable[[], NameNodeCore],
        timers: Timers,
        clock: Clock,
        read_only: bool,
    ) -> None:
        self.office = raft.office
        self.read_only = read_only
        self.core: NameNodeCore | None = None
        """It is made in the first batch, since making it changes rows too."""
        self.batch: _Batch | None = None
        self.digest: Digest | None = None
        self.may_checkpoint = True
        self._raft = raft
        self._image = image
        self._make_core = make_core
        self._timers = timers
        self._timer = AwakeTimer(clock, longest_gap_s=timers.heartbeat_s)
        self._tick_due_s = 0.0
        self._checkpoint_due_s = min(FIRST_CHECKPOINT_S, timers.checkpoint_s)
        self._conditions: dict[str, str] = {}
        self._new_roster: Roster | None = None
        self._is_checkpoint = False
        self._summary: list[str] = []
        self._handlers: dict[type, Callable[[Any], object]] = {
            HandOver: self._hand_over,
            ReadEdits: lambda request: page_of_edits(raft.log, raft.committed, request),
            SetNameNodes: self._set_count,
            TakeCheckpoint: self._take_checkpoint,
            TakeSeat: self._give_seat,
        }

    @property
    def is_tick_due(self) -> bool:
        return self._timer.now_s() >= self._tick_due_s

    def tick_soon(self) -> None:
        self._tick_due_s = 0

    def begin_batch(self, waiting: deque[Call], disk_fault: str) -> None:
        replies: list[tuple[Respond, object]] = []
        self.batch = _Batch(replies, 0, 0)
        self._new_roster, self._is_checkpoint, self._summary = None, False, []
        with closing(self._image.record()) as session:
            core = self.core = self.core or self._take_office()
            core.refuse_changes(self._refusal(disk_fault))
            while waiting and session.changeset_size < BATCH_BYTES:
                self._answer(core, waiting, replies)
            if self.is_tick_due:
                self._tick(core)
            if self._is_checkpoint:
                core.spare_tails()
            changes = b"" if self.read_only or session.is_empty else session.changeset()
        if len(changes) > MAX_EDIT_BYTES:
            # The batch was small until its last request.
            limit = format_size(MAX_EDIT_BYTES)
            replies.pop()[0](BadRequest(f"one request may change at most {limit} of metadata"))
            raise Abandoned
        index = 0
        if changes or self._new_roster or self._is_checkpoint or self._must_settle_doubt():
            summary = tuple(self._summary)
            index = self._raft.propose(changes, self._new_roster, self._is_checkpoint, summary)
        self.batch = _Batch(replies, self._raft.begin_round(), index) if replies or index else None

    def end_batch(self) -> int:
        """Let the replies out, if they may go. Returns the index of their edit, or 0."""
        batch, raft = self.batch, self._raft
        if batch is None or raft.committed < batch.edit or not raft.is_confirmed(batch.round):
            return 0
        self.batch = None
        for respond, reply in batch.replies:
            respond(reply)
        return batch.edit

    def end(self, error: DfsError) -> None:
        """The batch's edit may still commit, and then a retry finds its stored reply."""
        for respond, _ in self.batch.replies if self.batch else ():
            respond(error)

    def _take_office(self) -> NameNodeCore:
        core, raft = self._make_core(), self._raft
        core.spare_tails()  # A lone NameNode makes a checkpoint as it stops.
        if raft.why_elected:  # A spell may also begin within a term, as when a disk has room again.
            core.events.emit(NameNodeElected(raft.name, raft.office.term, raft.why_elected))
            raft.why_elected = ""
        return core

    def _answer(
        self, core: NameNodeCore, waiting: deque[Call], replies: list[tuple[Respond, object]]
    ) -> None:
        request, _, respond, _ = waiting[0]
        rows_before = self._image.db.total_changes()
        try:
            reply = self._handle(core, waiting[0])
            if self._image.db.total_changes() > rows_before:  # A retry changes none.
                add_to_summary(self._summary, request, reply)
        except DISK_ERRORS:
            raise
        except DfsError as refusal:
            reply = refusal.with_traceback(None)
        except Exception as bug:
            reply = bug
        waiting.popleft()
        if isinstance(reply, Orders):
            reply = replace(reply, office=self.office)
        # A reply with no order and no keyring tells nothing, so an idle cluster needs no rounds.
        is_empty = isinstance(reply, Orders) and not reply.by_number
        is_empty |= isinstance(request, GetKeyring) and reply is None
        if is_empty and self._raft.has_heard_from_majority(within_timeouts=1):
            respond(reply)
        else:
            replies.append((respond, reply))

    def _handle(self, core: NameNodeCore, call: Call) -> object:
        request, request_id, _, who = call
        if handle := self._handlers.get(type(request)):
            require_current(core.keyring, who)
            return handle(request)
        # The seat goes in the same edit as the token, so its machine is never sent the new key.
        change = None
        if isinstance(request, Reissue | RemoveAccount) and request.role == "machine":
            require_current(core.keyring, who)
            self._require_one_change()
            roster = self._raft.log.roster
            if (seat := seat_of(roster, request.name)) and seat != seat_of(roster, who.name):
                change = eviction(self._raft, seat, self._timers)
        reply = core.handle(request, request_id, who)
        if isinstance(request, Remove) and request.skip_trash:
            self.tick_soon()  # In this batch, so the next command sees the space accounted for.
        if change:
            self._new_roster = change.roster
            core.events.emit(change.event)
        return reply

    def _tick(self, core: NameNodeCore) -> None:
        raft, now_s = self._raft, self._timer.now_s()
        self._tick_due_s = 0 if core.tick() else now_s + core.tick_s
        is_leaving = raft.name not in namenode_names(raft.log.roster.wanted)
        can_do_better = self.read_only and len(heirs(raft)) >= raft.log.roster.majority
        if (is_leaving or can_do_better) and (fit := heirs(raft)):
            raft.hand_over(fit[0])
        if self.read_only:
            return
        for event in self._news_of_members():
            core.events.emit(event)
        if not self._new_roster and (change := next_change(raft)):
            self._new_roster = change.roster
            self._conditions[change.event.namenode] = change.event.state
            core.events.emit(change.event)
            self.tick_soon()
        if now_s >= self._checkpoint_due_s and self.may_checkpoint:
            self._take_checkpoint(TakeCheckpoint())

    def _news_of_members(self) -> list[NameNodeChanged]:
        news = []
        for name in self._raft.log.roster.voters:
            now = self._condition_of(name)
            if now and now.state != self._conditions.get(name, "a standby"):
                self._conditions[name] = now.state
                news.append(now)
        return news

    def _condition_of(self, name: str) -> NameNodeChanged | None:
        if (peer := self._raft.followers.get(name)) is None:
            return None
        if (reply := peer.reply) is None:
            is_away = self._raft.silent_s(name) >= self._timers.election_s
            return NameNodeChanged(name, "away", "it does not answer") if is_away else None
        if (seat := self._raft.log.roster.seat(name)) and reply.id != seat.id:
            return None  # A stranger, whose arrival `next_change` tells of.
        if reply.lacks:
            return NameNodeChanged(name, "copying a database", reply.lacks)
        if reply.disk_fault:
            return NameNodeChanged(name, "out of room", reply.disk_fault)
        mine, theirs = self.digest, reply.digest
        if mine and theirs and mine.index == theirs.index and mine != theirs:
            reason = f"its database is not the same as {self._raft.name}'s at edit {mine.index}"
            return NameNodeChanged(name, "different", reason)
        return NameNodeChanged(name, "a standby", "it has caught up") if peer.is_caught_up else None

    def _must_settle_doubt(self) -> bool:
        """A member doubts its log until that is longer than any end which it may have lost."""
        raft = self._raft
        return not self.read_only and any(
            peer.reply and peer.reply.is_doubtful and peer.match_index == raft.log.last.index
            for peer in raft.followers.values()
        )

    def _refusal(self, disk_fault: str) -> DfsError | None:
        if not disk_fault:
            return None
        # A disk that a task has filled is soon free again. And while an edit is undecided, the
        # change that is asked for again may be the one in it.
        is_undecided = self._raft.committed < self._raft.log.last.index
        kind = TryAgain if is_undecided or self._timer.now_s() < self._timers.stale_s else ReadOnly
        return kind(f"no change can be stored, since {disk_fault}; free some space there")

    # The operator's requests.

    def _hand_over(self, request: HandOver) -> None:
        raft, heir = self._raft, request.heir
        if heir in heirs(raft):
            raft.hand_over(heir)
            raise TryAgain(f"{raft.name} is handing over to {heir}")
        if heir != raft.name:
            # One that answers, or that a new leader has yet to hear from, may be fit in a moment.
            is_there = heir in raft.followers and raft.silent_s(heir) < self._timers.election_s
            kind = TryAgain if is_there else BadRequest
            raise kind(f"{heir} is not a standby; see `dfs cluster status`")

    def _set_count(self, request: SetNameNodes) -> None:
        self._require_room()
        self._new_roster = replace(self._new_roster or self._raft.log.roster, wanted=request.count)
        self.tick_soon()

    def _give_seat(self, request: TakeSeat) -> Addresses:
        raft = self._raft
        self._require_one_change()
        if self.core and (change := seat_for(raft, request, self._timers)):
            self._require_room()
            self._new_roster = change.roster
            self.core.events.emit(change.event)
        return Addresses.of(self._new_roster or raft.log.roster, self.office, raft.name)

    def _take_checkpoint(self, request: TakeCheckpoint) -> int:
        self._require_room()
        if not self.may_checkpoint:
            raise TryAgain("another checkpoint is being made")
        self._is_checkpoint = True
        self._checkpoint_due_s = self._timer.now_s() + self._timers.checkpoint_s
        return self._raft.log.last.index + 1

    def _require_one_change(self) -> None:
        if self._new_roster:
            raise TryAgain("the members are changing, and only one may change at a time")

    def _require_room(self) -> None:
        if self.read_only:
            raise ReadOnly("a NameNode's disk is full; free some space there")
