"""The NameNode's part in jobs: staging folders, pinned input, the commit, and the job history.

The scheduler stores nothing itself. What must outlive it is recorded here, in the same
transaction as the output that it describes. Which scheduler is active is decided here too.
"""

import math
import time
from dataclasses import dataclass

import apsw
import msgspec
from msgspec.structs import replace

from dfswire.clock import AwakeTimer, Clock
from dfswire.cluster.settings import Settings
from dfswire.errors import BadRequest, Busy, NotFound, Superseded, output_exists
from dfswire.events import EventLog, SchedulerChosen
from dfswire.limits import MAX_JOBS_PER_USER, MAX_PINNED_PER_JOB, PAGE_ITEMS
from dfswire.messages import jobs
from dfswire.messages.accounts import Principal
from dfswire.messages.tasks import InputFile
from dfswire.paths import JOB_PREFIX, SUCCESS_FILE, staging_folder
from dfswire.text import MIB
from namenode.chunks.catalog import Catalog
from namenode.metadata.database import JOBS
from namenode.namespace.inode import PRIVATE, Inode, Owner
from namenode.namespace.leases import Leases
from namenode.namespace.tree import Tree, check_users_may_change
from namenode.nodes.membership import Membership

JOBS_REMEMBERED = PAGE_ITEMS
HISTORY_BYTES_PER_USER = 32 * MIB
_REVOKED = 2
_WHY_UNWANTED = {1: jobs.UNWANTED, _REVOKED: jobs.REVOKED}
"""By the column `unwanted`."""


def owner_of(spec: jobs.JobSpec) -> Owner:
    return Owner.of(spec.user, spec.owner)


