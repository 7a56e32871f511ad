"""What the page asks about jobs. Each answer has a bounded size."""

import math
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from dfslab.web.views.source import ClusterSource
from dfswire import events
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.messages import Message, jobs
from dfswire.messages.admin import GetReport
from dfswire.messages.jobs import AttemptReport, JobProgress, JobRecord, JobReport, JobSummary
from dfswire.messages.tasks import Counters
from mrclient.engine.failures import whereabouts
from mrclient.engine.schedule import own_progress, own_report
from mrclient.explain import causes, stories
from mrclient.submit.history import NO_SCHEDULER, with_waits

MAX_JOBS = 100
MAX_ATTEMPTS = 2000
MAX_MARKS = 500
MAX_JOBS_REMEMBERED = 12
MAX_JOBS_GLANCED_AT = 3
GLANCE_EVERY_S = 1
OUT_OF_SIGHT = "its scheduler was lost while it ran"


class Absence(Message, frozen=True):
    """A time during a job in which the NameNode held a node for stale, or for dead."""

    node: str
    state: str
    began: float
    ended: float | None


class JobPage(Message, frozen=True):
    report: JobReport
    """With only the latest attempts."""
    attempts_left_out: int
    progress: JobProgress | None
    shuffle: list[tuple[str, str, int]]
    """From a rack, to a rack, the bytes that succeeded reduce attempts fetched."""
    absences: list[Absence]
    takeovers: list[tuple[float, str]]
    """When a scheduler took the job over, and which."""
    whereabouts: list[tuple[str, str | None]]
    """What the task that made the job fail was working on, as `dfs run` says it."""
    is_final: bool
    """A failed record's line is counted just after the job has ended."""


def job_list(source: ClusterSource) -> list[JobSummary]:
    """The newest first."""
    newest = source.ask(NAMENODE, jobs.ListJobs())[: -MAX_JOBS - 1 : -1]
    return with_waits(newest, partial(source.ask, SCHEDULER))


class _Sight(NamedTuple):
    """The last that the schedulers told of a job."""

    attempts: dict[str, AttemptReport]
    """Each as it is to be shown if no more is ever heard of it."""
    progress: JobProgress
    step_counters: tuple[Counters, ...]


class JobWatch:
    """Answers about jobs, and remembers what it saw of those that ran lately.

    The running step's attempts are only in the scheduler's memory, and would vanish with it.
    """

    def __init__(self, source: ClusterSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._sights: dict[str, _Sight] = {}
        self._stirred: list[str] = []
        self._glanced_s = -math.inf

    def page(self, job: str) -> JobPage:
        report, progress = self._look(job)
        latest = sorted(report.attempts, key=lambda attempt: attempt.started)[-MAX_ATTEMPTS:]
        upsets, failure = stories.upsets(self._source), report.failure
        takeovers = [
            (entry.time, entry.event.scheduler)
            for entry in causes.during(report.started, report.ended, upsets)
            if isinstance(entry.event, events.SchedulerChosen)
        ]
        is_uncounted = failure and failure.record and not failure.record.is_counted
        return JobPage(
            replace(report, attempts=tuple(latest)),
            attempts_left_out=len(report.attempts) - len(latest),
            progress=progress,
            shuffle=_shuffle_of(self._source, report),
            absences=_absences(report, upsets)[-MAX_MARKS:],
            takeovers=takeovers[-MAX_MARKS:],
            whereabouts=list(whereabouts(failure)) if failure else [],
            is_final=report.ended is not None and not is_uncounted,
        )

    def report(self, job: str) -> JobReport:
        return self._look(job)[0]

    def glance(self, stirred: Iterable[str]) -> None:
        """Keep up with the last few jobs that had events, though no page is showing them."""
        self._stirred = list(dict.fromkeys([*self._stirred, *stirred]))[-MAX_JOBS_GLANCED_AT:]
        if abs((now := self._source.now()) - self._glanced_s) >= GLANCE_EVERY_S:
            while self._stirred:
                self._glanced_s = now
                with suppress(DfsError):
                    self._look(self._stirred.pop())

    def _look(self, job: str) -> tuple[JobReport, JobProgress | None]:
        record = self._source.ask(NAMENODE, jobs.GetJobRecord(job))
        report, progress = self._current(record)
        if sight := self._sights.get(job):
            known = {attempt.attempt for attempt in report.attempts}
            forgotten = (each for name, each in sight.attempts.items() if name not in known)
            report = replace(report, attempts=(*report.attempts, *forgotten))
        progress = progress and own_progress(progress, record.spec.steps)
        return own_report(replace(record, report=report)), progress

    def _current(self, record: JobRecord) -> tuple[JobReport, JobProgress | None]:
        job, report, steps = record.spec.job, record.report, len(record.spec.steps)
        if report.state != "running":
            return report, None
        with suppress(TryAgain, NotRunning):
            progress = self._source.ask(SCHEDULER, jobs.WatchJob(job))
            report = self._source.ask(SCHEDULER, jobs.GetJobReport(job))
            self._remember(report, progress)
            return report, progress
        progress = JobProgress(step=min(len(report.step_counters), steps - 1), steps=steps)
        if (sight := self._sights.get(job)) and sight.progress.step == progress.step:
            report, progress = replace(report, step_counters=sight.step_counters), sight.progress
        waiting = replace(report, waiting_for=NO_SCHEDULER)
        return waiting, replace(progress, waiting_for=NO_SCHEDULER)

    def _remember(self, report: JobReport, progress: JobProgress) -> None:
        now = self._source.now()
        seen = {
            each.attempt: replace(each, state="lost", ended=now, reason=OUT_OF_SIGHT)
            if each.state == "running"
            else each
            for each in report.attempts
        }
        with self._lock:
            if before := self._sights.pop(report.job, None):
                seen = before.attempts | seen
            latest = sorted(seen.items(), key=lambda item: item[1].started)[-MAX_ATTEMPTS:]
            self._sights[report.job] = _Sight(dict(latest), progress, report.step_counters)
            if len(self._sights) > MAX_JOBS_REMEMBERED:
                del self._sights[next(iter(self._sights))]


def _absences(report: JobReport, upsets: list[LoggedEvent]) -> list[Absence]:
    absences: list[Absence] = []
    open_ones: dict[str, Absence] = {}
    for entry in causes.during(-math.inf, report.ended, upsets):
        match entry.event:
            case events.NodeChanged(node, "live" | "stale" | "dead" as state):
                if (before := open_ones.pop(node, None)) and entry.time > report.started:
                    absences.append(replace(before, ended=entry.time))
                if state != "live":
                    open_ones[node] = Absence(node, state, entry.time, None)
    return [*absences, *open_ones.values()]


def _shuffle_of(source: ClusterSource, report: JobReport) -> list[tuple[str, str, int]]:
    rack_of = {node.name: node.rack for node in source.ask(NAMENODE, GetReport()).nodes}
    sizes: Counter[tuple[str, str]] = Counter()
    # A reducer that a lost scheduler had seen succeed is run again, and must count once.
    won = (a for a in sorted(report.attempts, key=lambda a: a.started) if a.state == "succeeded")
    for attempt in {(a.step, a.kind, a.task): a for a in won}.values():
        for rack, size in attempt.shuffle_bytes_by_rack.items():
            sizes[rack, rack_of.get(attempt.node, "?")] += size
    return [(*racks, size) for racks, size in sorted(sizes.items())]
