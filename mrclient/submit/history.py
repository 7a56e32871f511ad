"""Jobs that someone has submitted: finding one, reading its logs, killing it."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from dfswire.cluster.home import SCHEDULER
from dfswire.errors import DfsError, NotFound, NotRunning, TryAgain
from dfswire.messages import jobs
from dfswire.messages.admin import GetReport
from dfswire.messages.jobs import AttemptReport, JobRecord, JobReport, JobSummary
from dfswire.messages.workers import PermitLogs, ReadTaskLog
from dfswire.rpc.readiness import require_running
from dfswire.topology import Peer
from mrclient.engine.schedule import own_report
from mrclient.files.filesystem import FileSystem

NO_SCHEDULER = "a scheduler"
"""What a job waits for while none answers."""


def list_jobs(fs: FileSystem) -> list[JobSummary]:
    """The caller's jobs, oldest first. The administrator gets everyone's."""
    caller = fs.caller
    ask = partial(caller.ask, SCHEDULER, retry_s=0, timeout_s=caller.home.timers.stale_s)
    return with_waits(fs.ask(jobs.ListJobs()), ask)


def with_waits(
    listed: list[JobSummary], ask_scheduler: Callable[[jobs.GetWaitingJobs], dict[str, str]]
) -> list[JobSummary]:
    """The NameNode's list, with what the scheduler says each unfinished job is waiting for."""
    unfinished = dict.fromkeys((job.job for job in listed if job.state == "running"), NO_SCHEDULER)
    try:
        waits = ask_scheduler(jobs.GetWaitingJobs()) if unfinished else {}
    except (TryAgain, NotRunning):
        waits = unfinished
    return [
        replace(job, waiting_for=waits.get(job.job, "")) if job.job in unfinished else job
        for job in listed
    ]


def find_job(fs: FileSystem, name: str) -> JobSummary:
    """By its id, by the number that ends its id, or `last`, which is the caller's own."""
    for job in reversed(fs.ask(jobs.ListJobs(only_own=name == "last"))):
        if name in (job.job, "last") or name.lstrip("0") == job.job.rpartition("_")[2].lstrip("0"):
            return job
    if name == "last":
        raise NotFound("you have run no job yet; see `dfs job list`")
    raise NotFound(f"there is no job called {name}; see `dfs job list`")


def report_of(fs: FileSystem, name: str) -> JobReport:
    job = find_job(fs, name)
    record = fs.ask(jobs.GetJobRecord(job.job))
    home = fs.caller.home
    if job.state == "running" and any(map(home.url_of, home.names_for(SCHEDULER))):
        record = JobRecord(record.spec, fs.caller.ask(SCHEDULER, jobs.GetJobReport(job.job)))
    elif record.report.state == "running":
        record = replace(record, report=replace(record.report, waiting_for=NO_SCHEDULER))
    return own_report(record)


def kill(fs: FileSystem, name: str) -> JobReport:
    """Returns once the job has ended, one way or another."""
    job = find_job(fs, name).job
    require_running(fs.caller.home, SCHEDULER)
    fs.caller.ask(SCHEDULER, jobs.KillJob(job))
    while fs.caller.ask(SCHEDULER, jobs.WatchJob(job, wait_s=1)).state == "running":
        fs.caller.ask(SCHEDULER, jobs.KillJob(job))  # A new scheduler has not heard of it.
    return own_report(fs.ask(jobs.GetJobRecord(job)))


def permit_for_logs(fs: FileSystem, job: str) -> str:
    """For `ReadTaskLog`. The administrator needs none, and so needs no scheduler either."""
    return fs.caller.ask(SCHEDULER, PermitLogs(job)) if fs.caller.home.user else ""


def logs_of(fs: FileSystem, report: JobReport) -> Iterator[tuple[AttemptReport, bytes | None]]:
    """Each attempt's log, or None if the node that keeps it is out of reach."""
    nodes = {n.name: Peer(n.name, n.url) for n in fs.ask(GetReport()).nodes if n.liveness == "live"}
    permit = permit_for_logs(fs, report.job)
    for attempt in report.attempts:
        request = ReadTaskLog(report.job, attempt.attempt, permit)
        try:
            yield attempt, fs.caller.call(nodes[attempt.node], request)
        except (KeyError, DfsError):
            nodes.pop(attempt.node, None)
            yield attempt, None
