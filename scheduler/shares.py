"""Fair shares: which user the next slot is for, and whose attempt is preempted to make room.

Slots go by user first. The `TaskPolicy` then chooses among that user's jobs, so a cluster with one
user is the policy's alone. A user who has been short of their share for `patience_s` is *overdue*,
and takes any free slot, however far from the data. If none is free, an attempt is preempted:

1. The newest of whoever has the most slots, if that is at least two more. Each such move makes the
   shares more even, so none is ever undone.
2. With more users than slots, someone must have none. While slots keep coming free, users just
   wait for their turn. When none does, a user loses their only slot: to anyone, if the attempt has
   outlasted its turn, and otherwise only to a job that has yet to have one.

A preempted task starts again from nothing, so turns of one length would let no longer task finish.
A job's turn therefore grows each time that it is cut short. And since the newest attempt goes
first, new jobs keep taking the same slot, and the tasks in the others run on.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from dfswire.text import count_of
from scheduler.attempts import WorkerState
from scheduler.job import Job
from scheduler.policy import nearest
from scheduler.tasks import Attempt, TaskQueue, TaskState

PATIENCE_HEARTBEATS = 2
"""A user may wait this long twice, to be overdue and for rule 2, and still start within 5 s."""
TURN_HEARTBEATS = 10
TURN_GROWTH = 5
"""A turn gains this many times the longest run that the job has lost."""
HALF_LIFE_HEARTBEATS = 60
"""Of the slot time that counts against a user."""


@dataclass
class User:
    """One user who has jobs, at one moment. All the administrator's machines are one user."""

    uid: int
    slots: int = 0
    waiting: list[Job] = field(default_factory=list)
    """The jobs with a task that could start, oldest first."""


class Claim(NamedTuple):
    """This task is to run on this worker."""

    task: TaskState
    worker: WorkerState
    reason: str


class Preemption(NamedTuple):
    """This attempt is to make room for that claim."""

    victim: Attempt
    reason: str
    """The victim's user reads this, so it names no one."""
    claim: Claim


