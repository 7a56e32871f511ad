"""The scheduler's decisions, with no I/O: beats, happenings and ticks go in, instructions come out.

The core holds no socket, thread or sleep, and reads time only from the clock that it is handed.
"""

from collections import deque
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from typing import cast

from msgspec.structs import replace

from dfswire.clock import AwakeTimer, Clock
from dfswire.cluster.settings import Settings
from dfswire.events import (
    SCHEDULER_EPOCH_SHIFT,
    Event,
    JobChanged,
    LoggedEvent,
    NodeChanged,
    StepCommitted,
    Withheld,
)
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.accounts import ADMINISTRATOR, Principal
from dfswire.messages.jobs import EndJob, JobProgress, JobReport, JobState, PublishStep
from dfswire.messages.tasks import TaskFailure, TaskResult
from dfswire.messages.workers import (
    AttemptStatus,
    Share,
    SlotReport,
    StepId,
    WorkerBeat,
    WorkerOrders,
)
from dfswire.topology import Peer
from scheduler import limits
from scheduler.attempts import Attempts, WorkerState
from scheduler.instructions import (
    EndRecorded,
    EndRefused,
    Happening,
    Instruction,
    JobCannotGoOn,
    JobRecorded,
    JobUnwanted,
    KillRequested,
    NudgeNode,
    PlanStep,
    StepPlanned,
    StepPublished,
)
from scheduler.job import Job, StepRun, may_see
from scheduler.policy import DelayScheduling, TaskPolicy, WaitingJob, nearest
from scheduler.shares import Claim, FairShares, User, why_waiting
from scheduler.speculation import stragglers
from scheduler.tasks import Attempt, TaskQueue, TaskState

EVENTS_KEPT = 50_000