@dataclass
class JobLedger:
    """The `jobs` table and the staging folders, and the handlers of requests about them."""

    _db: apsw.Connection
    _settings: Settings
    _tree: Tree
    _catalog: Catalog
    _members: Membership
    _leases: Leases
    _clock: Clock
    _timer: AwakeTimer
    _events: EventLog

    def __post_init__(self) -> None:
        # The active scheduler has a whole term in which to find a new active NameNode.
        self._scheduler_heard_s = self._timer.now_s()
        self._is_scheduler_cut_off = False

    def create(self, request: jobs.CreateJob, who: Principal) -> str:
        query = "SELECT count(*) FROM inodes WHERE parent = ? AND uid = ?"
        if who.uid and self._db.execute(query, (JOBS, who.uid)).get >= MAX_JOBS_PER_USER:
            raise Busy(
                f"{who.name} has {MAX_JOBS_PER_USER} jobs under way, which is the limit; "
                "wait for one to end, or see `dfs job list` and `dfs job kill`"
            )
        query = "UPDATE cluster SET last_job_number = last_job_number + 1 RETURNING last_job_number"
        [(number,)] = self._db.execute(query)
        # The time keeps ids apart when a restored backup has turned the numbers back.
        now = time.strftime("%Y%m%d%H%M%S", time.gmtime(self._clock.wall_s()))
        job = f"{JOB_PREFIX}{now}_{number:04}"
        self._tree.add_folder(JOBS, job, Owner.of(who, request.owner), PRIVATE)
        self._leases.grant(job)
        return job

    def pin(self, request: jobs.PinFiles) -> list[InputFile]:
        staging = self._staging(request.job)
        pinned, rows = [], self._count_pinned(staging) if staging.uid else 0
        for path in request.paths:
            file = self._tree.look_up_file(path)
            name = f"input-{file.id}-{file.size}"
            if not self._tree.child(staging.id, name):
                rows += 1 + self._catalog.count_extents(file.contents) if staging.uid else 0
                if rows > MAX_PINNED_PER_JOB:
                    limit = f"{MAX_PINNED_PER_JOB:,} files and chunks"
                    raise BadRequest(f"a user's job may read at most {limit}; use larger ones")
                # It is the administrator's, or its user could reach the file's chunks through it.
                twin = self._tree.add_file(
                    staging.id,
                    name,
                    Owner(file.owner),
                    file.replication,
                    file.chunk_size,
                    file.size,
                )
                self._catalog.share_extents(file.contents, twin)
            pinned.append(InputFile(path, f"{staging_folder(request.job)}/{name}", file.size))
        return pinned

    def release(self, request: jobs.ReleaseJob) -> None:
        is_unwanted = request.kill or self._needs_submitter(request.job)
        query = "UPDATE jobs SET released = 1, unwanted = max(unwanted, ?) WHERE id = ?"
        self._db.execute(query, (is_unwanted, request.job))
        if request.lines_skipped is not None:
            self._note_lines_skipped(request.job, request.lines_skipped)
        self._leases.end(request.job)
        self._remove_staging_if_unused(request.job)

    def _note_lines_skipped(self, job: str, lines: int) -> None:
        report = self.get_record(jobs.GetJobRecord(job)).report
        if report.failure and (record := report.failure.record):
            failure = replace(report.failure, record=replace(record, lines_skipped=lines))
            encoded = msgspec.msgpack.encode(replace(report, failure=failure))
            self._db.execute("UPDATE jobs SET report = ? WHERE id = ?", (encoded, job))

    def call_off_all_of(self, user: Principal) -> None:
        for staging in self._tree.children(JOBS, limit=-1):
            if staging.uid == user.uid:
                self.release(jobs.ReleaseJob(staging.name, kill=True))
        query = "UPDATE jobs SET unwanted = ? WHERE uid = ? AND state = 'running'"
        self._db.execute(query, (_REVOKED, user.uid))

    def uid_of(self, job: str) -> int | None:
        """Whose it is, from when it is created until it is forgotten."""
        if staging := self._tree.child(JOBS, job):
            return staging.uid
        row = self._db.execute("SELECT uid FROM jobs WHERE id = ?", (job,)).fetchone()
        return row[0] if row else None

    def is_wanted(self, job: str) -> bool:
        query = "SELECT 1 FROM jobs WHERE id = ? AND state = 'running' AND NOT unwanted"
        return self._db.execute(query, (job,)).fetchone() is not None

    def running_spec(self, job: str) -> jobs.JobSpec | None:
        query = "SELECT spec FROM jobs WHERE id = ? AND state = 'running'"
        row = self._db.execute(query, (job,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=jobs.JobSpec) if row else None

    def expire_leases(self) -> None:
        for job in self._leases.expired():
            self.release(jobs.ReleaseJob(job))

    def claim_scheduler(self, request: jobs.ClaimScheduler) -> jobs.SchedulerGrant:
        reason = self._why_chosen(request.scheduler)
        [(epoch,)] = self._db.execute(
            """UPDATE cluster SET scheduler = ?, scheduler_epoch = scheduler_epoch + 1
               RETURNING scheduler_epoch""",
            (request.scheduler,),
        )
        self._scheduler_heard_s, self._is_scheduler_cut_off = self._timer.now_s(), False
        self._events.emit(SchedulerChosen(request.scheduler, epoch, reason))
        running = self._db.execute("SELECT id FROM jobs WHERE state = 'running' ORDER BY number")
        return jobs.SchedulerGrant(epoch, [job for (job,) in running])

    def start(self, request: jobs.StartJob) -> bool:
        self._check_epoch(request.epoch)
        spec, report = request.record.spec, request.record.report
        if self._db.execute("SELECT 1 FROM jobs WHERE id = ?", (spec.job,)).fetchone():
            return False  # The submitter missed the reply, and has asked again.
        self._staging(spec.job)
        if spec.output:
            check_users_may_change(spec.output)
            self._require_absent(spec.output)
        encode = msgspec.msgpack.encode
        self._db.execute(
            """INSERT INTO jobs (id, name, state, started, spec, report, user, uid)
               VALUES (?, ?, 'running', ?, ?, ?, ?, ?)""",
            (spec.job, spec.name, report.started, encode(spec), encode(report), *owner_of(spec)),
        )
        self._forget_old_jobs(spec.user.uid)
        return True

    def publish_step(self, request: jobs.PublishStep) -> None:
        self._check_epoch(request.epoch)
        job = request.report.job
        query = "SELECT spec, steps_done, unwanted FROM jobs WHERE id = ? AND state = 'running'"
        row = self._db.execute(query, (job,)).fetchone()
        if row and row[1] > request.step:
            return  # Published already; the scheduler missed the reply.
        if row is None or row[1] != request.step:
            raise BadRequest(f"{job} is not running step {request.step}")
        if row[2]:
            raise BadRequest(_WHY_UNWANTED[row[2]])
        self._commit_output(request, msgspec.msgpack.decode(row[0], type=jobs.JobSpec))

    def end(self, request: jobs.EndJob) -> None:
        self._check_epoch(request.epoch)
        report = request.report
        self._db.execute(
            "UPDATE jobs SET state = ?, ended = ?, report = ? WHERE id = ? AND state = 'running'",
            (report.state, report.ended, msgspec.msgpack.encode(report), report.job),
        )
        self._remove_staging_if_unused(report.job)

    def get_record(self, request: jobs.GetJobRecord) -> jobs.JobRecord:
        query = "SELECT spec, report, unwanted FROM jobs WHERE id = ?"
        row = self._db.execute(query, (request.job,)).fetchone()
        if row is None:
            raise NotFound(f"there is no job called {request.job}; see `dfs job list`")
        spec = msgspec.msgpack.decode(row[0], type=jobs.JobSpec)
        report = msgspec.msgpack.decode(row[1], type=jobs.JobReport)
        return jobs.JobRecord(spec, report, bool(row[2]))

    def list_jobs(self, request: jobs.ListJobs, who: Principal) -> list[jobs.JobSummary]:
        sees_all = who.is_administrator and not request.only_own
        query = f"""SELECT id, name, state, started, ended, user FROM jobs
                    WHERE {"? = 0" if sees_all else "uid = ?"} ORDER BY number"""
        return [jobs.JobSummary(*row) for row in self._db.execute(query, (who.uid,))]

    def hear_scheduler(self, request: jobs.SchedulerBeat) -> dict[str, str]:
        self._check_epoch(request.epoch)
        self._scheduler_heard_s = self._timer.now_s()
        self._is_scheduler_cut_off = not request.hears_nodes and any(
            node.liveness == "live" for node in self._members
        )
        query = "SELECT id, unwanted FROM jobs WHERE state = 'running' AND unwanted ORDER BY number"
        return {job: _WHY_UNWANTED[why] for job, why in self._db.execute(query)}

    def _why_chosen(self, claimant: str) -> str:
        """Refuses a standby while the active scheduler is heard from, and hears the nodes."""
        active = self._db.execute("SELECT scheduler FROM cluster").get
        dead_s = self._settings.timers.dead_s
        if not active:
            return "it is the first to ask"
        if claimant == active:
            return "it was the active one, and has started again"
        if self._is_scheduler_cut_off:
            return f"no node has reached {active} for {dead_s:g} s"
        if self._timer.now_s() - self._scheduler_heard_s < dead_s:
            raise Busy(f"{active} is the active scheduler, until it is silent for {dead_s:g} s")
        return f"{active} has been silent for {dead_s:g} s"

    def _commit_output(self, request: jobs.PublishStep, spec: jobs.JobSpec) -> None:
        """All of this is one request, and so one transaction: the output is whole or absent."""
        output, owner = spec.output_of(request.step), owner_of(spec)
        self._require_absent(output)
        folder = self._tree.add_folder(*self._tree.place_for(output, owner), owner)
        for index in range(len(request.winners)):
            self._move_part(request, spec, index, folder)
        self._mark_published(request, spec, folder)

    def _move_part(
        self, request: jobs.PublishStep, spec: jobs.JobSpec, index: int, folder: int
    ) -> None:
        path = jobs.attempt_output_path(request.report.job, request.winners[index])
        name = spec.steps[request.step].part_name(index)
        self._tree.move(self._tree.require_file(path), folder, name)

    def _mark_published(self, request: jobs.PublishStep, spec: jobs.JobSpec, folder: int) -> None:
        defaults = self._settings.replication, self._settings.chunk_size
        self._tree.add_file(folder, SUCCESS_FILE, owner_of(spec), *defaults)
        self._tree.check_fits_at(self._tree[folder], spec.output_of(request.step))
        self._db.execute(
            "UPDATE jobs SET steps_done = ?, report = ? WHERE id = ?",
            (request.step + 1, msgspec.msgpack.encode(request.report), spec.job),
        )

    def _count_pinned(self, staging: Inode) -> int:
        query = """SELECT total(1 + (SELECT count(*) FROM extents WHERE inode = id))
                   FROM inodes WHERE parent = ? AND uid = 0"""
        return int(self._db.execute(query, (staging.id,)).get)

    def _needs_submitter(self, job: str) -> bool:
        spec = self.running_spec(job)
        return spec is not None and spec.needs_submitter

    def _forget_old_jobs(self, uid: int) -> None:
        """Each user has a history, so that no one's jobs push out another's."""
        self._db.execute(
            """DELETE FROM jobs WHERE number IN (
                   SELECT number FROM (
                       SELECT number, row_number() OVER newer AS place, sum(bytes) OVER newer AS sum
                       FROM (SELECT number, length(spec) + length(report) AS bytes FROM jobs
                             WHERE uid = ?)
                       WINDOW newer AS (ORDER BY number DESC))
                   WHERE place > ? OR sum > ?)
               AND state != 'running' AND released""",
            (uid, JOBS_REMEMBERED, HISTORY_BYTES_PER_USER if uid else math.inf),
        )

    def _staging(self, job: str) -> Inode:
        if folder := self._tree.child(JOBS, job):
            return folder
        raise NotFound(f"{job} was given up because its submitter was silent; submit it again")

    def _remove_staging_if_unused(self, job: str) -> None:
        query = "SELECT 1 FROM jobs WHERE id = ? AND state = 'running'"
        in_use = job in self._leases or self._db.execute(query, (job,)).fetchone()
        if not in_use and (staging := self._tree.child(JOBS, job)):
            # Safe: published output has moved out, and a pinned file's chunks stay for as long
            # as the file itself does. What is left is scratch that no one will read again.
            self._tree.discard(staging)

    def _require_absent(self, output: str) -> None:
        if self._tree.find(output):
            raise output_exists(output, in_dfs=True)

    def _check_epoch(self, epoch: int) -> None:
        if epoch != self._db.execute("SELECT scheduler_epoch FROM cluster").get:
            raise Superseded("another scheduler has taken over")