class FairShares:
    """How much slot time each user has had lately, and who has been kept waiting."""

    def __init__(self, jobs: Mapping[str, Job], heartbeat_s: float) -> None:
        self._jobs = jobs
        self._heartbeat_s = heartbeat_s
        self._patience_s = PATIENCE_HEARTBEATS * heartbeat_s
        self._turn_s = TURN_HEARTBEATS * heartbeat_s
        self._now_s = 0.0
        self._recent_s: dict[int, float] = defaultdict(float)
        self._short_since_s: dict[int, float] = {}

    def tick(self, now_s: float) -> None:
        elapsed_s, self._now_s = now_s - self._now_s, now_s
        for uid in self._recent_s:
            self._recent_s[uid] *= 0.5 ** (elapsed_s / (HALF_LIFE_HEARTBEATS * self._heartbeat_s))
        for job in self._jobs.values():
            job.used_s += job.slots * elapsed_s
            self._recent_s[job.uid] += job.slots * elapsed_s
        users = self._users()
        most = max((user.slots for user in users), default=0)
        short = (u.uid for u in users if u.waiting and (not u.slots or u.slots + 1 < most))
        since_s = {uid: self._short_since_s.get(uid, now_s) for uid in short}
        self._short_since_s = since_s if len(users) > 1 else {}

    def line(self) -> list[User]:
        """Those who want a slot: first by the fewest slots, then the least slot time, then age.

        The time is rounded down, so that a small job keeps its place until it is done.
        """
        waiting = (user for user in self._users() if user.waiting)
        return sorted(waiting, key=lambda u: (u.slots, self._recent_s[u.uid] // self._heartbeat_s))

    def places(self) -> dict[int, int]:
        """Of each uid in the line, from 1."""
        return {user.uid: place for place, user in enumerate(self.line(), 1)}

    def claim_free_slot(self, user: User, alive: Sequence[WorkerState]) -> Claim | None:
        """For a user whom the policy would keep waiting, as it does for a slot near the data."""
        if not self._is_overdue(user):
            return None
        job, task, allowed = _next_task(user, alive)
        free = [worker for worker in allowed if worker.free_slots]
        return self._claim(job, task, cast(WorkerState, nearest(task, free))) if free else None

    def preemption(self, alive: Sequence[WorkerState]) -> Preemption | None:
        """Call when no one wants a free slot, and again after each is carried out."""
        if not self._short_since_s:
            return None
        slots = {user.uid: user.slots for user in self._users()}
        for user in filter(self._is_overdue, self.line()):
            job, task, allowed = _next_task(user, alive)
            others = {a: w for w in allowed for a in w.attempts.values() if a.uid != user.uid}
            for victim, why in self._victims(user, job, list(others), slots):
                return Preemption(victim, why, self._claim(job, task, others[victim]))
        return None

    def _victims(
        self, user: User, job: Job, others: list[Attempt], slots: Mapping[int, int]
    ) -> Iterator[tuple[Attempt, str]]:
        """The attempts that may make room for `job`, the best first, with reasons."""
        newest_first = sorted(others, key=lambda attempt: attempt.started_s)[::-1]
        for attempt in sorted(newest_first, key=lambda attempt: -slots[attempt.uid]):
            if slots[attempt.uid] > user.slots + 1:
                has = count_of(slots[attempt.uid], "slot")
                yield attempt, f"its user had {has}, and another was waiting with {user.slots}"
        if user.slots or not others or self._age_s(newest_first[0]) < self._patience_s:
            return
        crowded = "there are more users than slots, and"
        for attempt in newest_first:
            turn_s = self._turn_s + TURN_GROWTH * self._jobs[attempt.task.job].longest_loss_s
            if self._age_s(attempt) > turn_s:
                yield attempt, f"{crowded} it had had its turn of {turn_s:.0f} s"
        if job.used_s < self._turn_s and not (job.longest_loss_s or job.failures):
            yield newest_first[0], f"{crowded} a new job had yet to have a turn"

    def note_preempted(self, victim: Attempt) -> None:
        """Call once it has ended."""
        if not any(job.slots for job in self._jobs.values() if job.uid == victim.uid):
            job = self._jobs[victim.task.job]
            job.longest_loss_s = max(job.longest_loss_s, victim.duration_s)

    def _claim(self, job: Job, task: TaskState, worker: WorkerState) -> Claim:
        if not task.avoid:
            task = next(iter(cast(TaskQueue, job.runnable()).on(worker.name)), task)
        return Claim(task, worker, f"its user had waited {self._patience_s:g} s for a fair share")

    def _is_overdue(self, user: User) -> bool:
        return self._now_s - self._short_since_s.get(user.uid, self._now_s) >= self._patience_s

    def _age_s(self, attempt: Attempt) -> float:
        return self._now_s - attempt.started_s

    def _users(self) -> list[User]:
        users: dict[int, User] = {}
        for job in self._jobs.values():
            user = users.get(job.uid) or users.setdefault(job.uid, User(job.uid))
            user.slots += job.slots
            if job.runnable():
                user.waiting.append(job)
        return list(users.values())


def _next_task(
    user: User, alive: Sequence[WorkerState]
) -> tuple[Job, TaskState, list[WorkerState]]:
    """A task of the user's job that has had least, and the workers on which it may run.

    It stays off nodes where it has failed: a broken one is always free, and would use up its tries.
    """
    job = min(user.waiting, key=lambda job: (job.slots, job.used_s))
    queue = cast(TaskQueue, job.runnable())
    task = next(iter(queue.retries or queue.everywhere()))
    usable = [worker for worker in alive if worker.may_run_tasks_of(user.uid)]
    return job, task, [worker for worker in usable if worker.name not in task.avoid] or usable


def why_waiting(
    job: Job, alive: Sequence[WorkerState], places: Callable[[], dict[int, int]]
) -> str:
    """What a job that runs nothing is waiting for, or "".

    It tells nothing of others' jobs but how many users stand before this one in the line.
    """
    usable = [worker for worker in alive if worker.may_run_tasks_of(job.uid)]
    if alive and not usable:
        why = f"{alive[0].name} cannot: {alive[0].cannot_confine}"
        return f"a node that can confine a user's tasks; {why}"
    if not any(worker.slots for worker in usable):
        return "a chunkserver to come alive"
    if job.slots or not (queue := job.runnable()):
        return ""
    if any(worker.free_slots for worker in usable):
        return f"a slot {'where its task has not failed' if queue.retries else 'near its input'}"
    is_own = {attempt.uid == job.uid for worker in usable for attempt in worker.attempts.values()}
    if False not in is_own:
        return "a slot: its user's other jobs have them all"
    own = "its user's other jobs and " * (True in is_own)
    place = places()[job.uid]
    return f"a slot: {own}other users have them all, and its user is number {place} in line"
