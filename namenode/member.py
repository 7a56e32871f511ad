"""One NameNode of several: it keeps the edit log by Raft, and applies it to a database of its own.

It is a core: requests, replies and ticks go in, and its disk and its shell are passed in. While it
leads, `active.py` serves the cluster. Whatever its role, `store.py` mends what its disk loses.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Protocol

from msgspec.structs import replace

from dfswire.clock import Clock
from dfswire.cluster.settings import Settings
from dfswire.errors import Standby, TryAgain
from dfswire.messages.namenodes import (
    Appended,
    AppendEdits,
    Digest,
    NameNodeState,
    RequestVote,
    Standing,
    Vote,
)
from namenode.active import Abandoned, Active, Call
from namenode.consensus.raft import Raft
from namenode.core import NameNodeCore
from namenode.metadata.database import DISK_ERRORS, damage_in
from namenode.metadata.folder import Folder
from namenode.store import Store


class Shell(Protocol):
    """What a member asks of its shell. Each call returns at once."""

    def send(self, name: str, request: RequestVote | AppendEdits) -> None:
        """Ask another member once, and then call `take_reply`."""

    def copy_image(self, name: str) -> None:
        """Fetch and verify another member's database, and then call `take_copy`."""

    def make_checkpoint(self) -> None:
        """Copy the database as it is saved now, and then call `take_digest`."""


