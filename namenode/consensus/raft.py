"""Raft: a few members elect a leader, and keep one log that any majority of them holds whole.

Section numbers are those of Ongaro and Ousterhout, "In Search of an Understandable Consensus
Algorithm" (extended version), and "thesis" is Ongaro's "Consensus: Bridging Theory and Practice".

The core does no I/O, and does not know what an edit means. Its shell asks it for the next request
to each other member, sends that, and hands back the reply before it asks for another. The log is
passed in, and whatever a reply promises is synced before the reply is returned. Whom to vote for,
who has won and how long to wait are decided in `elections.py`.
"""

from dataclasses import dataclass
from functools import partial
from random import Random

from msgspec.structs import replace

from dfswire.clock import AwakeTimer, Clock
from dfswire.messages.namenodes import (
    NO_ID,
    Appended,
    AppendEdits,
    Edit,
    Office,
    Position,
    RequestVote,
    Role,
    Roster,
    Vote,
)
from dfswire.text import MIB
from namenode.consensus.elections import ElectionRules, RaftElections
from namenode.metadata.edit_log import EditLog

# Times are in units of the shortest election timeout.
TICK = 0.25
HEARTBEAT = 0.3
"""These two set what an idle cluster costs, since each wakes a process."""
LOYALTY = 0.7
"""For so long after hearing from a leader, a member tells all who are on trial no."""
FIRST_RETRY, LONGEST_RETRY = 0.01, 0.25
"""A failed trial disturbs no one, so it is soon tried again."""
QUORUM_PATIENCE = 5
"""For so long a leader waits for a majority, whose disks may only be slow, before it steps down."""
WARINESS = 3
"""A member that has just started may have been given an old copy of its folder, and so have
forgotten votes and edits. For so long it counts as doubtful, which gives the others a say."""


@dataclass
class Progress:
    """What the leader knows of another member's log."""

    next_index: int
    heard_s: float
    match_index: int = 0
    sent_round: int = 0
    confirmed_round: int = 0
    heartbeat_due_s: float = 0
    reply: Appended | None = None
    """To the latest request, perhaps from a stranger in its seat. None if there was none."""
    is_ready: bool = True
    """Whether to send it edits at once. If not, it is tried at each heartbeat."""
    is_caught_up: bool = False