class SchedulerCore:
    """All that one scheduler knows and decides. In Hadoop 1 this is the JobTracker."""

    def __init__(
        self, epoch: int, settings: Settings, clock: Clock, policy: TaskPolicy | None = None
    ) -> None:
        self.tick_s = settings.timers.heartbeat_s / 4
        self.jobs: dict[str, Job] = {}
        self.events = RecentEvents(clock, epoch, self.jobs)
        self.epoch = epoch
        self.hears_nodes = True
        self._timers = settings.timers
        self._clock = clock
        self._timer = AwakeTimer(clock, longest_gap_s=2 * self.tick_s)
        self._policy = policy or DelayScheduling(settings.timers.locality_wait_s)
        self._shares = FairShares(self.jobs, settings.timers.heartbeat_s)
        # Expected nodes count as alive but full, so that a task waits for its data's node to call.
        self._workers = {n.name: WorkerState(Peer(n.name, "", n.rack)) for n in settings.nodes}
        self._attempts = Attempts(
            epoch, self._workers, clock, self._timer, self.events, self._timers
        )
        self._instructions: list[Instruction] = []
        self._ends_to_repeat: list[EndJob] = []

    def handle(self, happening: Happening) -> list[Instruction]:
        """Take in how an errand went, or what a user asks for."""
        if isinstance(happening, JobRecorded):
            if (name := happening.record.spec.job) not in self.jobs:
                self.jobs[name] = Job(happening.record)
                self._begin_next_step(self.jobs[name])
        elif isinstance(happening, EndRecorded):
            self.jobs.pop(happening.job, None)
        elif isinstance(happening, EndRefused):
            self.jobs[happening.request.report.job].end_refusal = happening.error
            self._ends_to_repeat.append(happening.request)
        elif (job := self.jobs.get(happening.job)) and not job.final_report:
            self._advance(job, happening)
        return self._dispatch()

    def beat(self, beat: WorkerBeat) -> tuple[WorkerOrders, list[Instruction]]:
        """Take in a worker's heartbeat. The orders are the reply to it."""
        worker = self._workers.setdefault(beat.node.name, WorkerState(beat.node))
        is_news = worker.boot != beat.boot or worker.liveness != "live"
        is_news |= worker.slots != beat.slots or any(status.outcome for status in beat.attempts)
        if worker.boot != beat.boot:
            self._lose(worker, f"{worker.name} restarted")
            worker.boot, worker.last_sequence = beat.boot, -1
        if beat.sequence <= worker.last_sequence:
            return WorkerOrders(), self._dispatch()  # A later beat has overtaken it.
        worker.peer, worker.slots, worker.last_sequence = beat.node, beat.slots, beat.sequence
        worker.liveness, worker.heard_s = "live", self._timer.now_s()
        worker.steps, worker.cannot_confine = beat.steps, beat.cannot_confine
        for status in beat.attempts:
            if attempt := worker.attempts.get(status.attempt):
                worker.unconfirmed.pop(attempt.name, None)
                self._take_status(attempt, status)
        # Most beats change nothing, and assigning walks over every node.
        instructions = self._dispatch(answering=worker.name) if is_news else []
        unwanted = (s.attempt for s in beat.attempts if s.attempt not in worker.attempts)
        over = (step for step in beat.steps if self._is_over(step))
        orders = WorkerOrders(tuple(worker.unconfirmed.values()), tuple(unwanted), tuple(over))
        return orders, instructions

    def tick(self) -> list[Instruction]:
        """Call every `tick_s`."""
        now_s = self._timer.now_s()
        for worker in self._workers.values():
            silent_s = now_s - worker.heard_s
            if worker.liveness == "live" and silent_s >= self._timers.stale_s:
                worker.liveness = "stale"
                for name in list(worker.unconfirmed):
                    self._end_as_lost(worker.attempts[name], f"{worker.name} never took it up")
            if worker.liveness == "stale" and silent_s >= self._timers.dead_s:
                worker.liveness, reason = "dead", f"no heartbeat for {self._timers.dead_s:g} s"
                self.events.emit(NodeChanged(worker.name, "dead", reason))
                self._lose(worker, f"{worker.name} died")
        heard_s = max((worker.heard_s for worker in self._workers.values()), default=0)
        self.hears_nodes = now_s - heard_s < self._timers.dead_s
        self._instructions += self._ends_to_repeat
        self._ends_to_repeat = []
        self._shares.tick(now_s)
        self._assign()
        self._preempt()
        self._back_up_stragglers()
        return self._dispatch()

    def progress(self, job: Job) -> JobProgress:
        return job.progress(self._waiting_for(job, self._shares.places))

    def report(self, job: Job) -> JobReport:
        return replace(job.report(), waiting_for=self._waiting_for(job, self._shares.places))

    def waiting_jobs(self, who: Principal) -> dict[str, str]:
        seen = (job for job in self.jobs.values() if may_see(who, job.uid))
        places = cache(self._shares.places)
        return {job.name: why for job in seen if (why := self._waiting_for(job, places))}

    def slots(self, who: Principal = ADMINISTRATOR) -> dict[str, SlotReport]:
        return {w.name: w.report(who) for w in self._workers.values() if w.boot is not None}

    def share(self, who: Principal) -> Share:
        places = self._shares.places()
        return Share(
            held=sum(job.slots for job in self.jobs.values() if job.uid == who.uid),
            slots=sum(w.slots for w in self.live_workers() if w.may_run_tasks_of(who.uid)),
            place=places.get(who.uid),
            waiting_users=len(places),
        )

    def _waiting_for(self, job: Job, places: Callable[[], dict[int, int]]) -> str:
        if job.end_refusal:
            return f"the NameNode to record its end: {job.end_refusal}"
        return why_waiting(job, self.live_workers(), places)

    def live_workers(self) -> list[WorkerState]:
        return [worker for worker in self._workers.values() if worker.liveness == "live"]

    # A job's life

    def _advance(self, job: Job, happening: Happening) -> None:
        match happening:
            case StepPlanned(splits=splits):
                number, now_s = job.steps_done, self._timer.now_s()
                job.step = StepRun(job.name, number, job.spec.steps[number], splits, now_s)
            case StepPublished() if job.publishing:
                output = job.spec.output_of(job.steps_done)
                self.events.emit(StepCommitted(job.name, job.steps_done, output))
                job.published, job.publishing, job.step = job.publishing, None, None
                self._begin_next_step(job)
            case JobCannotGoOn(error=error):
                self._conclude(job, "failed", error)
            case KillRequested():
                self._kill(job, "it was killed")
            case JobUnwanted(reason=reason):
                self._kill(job, reason)

    def _kill(self, job: Job, reason: str) -> None:
        """A commit cannot be called back. If it is the last, the job has succeeded."""
        job.kill_reason = reason
        if not job.publishing:
            self._conclude(job, "killed", reason)

    def _begin_next_step(self, job: Job) -> None:
        if job.steps_done == len(job.spec.steps):
            self._conclude(job, "succeeded")
        elif job.kill_reason:
            self._conclude(job, "killed", job.kill_reason)
        else:
            self.events.emit(JobChanged(job.name, "running", f"step {job.steps_done + 1} begins"))
            self._instructions.append(PlanStep(job.spec, job.steps_done))

    def _take_status(self, attempt: Attempt, status: AttemptStatus) -> None:
        job, step = self._job_and_step_of(attempt)
        match status.outcome and limits.vetted(status.outcome, attempt.task, len(step.reduces)):
            case None:
                attempt.fraction_done = min(max(0, status.fraction_done), 1)  # NaN becomes 0.
            case TaskResult() as result:
                step.counter_bytes += limits.counter_bytes(result.counters)
                if job.uid and step.counter_bytes > limits.MAX_COUNTER_BYTES:
                    self._conclude(job, "failed", "its tasks keep too many counters between them")
                    return
                self._attempts.succeeded(step, attempt, result)
                if step.is_done:
                    self._publish(job, step)
            case TaskFailure() as failure:
                job.failures += 1
                why = self._attempts.failed(job.spec, step, attempt, failure)
                if job.uid and job.failures >= limits.MAX_FAILURES:
                    why = f"its tasks failed {job.failures:,} times between them"
                if why:
                    self._conclude(job, "failed", why, failure)

    def _publish(self, job: Job, step: StepRun) -> None:
        self._attempts.kill_all(step, "the step finished without it")
        if trouble := job.counter_trouble():
            self._conclude(job, "failed", trouble)
            return
        job.publishing = report = job.report()
        winners = step.output_attempts()
        self._instructions.append(PublishStep(self.epoch, step.number, winners, report))

    def _conclude(
        self, job: Job, state: JobState, error: str = "", failure: TaskFailure | None = None
    ) -> None:
        if job.step:
            self._attempts.kill_all(job.step, f"the job ended: {error}")
        report = job.conclude(state, self._clock.wall_s(), error, failure)
        self.events.emit(JobChanged(job.name, state, error or "its last step is published"))
        self._instructions.append(EndJob(self.epoch, report))

    def _is_over(self, step: StepId) -> bool:
        job = self.jobs.get(step.job)
        return job is None or job.final_report is not None or step.step < job.steps_done

    # Slots

    def _dispatch(self, answering: str = "") -> list[Instruction]:
        """Fill the free slots, and hand over all that has been decided."""
        self._assign()
        nudged = [self._workers[name] for name in self._attempts.to_nudge if name != answering]
        self._attempts.to_nudge.clear()
        instructions, self._instructions = self._instructions, []
        return instructions + [NudgeNode(worker.peer) for worker in nudged]

    def _assign(self) -> None:
        """Fill free slots, each for the first user in line who will take one.

        Nodes that already work on a running step are listed first, and so win ties. A small job's
        reducer then runs beside its map's output, and in a table job it can take over the map's
        process, which has imported polars.
        """
        while line := self._shares.line():
            alive = self.live_workers()
            if not any(worker.free_slots for worker in alive):
                return
            alive.sort(key=lambda worker: all(map(self._is_over, worker.steps)))
            claim = next(filter(None, (self._free_slot_for(user, alive) for user in line)), None)
            if claim is None:
                return
            self._start(claim)

    def _free_slot_for(self, user: User, alive: list[WorkerState]) -> Claim | None:
        usable = [worker for worker in alive if worker.may_run_tasks_of(user.uid)]
        if not any(worker.free_slots for worker in usable):
            return None
        if choice := self._policy.choose(usable, [self._as_waiting(job) for job in user.waiting]):
            worker = self._workers[choice.worker.name]
            return Claim(cast(TaskState, choice.task), worker, choice.reason)
        return self._shares.claim_free_slot(user, usable)

    def _as_waiting(self, job: Job) -> WaitingJob:
        step, queue = cast(StepRun, job.step), cast(TaskQueue, job.runnable())
        return WaitingJob(
            job.name,
            running_on=[attempt.node.name for attempt in step.running.values()],
            waited_s=self._timer.now_s() - step.last_local_start_s,
            retries=queue.retries,
            fresh=queue,
            used_s=job.used_s,
        )

    def _preempt(self) -> None:
        """The slot is filled in the same move, so that no one else can take it."""
        while preemption := self._shares.preemption(self.live_workers()):
            victim, reason, claim = preemption
            self._attempts.preempt(self._job_and_step_of(victim)[1], victim, reason)
            self._shares.note_preempted(victim)
            self._start(claim)

    def _start(self, claim: Claim) -> None:
        job = self.jobs[claim.task.job]
        self._attempts.start(job.spec, cast(StepRun, job.step), *claim)

    def _back_up_stragglers(self) -> None:
        workers, now_s = self._workers.values(), self._timer.now_s()
        silent = {worker.name for worker in workers if worker.liveness != "live"}
        for job in self.jobs.values():
            if step := job.active_step:
                for slow, reason in stragglers(step, silent, now_s, self._timers.stale_s):
                    shunned = silent | slow.task.avoid | {slow.node.name}
                    usable = (w for w in workers if w.may_run_tasks_of(job.uid))
                    if free := [w for w in usable if w.free_slots and w.name not in shunned]:
                        worker = self._workers[nearest(slow.task, free).name]
                        self._attempts.start(job.spec, step, slow.task, worker, reason)

    def _lose(self, worker: WorkerState, reason: str) -> None:
        for attempt in list(worker.attempts.values()):
            self._end_as_lost(attempt, reason)
        for job in self.jobs.values():
            if job.active_step:
                self._attempts.lose_map_output(job.active_step, worker.name, reason)

    def _end_as_lost(self, attempt: Attempt, reason: str) -> None:
        self._attempts.end(self._job_and_step_of(attempt)[1], attempt, "lost", reason)

    def _job_and_step_of(self, running: Attempt) -> tuple[Job, StepRun]:
        job = self.jobs[running.task.job]
        return job, cast(StepRun, job.step)


class RecentEvents:
    """The scheduler's event log. It lives in memory; what must last is in each job's report."""

    def __init__(self, clock: Clock, epoch: int, jobs: Mapping[str, Job]) -> None:
        self._clock = clock
        self._jobs = jobs
        self._entries: deque[tuple[LoggedEvent, int | None]] = deque(maxlen=EVENTS_KEPT)
        """Each with the uid of its job's owner, if it is about a job."""
        self._last_number = epoch << SCHEDULER_EPOCH_SHIFT

    def emit(self, event: Event) -> None:
        self._last_number += 1
        uid = self._jobs[job].uid if (job := getattr(event, "job", None)) else None
        self._entries.append((LoggedEvent(self._last_number, self._clock.wall_s(), event), uid))

    def page_after(self, number: int | None, who: Principal = ADMINISTRATOR) -> list[LoggedEvent]:
        wanted = PAGE_ITEMS if number is None else max(0, self._last_number - number)
        newest_first = list(islice(reversed(self._entries), wanted))
        return [
            entry if uid is None or may_see(who, uid) else LoggedEvent(entry.number, 0, Withheld())
            for entry, uid in newest_first[::-1][:PAGE_ITEMS]
        ]
