"""What the page asks about jobs. Each answer has a bounded size."""

from collections import Counter
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from dfslab.web.views.source import ClusterSource
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages import Message, jobs
from dfswire.messages.admin import GetReport
from dfswire.messages.jobs import JobProgress, JobReport, JobSummary
from mrclient.engine.schedule import own_progress, own_report
from mrclient.submit.history import with_waits

MAX_JOBS = 100
MAX_ATTEMPTS = 2000


class JobPage(Message, frozen=True):
    report: JobReport
    """With only the latest attempts."""
    attempts_left_out: int
    progress: JobProgress | None
    shuffle: list[tuple[str, str, int]]
    """From a rack, to a rack, the bytes that succeeded reduce attempts fetched."""


def job_list(source: ClusterSource) -> list[JobSummary]:
    """The newest first."""
    newest = source.ask(NAMENODE, jobs.ListJobs())[: -MAX_JOBS - 1 : -1]
    return with_waits(newest, partial(source.ask, SCHEDULER))


def job_page(source: ClusterSource, job: str) -> JobPage:
    record, progress = source.ask(NAMENODE, jobs.GetJobRecord(job)), None
    if record.report.state == "running":
        record = replace(record, report=replace(record.report, waiting_for="a scheduler"))
        with suppress(TryAgain, NotRunning):
            record = replace(record, report=source.ask(SCHEDULER, jobs.GetJobReport(job)))
            progress = own_progress(source.ask(SCHEDULER, jobs.WatchJob(job)), record.spec.steps)
    report = own_report(record)
    latest = sorted(report.attempts, key=lambda attempt: attempt.started)[-MAX_ATTEMPTS:]
    left_out = len(report.attempts) - len(latest)
    shuffle = _shuffle_of(source, report)
    return JobPage(replace(report, attempts=tuple(latest)), left_out, progress, shuffle)


def _shuffle_of(source: ClusterSource, report: JobReport) -> list[tuple[str, str, int]]:
    rack_of = {node.name: node.rack for node in source.ask(NAMENODE, GetReport()).nodes}
    sizes: Counter[tuple[str, str]] = Counter()
    for attempt in report.attempts:
        if attempt.state == "succeeded":
            for rack, size in attempt.shuffle_bytes_by_rack.items():
                sizes[rack, rack_of.get(attempt.node, "?")] += size
    return [(*racks, size) for racks, size in sorted(sizes.items())]