class Member:
    """Call `work` after each of the other methods, and again while it returns True."""

    def __init__(
        self,
        name: str,
        folder: Folder,
        settings: Settings,
        clock: Clock,
        random: Random,
        shell: Shell,
        core_type: Callable[..., NameNodeCore] = NameNodeCore,
        raft_type: Callable[..., Raft] = Raft,
    ) -> None:
        self.name = name
        self.active: Active | None = None
        self.store = Store(name, folder, settings, clock, random, raft_type, self._drop_active)
        self._folder = folder
        self._settings = settings
        self._clock = clock
        self._random = random
        self._shell = shell
        self._core_type = core_type
        self._waiting: deque[Call] = deque()
        self._asked: set[str] = set()
        self._is_copying = self._is_checkpointing = False
        self._copy_due_s = self._copy_pause_s = 0.0

    @property
    def raft(self) -> Raft:
        return self.store.raft

    # What comes in.

    def submit(self, call: Call) -> None:
        """Take a request that only the active NameNode may answer."""
        self._waiting.append(call)

    def receive(self, request: RequestVote | AppendEdits) -> Vote | Appended:
        """Answer another member."""
        with self.store.coping():
            return self._answer(request)
        with self.store.coping():  # What it cannot store, it can still acknowledge the leader for.
            if isinstance(request, AppendEdits):
                return self._answer(replace(request, edits=()))
        raise TryAgain(self.store.disk_fault or self.store.lacks)

    def take_reply(
        self, name: str, request: RequestVote | AppendEdits, reply: Vote | Appended | None
    ) -> None:
        self._asked.discard(name)
        with self.store.coping():
            if reply:
                self.store.yield_to_newer_log(reply.office.log)
            self.raft.take_reply(name, request, reply)
        if self.active and isinstance(reply, Appended) and reply.lacks:
            self.active.tick_soon()

    def take_copy(self, succeeded: bool) -> None:
        self._is_copying = False
        # Each try costs the leader a whole copy, so failures make them rarer.
        timers = self._settings.timers
        self._copy_pause_s = min(2 * self._copy_pause_s or timers.election_s / 4, timers.dead_s)
        self._copy_due_s = self._clock.monotonic_s() + self._copy_pause_s
        with self.store.coping():
            if succeeded and self.store.needs_copy:
                self.store.adopt_copy()
                if not self.store.needs_copy:
                    self._copy_due_s = self._copy_pause_s = 0

    def take_digest(self, outcome: Digest | Exception) -> None:
        """The end of a checkpoint. One that found no room is simply not made."""
        self._is_checkpointing = False
        if isinstance(outcome, Digest):
            self.store.digest = outcome
        else:
            self.take_fault(outcome)

    def take_fault(self, error: Exception) -> None:
        """The shell has met this error while it read the database."""
        if self.store.image and damage_in(error):
            self.store.check_image()

    def tick(self) -> float:
        """Returns the seconds until the next call."""
        timers = self._settings.timers
        with self.store.coping():
            return min(self.raft.tick(), timers.heartbeat_s / 4)
        return timers.election_s / 10

    def work(self) -> bool:
        with self.store.coping():
            self._catch_up()
            if self.store.look_at_disk():
                self._catch_up()
            if self._may_save():
                self.store.save_if_due()
            self._serve()
            self._send()
            if not self.store.disk_fault:
                self.raft.sync()  # After sending, so that all the members sync at the same time.
            self._catch_up()
            return self._has_batch_to_begin()
        return not self.store.disk_fault

    def close(self) -> None:
        """A clean stop leaves the database up to date, for whoever reads it by hand."""
        self._is_checkpointing = True  # So that none begins, since the shell does no more chores.
        with suppress(OSError, *DISK_ERRORS):
            self._end_spell()
            self._catch_up()
            self.store.save()
        self.store.close_image()
        self._folder.close()

    def state(self) -> NameNodeState:
        raft = self.raft
        others = [
            Standing(name, peer.reply is not None, peer.is_caught_up, peer.match_index)
            for name, peer in raft.followers.items()
        ]
        return NameNodeState(
            self.name, raft.role, raft.office, raft.leader, raft.log.last, raft.committed,
            raft.log.roster, self.store.lacks, self.store.disk_fault, others,
        )  # fmt: skip

    # Talking to the others.

    def _answer(self, request: RequestVote | AppendEdits) -> Vote | Appended:
        self.store.yield_to_newer_log(request.office.log)
        if isinstance(request, RequestVote):
            return self.raft.vote(request)
        reply = self.raft.append(request)
        if reply.matched:
            self.store.compare(request.agreed)
        return replace(
            reply,
            lacks=self.store.lacks,
            disk_fault=self.store.disk_fault,
            digest=self.store.digest,
        )

    def _send(self) -> None:
        raft = self.raft
        agreed = self._agreed_digest()
        self.store.compare(agreed)
        for seat in raft.log.roster.seats:
            if seat.name not in self._asked and (request := raft.next_request(seat.name)):
                if agreed and isinstance(request, AppendEdits):
                    request = replace(request, agreed=agreed)
                self._asked.add(seat.name)
                self._shell.send(seat.name, request)
        may_copy = not self._is_copying and self._clock.monotonic_s() >= self._copy_due_s
        if may_copy and self.store.needs_copy and raft.leader:
            self._is_copying = True
            self._shell.copy_image(raft.leader)

    def _agreed_digest(self) -> Digest | None:
        """What a majority of the voters found at a checkpoint, if the leader knows of one."""
        roster, followers = self.raft.log.roster, self.raft.followers
        if not followers:
            return None
        found = [self.store.digest]
        for name in roster.voters:
            if name in followers and (reply := followers[name].reply):
                found.append(reply.digest)
        digest = max(found, key=found.count)
        return digest if found.count(digest) >= roster.majority else None

    # Applying edits, and serving.

    def _catch_up(self) -> None:
        raft, store, active = self.raft, self.store, self.active
        if active and store.image:
            is_in_office = raft.is_leader and raft.office == active.office
            if not is_in_office or active.read_only != bool(self._why_read_only()):
                self._end_spell()
            elif index := active.end_batch():
                store.image.position = raft.log.position(index)
                self._after_edit(index)
            elif active.read_only and raft.committed > store.image.position.index:
                self._end_spell()  # The core knows nothing of that edit.
        while self._waiting and not raft.is_leader:
            self._waiting.popleft().respond(self._not_active())
        if not (store.image or store.lacks):
            store.open_image()
        while (image := store.image) and not self.active and image.position.index < raft.committed:
            image.apply(raft.log[image.position.index + 1])
            self._after_edit(image.position.index)

    def _after_edit(self, index: int) -> None:
        edit = self.raft.log[index]
        is_saved = (edit.roster or edit.is_checkpoint) and self._may_save() and self.store.save()
        if is_saved and edit.is_checkpoint and not self._is_checkpointing:
            self._shell.make_checkpoint()  # It opens the database, and so may find it damaged.
            self._is_checkpointing = True

    def _serve(self) -> None:
        raft, image, fault = self.raft, self.store.image, self._why_read_only()
        is_all_decided = raft.committed == raft.log.last.index
        if image and not self.active and raft.knows_all_commits and (is_all_decided or fault):
            self.active = Active(
                raft, image,
                lambda: self._core_type(image.db, self._settings, self._clock, self._random),
                self._settings.timers, self._clock, read_only=bool(fault),
            )  # fmt: skip
        while fault and self._waiting and not self.active:  # Its first edit has found no room.
            self._waiting.popleft().respond(TryAgain(f"nothing can be served, since {fault}"))
        if self.active and self._has_batch_to_begin():
            self.active.digest = self.store.digest
            self.active.may_checkpoint = not self._is_checkpointing
            try:
                self.active.begin_batch(self._waiting, fault)
            except Abandoned:
                self._end_spell()

    def _has_batch_to_begin(self) -> bool:
        if self.active is None or self.active.batch or self.raft.heir:
            return False
        return bool(self._waiting) or self.active.is_tick_due

    def _may_save(self) -> bool:
        """Only between batches does the open transaction hold nothing but committed edits."""
        return not (self.active and (self.active.batch or self.active.read_only))

    def _end_spell(self) -> None:
        """The core, and the open transaction, may hold what was never committed. So both go."""
        if self.active:
            self.store.close_image()

    def _drop_active(self) -> None:
        if self.active:
            self.active.end(self._not_active())
            self.active = None

    def _why_read_only(self) -> str:
        raft, roster = self.raft, self.raft.log.roster
        faults = {
            name: peer.reply.disk_fault
            for name, peer in raft.followers.items()
            if peer.reply and peer.reply.disk_fault and name in roster.voters
        }
        if self.store.disk_fault or not faults:
            return self.store.disk_fault
        able = set(roster.voters) - faults.keys() - raft.unreachable
        return min(faults.values()) if len(able) < roster.majority else ""

    def _not_active(self) -> Standby:
        raft, roster = self.raft, self.raft.log.roster
        if raft.is_leader:
            return Standby(f"{self.name} is starting afresh")
        if raft.leader:
            return Standby(f"{self.name} is a standby of {raft.leader}")
        if self.store.lacks:
            return Standby(f"{self.name} has no metadata, and no peer to copy ({self.store.lacks})")
        missing = ", ".join(name for name in roster.voters if name in raft.unreachable)
        return Standby(
            f"no NameNode is active: that takes {roster.majority} of {len(roster.voters)} votes"
            + (f", and {self.name} gets none from {missing}" if missing else "")
        )