class Raft:
    """One member's part in keeping the log."""

    def __init__(
        self,
        name: str,
        log: EditLog,
        election_s: float,
        clock: Clock,
        random: Random,
        request_bytes: int = MIB,
        rules: ElectionRules | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self.role: Role = "follower"
        self.leader: str | None = None
        self.committed = log.base.index
        """Edits up to this index are on a majority, and will be in every later leader's log."""
        self.may_lead = True
        self.is_too_far_behind = False
        """The leader's log no longer holds what this one lacks."""
        self.followers: dict[str, Progress] = {}
        self.heir: str | None = None
        self.unreachable: set[str] = set()
        self.seats_in_settings = 1
        """How many members there are, by an account that is kept outside this one's folder."""
        self.why_elected = "no NameNode was active"
        self._election_s = election_s
        self._request_bytes = request_bytes
        self._rules = rules or RaftElections()
        self._clock = clock
        self._random = random
        # A member that was paused itself blames no one for the silence.
        self._timer = AwakeTimer(clock, longest_gap_s=1.2 * TICK * election_s)
        self._votes: dict[str, Vote] = {}
        self._yet_to_ask: set[str] = set()
        self._round = 0
        self._retry = FIRST_RETRY
        self._loyal_until_s = self._heir_until_s = 0.0
        self.wary_until_s = self._after(WARINESS)
        # At a start they stand in turn, so that the votes are not split.
        voters = log.roster.voters
        self._election_due_s = self._after(HEARTBEAT * voters.index(name) if name in voters else 0)

    @property
    def office(self) -> Office:
        return self.log.promises.office

    @property
    def is_leader(self) -> bool:
        return self.role == "leader"

    @property
    def knows_all_commits(self) -> bool:
        """A new leader learns what is committed only by committing an edit of its own (§8)."""
        return self.is_leader and self.log.position(self.committed).term == self.office.term

    def tick(self) -> float:
        """Act on timeouts. Returns the seconds until the next call."""
        now_s, tick_s = self._timer.now_s(), TICK * self._election_s
        if self.is_leader:
            if now_s >= self._heir_until_s:
                self.heir = None
            if not self.has_heard_from_majority(QUORUM_PATIENCE):  # Thesis §6.2
                self.step_down()
            return tick_s
        if now_s >= self._election_due_s:
            if self.leader:
                self.why_elected = f"{self.leader} fell silent"
            self._stand(is_trial=True)
        return min(tick_s, max(0, self._election_due_s - now_s))

    # What the leader is asked to do.

    def propose(
        self,
        changes: bytes = b"",
        roster: Roster | None = None,
        is_checkpoint: bool = False,
        summary: tuple[str, ...] = (),
    ) -> int:
        """Add an edit, and return its index. Send it to the others, and `sync` while they do.

        Propose a roster only when all is committed, and let it differ by at most one voter. Then
        each majority of the new one shares a member with each of the old (thesis §4.1).
        """
        position = Position(self.office.term, self.log.last.index + 1)
        edit = Edit(position, self._clock.wall_s(), changes, roster, is_checkpoint, summary)
        machines = {seat.name: seat.machine for seat in self.log.roster.seats}
        self.log.append([edit])
        if roster:
            for seat in roster.seats:
                if seat.machine != machines.get(seat.name):  # Nothing is known of the newcomer.
                    self.followers.pop(seat.name, None)
            self._track_followers()
        return position.index

    def sync(self) -> None:
        self.log.sync()
        if self.is_leader:
            self._advance_commit()

    def begin_round(self) -> int:
        """Ask the voters whether this member still leads, as a read must (§8)."""
        self._round += 1
        return self._round

    def is_confirmed(self, round: int) -> bool:
        rounds = {name: peer.confirmed_round for name, peer in self.followers.items()}
        return self._reached_by_majority(rounds | {self.name: self._round}) >= round

    def has_done_without(self, name: str, request: RequestVote | AppendEdits) -> bool:
        """Whether this request began a round, and the others have already answered all of it."""
        if not (isinstance(request, AppendEdits) and (peer := self.followers.get(name))):
            return False
        is_committed = request.previous.index + len(request.edits) <= self.committed
        return (
            is_committed
            and peer.confirmed_round < request.round
            and self.is_confirmed(request.round)
        )

    def has_heard_from_majority(self, within_timeouts: float) -> bool:
        now_s = self._timer.now_s()
        times_s = {name: peer.heard_s for name, peer in self.followers.items()}
        heard_s = self._reached_by_majority(times_s | {self.name: now_s})
        return now_s - heard_s < within_timeouts * self._election_s

    def silent_s(self, name: str) -> float:
        return self._timer.now_s() - self.followers[name].heard_s

    def hand_over(self, heir: str) -> None:
        """Propose nothing while there is an `heir`. It stands once it has all (thesis §3.10)."""
        self.heir, self._heir_until_s = heir, self._after(1)
        self.followers[heir].heartbeat_due_s = 0

    def step_down(self) -> None:
        self.role, self.leader, self.heir = "follower", None, None
        self.followers, self._yet_to_ask, self._loyal_until_s = {}, set(), 0
        self._postpone_election()

    # Requests to the others, and their replies.

    def next_request(self, name: str) -> RequestVote | AppendEdits | None:
        if name in self._yet_to_ask:
            self._yet_to_ask.remove(name)
            return self._vote_request()
        peer, seat = self.followers.get(name), self.log.roster.seat(name)
        if peer is None or seat is None:
            return None
        lacks_edits = peer.is_ready and peer.next_index <= self.log.last.index
        lacks_round = seat.votes and name not in self.unreachable and peer.sent_round < self._round
        if not (lacks_edits or lacks_round or self._timer.now_s() >= peer.heartbeat_due_s):
            return None
        peer.sent_round, peer.heartbeat_due_s = self._round, self._after(HEARTBEAT)
        previous = self.log.position(max(peer.next_index - 1, self.log.base.index))
        edits = () if name in self.unreachable else self.log.after(previous, self._request_bytes)
        return AppendEdits(
            self.office, self.name, seat.id, self._round, previous, self.committed, edits,
            is_oldest=previous == self.log.base,
            take_over=name == self.heir and previous.index + len(edits) == self.log.last.index,
        )  # fmt: skip

    def take_reply(
        self, name: str, request: RequestVote | AppendEdits, reply: Vote | Appended | None
    ) -> None:
        """None stands for no reply."""
        seat, peer = self.log.roster.seat(name), self.followers.get(name)
        if peer and isinstance(request, AppendEdits) and not isinstance(reply, Vote):
            peer.reply, peer.is_ready, peer.is_caught_up = reply, False, False
        # A stranger in a seat has forgotten what its holder promised, so its word does not count.
        if not (reply and seat and reply.id == seat.id):
            self.unreachable.add(name)
            return
        self.unreachable.discard(name)
        if reply.office.log == self.office.log and reply.office > self.office:
            self._enter(reply.office)
        elif isinstance(reply, Vote):
            if reply.granted and self.role != "follower" and request == self._vote_request():
                self._count(name, reply)
        elif peer and isinstance(request, AppendEdits) and request.office == self.office:
            self._note_progress(peer, request, reply)

    # Requests from the others.

    def vote(self, request: RequestVote) -> Vote:
        if request.office.log != self.office.log:
            return Vote(self.office, self.log.promises.id)
        would_vote = partial(self._rules.grants_vote, request.candidate, request.last)
        if request.is_trial:  # Thesis §9.6
            is_loyal = self.is_leader or self._timer.now_s() < self._loyal_until_s
            is_open = request.office > self.office and not is_loyal
            granted = is_open and would_vote(None, self.log.last)
            if granted and self.role == "trial" and request.candidate < self.name:
                self.role, self._yet_to_ask = "follower", set()  # Or both would stand.
        else:
            if request.office > self.office:
                self._enter(request.office)
            is_open = request.office == self.office
            granted = is_open and would_vote(self.log.promises.voted_for, self.log.last)
            if granted:
                self.log.promise(replace(self.log.promises, voted_for=request.candidate))
                self._stay_loyal()
        is_doubtful = self.log.promises.doubt > request.last or self._is_wary()
        return Vote(self.office, self.log.promises.id, granted, is_doubtful)

    def append(self, request: AppendEdits) -> Appended:
        log = self.log
        is_my_log = self.office.log in (NO_ID, request.office.log)
        if request.to_id != log.promises.id or not is_my_log or request.office < self.office:
            return Appended(self.office, log.promises.id)  # §5.1
        if request.office > self.office:
            self._enter(request.office)
        self.leader = request.leader
        self._stay_loyal()
        if not log.holds(request.previous):  # §5.3
            self.is_too_far_behind = request.is_oldest
            is_short = log.last.index < request.previous.index
            retry_at = log.last.index if is_short else self.committed
            return Appended(self.office, log.promises.id, index=retry_at)
        self.is_too_far_behind = False
        # Only an edit that differs cuts the log short, so a late or doubled request does not.
        log.append([edit for edit in request.edits if not log.holds(edit.position)])
        log.sync()
        match_index = request.previous.index + len(request.edits)
        self.committed = max(self.committed, min(request.committed, match_index))
        if match_index >= request.committed and log.last.term == self.office.term:
            self.wary_until_s = 0  # Whatever it may have forgotten, it has now been told.
        reply = Appended(self.office, log.promises.id, True, match_index, self._is_doubtful())
        if request.take_over:
            self.why_elected = f"{request.leader} handed over"
            self._stand(is_trial=False)
        return reply

    # Elections.

    def _stand(self, is_trial: bool) -> None:
        self.role, self.leader, self._yet_to_ask = "follower", None, set()
        self._election_due_s = self._after(self._retry * self._random.uniform(1, 2))
        self._retry = min(1.5 * self._retry, LONGEST_RETRY)
        voters = self.log.roster.voters
        seat = self.log.roster.seat(self.name)
        if not (self.may_lead and seat and seat.votes and seat.id == self.log.promises.id):
            return
        if len(voters) == 1 and self.seats_in_settings >= 3 and self._is_wary():
            return  # Its folder may be from before the others joined. If so, they will soon call.
        if not is_trial:
            office = replace(self.office, term=self.office.term + 1)
            self.log.promise(replace(self.log.promises, office=office, voted_for=self.name))
            self._election_due_s = self._after(self._random.uniform(0.5, 1))
        self.role = "trial" if is_trial else "candidate"
        self._votes, self._yet_to_ask = {}, set(voters) - {self.name}
        is_doubtful = self._is_doubtful() or self._is_wary()
        self._count(self.name, Vote(self.office, seat.id, True, is_doubtful))

    def _vote_request(self) -> RequestVote:
        is_trial = self.role == "trial"
        office = replace(self.office, term=self.office.term + is_trial)
        return RequestVote(office, self.name, self.log.last, is_trial)

    def _count(self, name: str, vote: Vote) -> None:
        """A majority shares a member with the one that holds each committed edit, and that member
        refuses a candidate without it. If a voter may have lost an edit, one vote more is
        needed, so that two members are shared. When all vote, there is no one left to ask.
        """
        self._votes[name] = vote
        votes, voters = len(self._votes), len(self.log.roster.voters)
        if votes < voters and any(vote.is_doubtful for vote in self._votes.values()):
            votes -= 1
        if self.is_leader or not self._rules.has_won(votes, voters):
            return
        if self.role == "trial":
            self._stand(is_trial=False)
            return
        self.propose()  # §8
        self.role, self.leader, self._yet_to_ask = "leader", self.name, set()
        self.wary_until_s = 0
        self.why_elected += f", and {', '.join(sorted(self._votes))} voted for it"
        self._track_followers()

    def _enter(self, office: Office) -> None:
        """Whoever hears of a later term follows in it (§5.1)."""
        if self.role != "follower":
            self.step_down()
        self.leader = None
        self.log.promise(replace(self.log.promises, office=office, voted_for=None))

    def _stay_loyal(self) -> None:
        self.role, self._yet_to_ask = "follower", set()
        self._loyal_until_s = self._after(LOYALTY)
        self._postpone_election()

    def _postpone_election(self) -> None:
        self._election_due_s = self._after(self._rules.timeout(self._random))
        self._retry = FIRST_RETRY
        self.why_elected = "no NameNode was active"

    def _is_doubtful(self) -> bool:
        return self.log.promises.doubt > self.log.last

    def _is_wary(self) -> bool:
        return self._timer.now_s() < self.wary_until_s

    # Replication.

    def _track_followers(self) -> None:
        fresh = partial(Progress, self.log.last.index, heard_s=self._timer.now_s())
        names = [seat.name for seat in self.log.roster.seats if seat.name != self.name]
        self.followers = {name: self.followers.get(name) or fresh() for name in names}

    def _note_progress(self, peer: Progress, request: AppendEdits, reply: Appended) -> None:
        if reply.id != request.to_id:
            return
        peer.heard_s, peer.confirmed_round = self._timer.now_s(), request.round
        peer.next_index = reply.index + 1
        if reply.matched:
            peer.match_index = reply.index
            peer.is_ready = reply.index == request.previous.index + len(request.edits)
            peer.is_caught_up = reply.index >= request.committed and not reply.lacks
            self._advance_commit()
        else:
            peer.is_ready = not request.is_oldest

    def _advance_commit(self) -> None:
        if self.committed == self.log.last.index:
            return
        indexes = {name: peer.match_index for name, peer in self.followers.items()}
        index = int(self._reached_by_majority(indexes | {self.name: self.log.synced_index}))
        # An edit of an earlier term may yet be replaced, though a majority holds it (§5.4.2).
        if index > self.committed and self.log.position(index).term == self.office.term:
            self.committed = index

    def _reached_by_majority(self, values: dict[str, float] | dict[str, int]) -> float:
        """The highest value that a majority of the voters has reached."""
        roster = self.log.roster
        return sorted((values[name] for name in roster.voters), reverse=True)[roster.majority - 1]

    def _after(self, timeouts: float) -> float:
        return self._timer.now_s() + timeouts * self._election_s
