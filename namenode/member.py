"""One NameNode of several: it keeps the edit log by Raft, and applies it to a database of its own.

It is a core: requests, replies and ticks go in, and its disk and its shell are passed in. While it
leads, `active.py` serves the cluster. Whatever its role, it mends itself:

| It finds | It does |
|---|---|
| Its database damaged, or unlike the others' | Sets that aside, and copies the leader's |
| Its log damaged, or a newer log | Sets both aside, and comes back under a new id, with no vote |
| Its disk full | Works on in memory, and tries the disk again now and then |

With no other voter to copy, it touches nothing, and stops.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from random import Random
from typing import Protocol

import apsw
from msgspec.structs import replace

from dfswire.clock import Clock
from dfswire.cluster.settings import Settings
from dfswire.errors import Damaged, DfsError, Standby, TryAgain
from dfswire.messages.namenodes import (
    NO_ID,
    Appended,
    AppendEdits,
    Digest,
    NameNodeState,
    RequestVote,
    Roster,
    Seat,
    Standing,
    Vote,
)
from namenode.active import Abandoned, Active, Call
from namenode.consensus.raft import Raft
from namenode.core import NameNodeCore
from namenode.metadata.database import DISK_ERRORS, ImageDamaged, damage_in
from namenode.metadata.edit_log import EditLog, Promises
from namenode.metadata.folder import Folder, LogDamaged
from namenode.metadata.founding import new_member_id
from namenode.metadata.image import Image, read_label

MOST_KEPT_FOR_OTHERS = 64
"""Times `kept_log_bytes`: how much of the log may wait for a member that is copying, or slow."""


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
        self.image: Image | None = None
        self.lacks = ""
        """Why it has no database. Without a reason, `work` opens the one on the disk."""
        self.disk_fault = ""
        self._folder = folder
        self._settings = settings
        self._clock = clock
        self._random = random
        self._shell = shell
        self._core_type = core_type
        self._raft_type = raft_type
        self._waiting: deque[Call] = deque()
        self._asked: set[str] = set()
        self._digest: Digest | None = None
        self._is_copying = self._is_checkpointing = False
        self._save_due_s = self._look_due_s = self._copy_due_s = self._copy_pause_s = 0.0
        try:
            self.raft = self._new_raft(EditLog.read(folder, settings.cluster_id))
        except LogDamaged as damage:
            self._lose_log(str(damage), self._roster_in_image())
            return
        with self._coping():
            folder.check_image()

    # What comes in.

    def submit(self, call: Call) -> None:
        """Take a request that only the active NameNode may answer."""
        self._waiting.append(call)

    def receive(self, request: RequestVote | AppendEdits) -> Vote | Appended:
        """Answer another member."""
        with self._coping():
            return self._answer(request)
        with self._coping():  # What it cannot store, it can still acknowledge the leader for.
            if isinstance(request, AppendEdits):
                return self._answer(replace(request, edits=()))
        raise TryAgain(self.disk_fault or self.lacks)

    def take_reply(
        self, name: str, request: RequestVote | AppendEdits, reply: Vote | Appended | None
    ) -> None:
        self._asked.discard(name)
        with self._coping():
            if reply:
                self.yield_to_newer_log(reply.office.log)
            self.raft.take_reply(name, request, reply)
        if self.active and isinstance(reply, Appended) and reply.lacks:
            self.active.tick_soon()

    def take_copy(self, succeeded: bool) -> None:
        self._is_copying = False
        # Each try costs the leader a whole copy, so failures make them rarer.
        timers = self._settings.timers
        self._copy_pause_s = min(2 * self._copy_pause_s or timers.election_s / 4, timers.dead_s)
        self._copy_due_s = self._after(self._copy_pause_s)
        with self._coping():
            if succeeded and self._needs_copy():
                self._adopt_copy()

    def take_digest(self, outcome: Digest | Exception) -> None:
        """The end of a checkpoint. One that found no room is simply not made."""
        self._is_checkpointing = False
        if isinstance(outcome, Digest):
            self._digest = outcome
        else:
            self.take_fault(outcome)

    def take_fault(self, error: Exception) -> None:
        """The shell has met this error while it read the database."""
        if self.image and damage_in(error):
            with self._coping():
                self._end_spell()
                self._close_image()  # A save that waits for a reader keeps out all new ones.
                self._folder.check_image()

    def yield_to_newer_log(self, log_id: int) -> None:
        """Another member keeps the log with this identity."""
        if NO_ID != self.raft.office.log < log_id:
            self._lose_log("an operator has started a newer edit log", None)

    def tick(self) -> float:
        """Returns the seconds until the next call."""
        timers = self._settings.timers
        with self._coping():
            return min(self.raft.tick(), timers.heartbeat_s / 4)
        return timers.election_s / 10

    def work(self) -> bool:
        with self._coping():
            self._catch_up()
            self._tend_disk()
            self._serve()
            self._send()
            if not self.disk_fault:
                self.raft.sync()  # After sending, so that all the members sync at the same time.
            self._catch_up()
            return self._has_batch_to_begin()
        return not self.disk_fault

    def close(self) -> None:
        """A clean stop leaves the database up to date, for whoever reads it by hand."""
        self._is_checkpointing = True  # So that none begins, since the shell does no more chores.
        with suppress(OSError, *DISK_ERRORS):
            self._end_spell()
            self._catch_up()
            self._save()
        self._close_image()
        self._folder.close()

    def state(self) -> NameNodeState:
        raft = self.raft
        others = [
            Standing(name, peer.reply is not None, peer.is_caught_up, peer.match_index)
            for name, peer in raft.followers.items()
        ]
        return NameNodeState(
            self.name, raft.role, raft.office, raft.leader, raft.log.last, raft.committed,
            raft.log.roster, self.lacks, self.disk_fault, others,
        )  # fmt: skip

    # Talking to the others.

    def _answer(self, request: RequestVote | AppendEdits) -> Vote | Appended:
        self.yield_to_newer_log(request.office.log)
        if isinstance(request, RequestVote):
            return self.raft.vote(request)
        reply = self.raft.append(request)
        if reply.matched:
            self._compare(request.agreed)
        return replace(reply, lacks=self.lacks, disk_fault=self.disk_fault, digest=self._digest)

    def _send(self) -> None:
        raft = self.raft
        agreed = self._agreed_digest()
        self._compare(agreed)
        for seat in raft.log.roster.seats:
            if seat.name not in self._asked and (request := raft.next_request(seat.name)):
                if agreed and isinstance(request, AppendEdits):
                    request = replace(request, agreed=agreed)
                self._asked.add(seat.name)
                self._shell.send(seat.name, request)
        may_copy = not self._is_copying and self._clock.monotonic_s() >= self._copy_due_s
        if may_copy and self._needs_copy() and raft.leader:
            self._is_copying = True
            self._shell.copy_image(raft.leader)

    def _agreed_digest(self) -> Digest | None:
        """What a majority of the voters found at a checkpoint, if the leader knows of one."""
        roster, followers = self.raft.log.roster, self.raft.followers
        if not followers:
            return None
        replies = [followers[name].reply for name in roster.voters if name in followers]
        found = Counter([self._digest, *(reply.digest for reply in replies if reply)])
        digest, count = found.most_common(1)[0]
        return digest if count >= roster.majority else None

    def _compare(self, agreed: Digest | None) -> None:
        mine = self._digest
        if mine and agreed and mine.index == agreed.index and mine != agreed:
            raise ImageDamaged(f"the database differs from the others' at edit {mine.index}")

    # Applying edits, and serving.

    def _catch_up(self) -> None:
        raft, active = self.raft, self.active
        if active and self.image:
            is_in_office = raft.is_leader and raft.office == active.office
            if not is_in_office or active.read_only != bool(self._why_read_only()):
                self._end_spell()
            elif index := active.end_batch():
                self.image.position = raft.log.position(index)
                self._after_edit(index)
            elif active.read_only and raft.committed > self.image.position.index:
                self._end_spell()  # The core knows nothing of that edit.
        while self._waiting and not raft.is_leader:
            self._waiting.popleft().respond(self._not_active())
        if not (self.image or self.lacks):
            self._open_image()
        while self.image and not self.active and self.image.position.index < raft.committed:
            self.image.apply(raft.log[self.image.position.index + 1])
            self._after_edit(self.image.position.index)

    def _after_edit(self, index: int) -> None:
        edit = self.raft.log[index]
        is_saved = (edit.roster or edit.is_checkpoint) and self._save()
        if is_saved and edit.is_checkpoint and not self._is_checkpointing:
            self._shell.make_checkpoint()  # It opens the database, and so may find it damaged.
            self._is_checkpointing = True

    def _serve(self) -> None:
        raft, image, fault = self.raft, self.image, self._why_read_only()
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
            self.active.digest, self.active.may_checkpoint = (
                self._digest,
                not self._is_checkpointing,
            )
            self.active.begin_batch(self._waiting, fault)

    def _has_batch_to_begin(self) -> bool:
        if self.active is None or self.active.batch or self.raft.heir:
            return False
        return bool(self._waiting) or self.active.is_tick_due

    def _end_spell(self) -> None:
        """The core, and the open transaction, may hold what was never committed. So both go."""
        if self.active:
            self.active.end(self._not_active())
            self.active = None
            self._close_image()

    def _why_read_only(self) -> str:
        raft, roster = self.raft, self.raft.log.roster
        faults = {
            name: peer.reply.disk_fault
            for name, peer in raft.followers.items()
            if peer.reply and peer.reply.disk_fault and name in roster.voters
        }
        able = set(roster.voters) - faults.keys() - raft.unreachable
        return self.disk_fault or (
            min(faults.values()) if faults and len(able) < roster.majority else ""
        )

    def _not_active(self) -> Standby:
        raft, roster = self.raft, self.raft.log.roster
        if raft.is_leader:
            return Standby(f"{self.name} is starting afresh")
        if raft.leader:
            return Standby(f"{self.name} is a standby of {raft.leader}")
        if self.lacks:
            return Standby(f"{self.name} has no metadata, and no peer to copy ({self.lacks})")
        missing = ", ".join(name for name in roster.voters if name in raft.unreachable)
        return Standby(
            f"no NameNode is active: that takes {roster.majority} of {len(roster.voters)} votes"
            + (f", and {self.name} gets none from {missing}" if missing else "")
        )

    # The disk.

    def _open_image(self) -> None:
        raft = self.raft
        self.image = Image(self._folder.open_image(may_write=not self.disk_fault))
        saved = self.image.saved
        if saved.log != raft.office.log or saved.position.index < raft.log.base.index:
            raise ImageDamaged("the database is not the one that the edit log follows")
        if not raft.log.holds(saved.position):
            raft.log.restart_at(saved.position, saved.roster)
        raft.committed = max(raft.committed, saved.position.index)
        raft.may_lead, raft.is_too_far_behind = True, False

    def _close_image(self) -> None:
        if self.image:
            self.image.close()
            self.image = None

    def _save(self) -> bool:
        """Only between batches does the open transaction hold nothing but committed edits."""
        image, active = self.image, self.active
        if image is None or self.disk_fault or (active and (active.batch or active.read_only)):
            return False
        self._save_due_s = self._after(self._settings.timers.stale_s)
        is_saved = image.position == image.saved.position
        return is_saved or image.save(self.raft.log.roster_at(image.position.index))

    def _tend_disk(self) -> None:
        now_s, log = self._clock.monotonic_s(), self.raft.log
        if now_s >= self._look_due_s:
            self._look_due_s = self._after(self._settings.timers.election_s)
            self._folder.check_files_are_there()
            if self.disk_fault:
                self._try_disk_again()
        is_saved = (log.is_nearly_full or now_s >= self._save_due_s) and self._save()
        if is_saved and self.image and log.is_nearly_full:
            log.cut(min(self.image.saved.position.index, self._first_needless_index()))

    def _first_needless_index(self) -> int:
        log, kept_bytes = self.raft.log, self._folder.kept_log_bytes
        needs = [peer.next_index - 1 for peer in self.raft.followers.values() if peer.reply]
        index = min([log.index_before_last(kept_bytes), *needs])
        return max(index, log.index_before_last(MOST_KEPT_FOR_OTHERS * kept_bytes))

    def _try_disk_again(self) -> None:
        self.raft.log.cut(self.raft.log.base.index)
        # If the log fits but the database does not, reads must not be cut short each second.
        self._look_due_s = self._after(self._settings.timers.dead_s)
        self.disk_fault = ""
        self._end_spell()
        self._close_image()
        self._catch_up()
        self._save()

    def _needs_copy(self) -> bool:
        return bool(self.lacks) or self.raft.is_too_far_behind

    def _adopt_copy(self) -> None:
        with closing(self._folder.open_copy()) as db:
            label = read_label(db)
        own = self.image.position if self.image else self.raft.log.base
        if label.log == self.raft.office.log and label.position.index >= own.index:
            self._close_image()
            self._folder.adopt_copy()
            self.lacks, self._digest, self._copy_due_s, self._copy_pause_s = "", None, 0, 0
            self._open_image()

    # Mending.

    @contextmanager
    def _coping(self) -> Iterator[None]:
        """Deal with any fault of the disk. The block is cut short, and nothing of it is told."""
        try:
            yield
        except Abandoned:
            self._end_spell()
        except LogDamaged as damage:
            self._lose_log(str(damage), self.raft.log.roster)
        except (OSError, *DISK_ERRORS) as error:
            if damage_found := damage_in(error):
                self._lose_image(damage_found)
            elif isinstance(error, DfsError):
                raise
            elif not self.disk_fault or isinstance(error, apsw.Error):
                cause = getattr(error, "strerror", error)
                self.disk_fault = f"{self.name} cannot write to its disk ({cause})"
                self._end_spell()
                self._close_image()

    def _lose_image(self, damage: str) -> None:
        """Its log and its promises are sound, so it keeps its seat and its vote."""
        self._require_peer(damage, self.raft.log.roster)
        self.raft.step_down()
        self.raft.may_lead = False
        self._set_aside(damage, with_log=False)

    def _lose_log(self, damage: str, roster: Roster | None) -> None:
        """It may have voted, or acknowledged an edit, and cannot know. So it becomes a stranger."""
        self._require_peer(damage, roster)
        self._set_aside(damage, with_log=True)
        log = EditLog(
            self._folder, self._settings.cluster_id, Promises(new_member_id(self._random))
        )
        self.raft = self._new_raft(log)
        with self._coping():
            log.cut(0)

    def _set_aside(self, damage: str, with_log: bool) -> None:
        self._end_spell()
        self._close_image()
        aside = self._folder.set_aside(with_log)
        self.lacks = damage + (f"; what it had is kept in {aside}" if aside else "")
        self._digest = None

    def _require_peer(self, damage: str, roster: Roster | None) -> None:
        if roster and roster.voters == [self.name]:
            raise Damaged(
                f"{damage}, and there is no other NameNode to copy. Nothing was changed; "
                + self._folder.way_back(),
                str(self._folder.path),
            )

    def _roster_in_image(self) -> Roster | None:
        """Who the members were, as far as can be told without the log."""
        try:
            with closing(self._folder.open_image(may_write=False)) as db:
                return read_label(db).roster
        except (ImageDamaged, apsw.Error):
            return _alone(self.name) if self._settings.namenodes == 1 else None

    def _new_raft(self, log: EditLog) -> Raft:
        election_s = self._settings.timers.election_s
        return self._raft_type(self.name, log, election_s, self._clock, self._random)

    def _after(self, seconds: float) -> float:
        return self._clock.monotonic_s() + seconds


def _alone(name: str) -> Roster:
    return Roster((Seat(name, votes=True),))
