"""A job: what a client submits, what the NameNode records of it, and how it went."""

import sys
from typing import Annotated, Literal

from msgspec import Meta

from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Count, Message, Mutation, Name, Request
from dfswire.messages.accounts import ADMINISTRATOR, Principal
from dfswire.messages.tasks import Counters, InputFile, Step, TaskFailure, TaskKind
from dfswire.paths import staging_folder
from dfswire.text import MIB
from dfswire.topology import Locality

PYTHON_VERSION = "{}.{}".format(*sys.version_info)

STAGING_CHUNK_BYTES = 64 * MIB
"""Uploaded input and the output of inner steps are cut at this size whatever the cluster's default,
as an inline run cuts them. The same splits give the same bytes."""

UNWANTED = "its submitter fell silent, or called it off"
"""The error in the report of a job that was ended for that reason."""
REVOKED = "its user's credential was revoked"

JobState = Literal["running", "succeeded", "failed", "killed"]
AttemptState = Literal["running", "succeeded", "failed", "killed", "lost"]


def bundle_path(job: str) -> str:
    return f"{staging_folder(job)}/bundle.zip"


def attempt_output_path(job: str, attempt: str) -> str:
    return f"{staging_folder(job)}/attempts/{attempt}"


def step_output_folder(job: str, step: int) -> str:
    return f"{staging_folder(job)}/step-{step}"


class JobSpec(Message, frozen=True):
    """A job as it is submitted: its input, its steps and its output. Its code is in staging."""

    job: Name
    name: str
    inputs: tuple[InputFile, ...]
    steps: tuple[Step, ...]
    output: str | None
    """The folder to publish. Without one, the submitter reads the output from staging."""
    owner: str
    interpreter: str
    """The Python that runs the tasks on a local cluster. Other machines use their own."""
    python: str = PYTHON_VERSION
    """The submitter's minor version. Pickled code runs under no other."""
    output_is_draft: bool = False
    """Whether the submitter has yet to move `output` to where the user wants it."""
    user: Principal = ADMINISTRATOR
    """As whom its tasks act. The scheduler fills it in, whatever the submitter has put here."""

    @property
    def needs_submitter(self) -> bool:
        """Whether its output would reach no one once the submitter is gone."""
        return self.output is None or self.output_is_draft

    def output_of(self, step: int) -> str:
        if self.output and step == len(self.steps) - 1:
            return self.output
        return step_output_folder(self.job, step)


class AttemptReport(Message, frozen=True):
    """The history of one attempt at a task."""

    attempt: Name
    step: Count
    kind: TaskKind
    task: Count
    node: Name
    state: AttemptState
    locality: Locality
    """For a reduce task, how near it ran to the farthest map output that it fetched."""
    chunk: str | None
    speculative: bool
    started: float
    ended: float | None
    reason: str
    """Why it ended as it did, unless it succeeded."""
    why_here: str
    """Why it was given to its node."""
    shuffle_bytes_by_rack: dict[str, Count] = {}  # noqa: RUF012 - msgspec copies it
    """How much map output a reduce attempt was to fetch from each rack."""
    traceback: str = ""
    """Kept for the first failures of each step, so that a report stays small."""


class JobProgress(Message, frozen=True):
    """How far a job has come, for a progress bar."""

    state: JobState = "running"
    step: Count = 0
    steps: Count = 1
    maps: Count = 0
    reducers: Count = 0
    map_fraction: float = 0
    reduce_fraction: float = 0
    waiting_for: str = ""
    """Set while none of its tasks can run, with the cause. Its state is "running" all the same."""


class JobReport(Message, frozen=True):
    """The history of a job: its state, its counters and every attempt."""

    job: Name
    name: str
    state: JobState
    started: float
    ended: float | None = None
    step_counters: tuple[Counters, ...] = ()
    attempts: tuple[AttemptReport, ...] = ()
    error: str = ""
    failure: TaskFailure | None = None
    waiting_for: str = ""
    """As in `JobProgress`."""


# To the scheduler.


class SubmitJob(Request[None], frozen=True):
    """Start a job whose staging folder is ready. Submitting it twice starts it once."""

    spec: JobSpec


class WatchJob(Request[JobProgress], frozen=True):
    """Ask for a job's progress. The reply comes when the job ends, or after `wait_s`."""

    job: Name
    wait_s: float = 0

    @property
    def held_s(self) -> float:
        return min(self.wait_s, 1) if self.wait_s > 0 else 0


class GetJobReport(Request[JobReport], frozen=True):
    """Ask for the history of a job, running or ended."""

    job: Name


class GetWaitingJobs(Request[dict[str, str]], frozen=True):
    """Ask which of the caller's jobs are waiting, and for what. The administrator gets all."""


class KillJob(Request[None], frozen=True):
    """Stop a job. A step that is being published is finished first."""

    job: Name


# To the NameNode, which keeps all that must outlive a scheduler.


class CreateJob(Mutation[str], frozen=True):
    """Make a staging folder. The reply is the job's id, which also names the submitter's lease."""

    owner: str


class PinFiles(Mutation[list[InputFile]], frozen=True):
    """Give the job its own view of these files as they are now. No chunk is copied."""

    job: Name
    paths: Annotated[list[str], Meta(max_length=PAGE_ITEMS)]


class ReleaseJob(Mutation[None], frozen=True):
    """Say that the submitter is done with the staging folder, which goes when the job ends.

    A job that needs its submitter is called off by this, as it is when the lease runs out.
    """

    job: Name
    kill: bool = False
    """The job is to publish nothing more, even if no scheduler could be told so."""
    lines_skipped: Count | None = None
    """For the report, if a record made the job fail: its input goes with the staging folder."""


class JobRecord(Message, frozen=True):
    """What the NameNode stores of a job, which is enough for a new scheduler to resume it."""

    spec: JobSpec
    report: JobReport
    """As of the last step that was published."""
    kill_requested: bool = False


class SchedulerGrant(Message, frozen=True):
    """A new scheduler's epoch, and the jobs that it must resume."""

    epoch: Count
    unfinished_jobs: list[Name]


class ClaimScheduler(Mutation[SchedulerGrant], frozen=True):
    """Ask to be the active scheduler. No earlier one can then record or publish anything.

    It is refused with `Busy` while another is active.
    """

    scheduler: Name


class SchedulerBeat(Request[dict[Name, str]], frozen=True):
    """The active scheduler's sign of life. The reply is the jobs to call off, with the reasons."""

    epoch: Count
    hears_nodes: bool = True
    """If not, and nodes are alive, it is cut off from them, and a standby may take its place."""


class StartJob(Mutation[bool], frozen=True):
    """Record a new job. The reply is False if it had been started before."""

    epoch: Count
    record: JobRecord


class PublishStep(Mutation[None], frozen=True):
    """In one transaction, make the winning attempts' files the step's output."""

    epoch: Count
    step: Count
    winners: list[Name]
    report: JobReport


class EndJob(Mutation[None], frozen=True):
    """Record how a job ended."""

    epoch: Count
    report: JobReport


class GetJobRecord(Request[JobRecord], frozen=True):
    """Ask for what the NameNode stores of a job."""

    job: Name


class JobSummary(Message, frozen=True):
    """One line of `dfs job list`."""

    job: Name
    name: str
    state: JobState
    started: float
    ended: float | None
    user: str
    waiting_for: str = ""
    """As in `JobProgress`. Only the scheduler knows: see `mrclient.submit.history.with_waits`."""


class ListJobs(Request[list[JobSummary]], frozen=True):
    """Ask for the caller's jobs that are remembered, oldest first. The administrator gets all."""

    only_own: bool = False
