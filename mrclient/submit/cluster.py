"""`-r dfs`: a job on the cluster, from its submitter's side.

The submitter makes a staging folder, pins or uploads the input there, adds the job's bundle, and
sends `SubmitJob` to the scheduler. From then on it only watches.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, Self, cast

from msgspec.structs import replace

from dfswire import paths
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, JobError
from dfswire.limits import PAGE_ITEMS, check_task_counts
from dfswire.messages import jobs
from dfswire.messages.jobs import PYTHON_VERSION, JobReport, JobSpec
from dfswire.messages.tasks import InputFile
from dfswire.rpc.readiness import require_running
from dfswire.text import printable
from mrclient.engine.failures import describe_failure, with_lines_counted
from mrclient.engine.program import BaseProgram, pack
from mrclient.engine.schedule import own_progress, own_report, schedule_of, with_split_ends
from mrclient.engine.settings import USER_NAME
from mrclient.files.copy.batch import Advance, FileCopy, run_copies
from mrclient.files.copy.upload import open_local
from mrclient.files.filesystem import FileSystem
from mrclient.submit.committer import Finished, OpenPart, committer_for, parts_in_dfs
from mrclient.submit.inputs import Dfs, Input, display_name, local_size, resolve_inputs
from mrclient.submit.progress import Observer, Show

WATCH_S = 0.2


class JobKilled(JobError):
    """Someone stopped the job on purpose."""


@contextmanager
def run_on_cluster(
    program: BaseProgram, arguments: Sequence[str], output: str | None, observer: Observer, dfs: Dfs
) -> Iterator[Finished]:
    fs = dfs.fs
    committer = None if output is None else committer_for(output, dfs, local_by_default=False)
    in_dfs = committer.path if committer and committer.is_in_dfs else None
    inputs = resolve_inputs(arguments, dfs)
    with ClusterJob(fs, program, in_dfs) as job:
        job.submit(inputs)
        observer.submitted(job.id)
        report = job.wait(observer.progressed)
        observer.ended(report)
        job.raise_unless_succeeded(report)
        if committer and not in_dfs:
            from mrclient.files.copy.download import prepare_download  # Few jobs need it.

            with committer.draft() as draft:
                run_copies(prepare_download(fs, [fs.stat(job.output_folder)], draft))
        yield Finished(report, committer.path if committer else None, job.parts())


class Staging:
    """A job's own folder under `/.jobs`, which this process holds by a lease."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self.id = fs.ask(jobs.CreateJob(fs.user))
        fs.leases.keep(self.id)

    def pin(self, files: list[str]) -> Iterator[InputFile]:
        """A pin is a second file of the same chunks, which later changes do not reach."""
        for start in range(0, len(files), PAGE_ITEMS):
            yield from self._fs.ask(jobs.PinFiles(self.id, files[start : start + PAGE_ITEMS]))

    def release(self, kill: bool = False, lines_skipped: int | None = None) -> None:
        """Let the NameNode remove the folder, once no running job uses it."""
        self._fs.leases.drop(self.id)
        caller = self._fs.caller
        patience_s = caller.home.timers.stale_s
        try:  # Either request ends the job, so an interrupt between them does no harm.
            if kill:
                with suppress(DfsError):
                    caller.ask(SCHEDULER, jobs.KillJob(self.id), retry_s=patience_s)
        finally:
            with suppress(DfsError):  # Failing that, the lease runs out, and frees the staging.
                release = jobs.ReleaseJob(self.id, kill, lines_skipped)
                caller.ask(NAMENODE, release, retry_s=patience_s)


class ClusterJob:
    """One job on the cluster. Use it in a `with`: leaving before the job's end kills it.

    The cluster publishes the output at `output`, or else leaves it in staging until the block ends.
    If this process dies, a job with an `output` runs on. Any other is killed when its lease runs
    out, and so is one whose `output` is a draft that only this process would have renamed.
    """

    def __init__(
        self, fs: FileSystem, program: BaseProgram, output: str | None, is_draft: bool = False
    ) -> None:
        for step in program.steps:  # The scheduler would refuse too, but only after the upload.
            check_task_counts(step.maps, step.reducers)
        self._fs = fs
        self._program = program
        self._schedule = schedule_of(program.steps)
        self._output = None if output is None else fs.resolve(output)
        self._is_draft = is_draft
        self._bundle = pack(program.with_settings({USER_NAME: fs.user}))
        self._may_be_running = False
        self._lines_skipped: int | None = None
        require_running(fs.caller.home, SCHEDULER)
        self._staging = Staging(fs)
        self.id = self._staging.id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._staging.release(self._may_be_running, self._lines_skipped)

    def submit(self, inputs: Sequence[Input], sources: Sequence[int] = ()) -> None:
        """`sources` has each input's `InputFile.source`, if the job tells them apart."""
        files = self._stage(inputs)
        if sources:
            files = tuple(replace(f, source=n) for f, n in zip(files, sources, strict=True))
        with self._fs.create(jobs.bundle_path(self.id), chunk_size=jobs.STAGING_CHUNK_BYTES) as out:
            out.write(self._bundle)
        steps = tuple(with_split_ends(step, files, self._open) for step in self._schedule)
        spec = JobSpec(
            self.id, self._program.name, files, steps, self._output, self._fs.user,
            sys.executable, PYTHON_VERSION, self._is_draft,
        )  # fmt: skip
        self._may_be_running = True
        self._fs.caller.ask(SCHEDULER, jobs.SubmitJob(spec))

    def wait(self, show: Show) -> JobReport:
        watch = jobs.WatchJob(self.id, WATCH_S)
        while (progress := self._fs.caller.ask(SCHEDULER, watch)).state == "running":
            show(own_progress(progress, self._schedule))
        self._may_be_running = False
        return own_report(self._fs.ask(jobs.GetJobRecord(self.id)))

    def raise_unless_succeeded(self, report: JobReport) -> None:
        if report.state == "killed":
            why = f": {report.error}" if report.error in (jobs.UNWANTED, jobs.REVOKED) else ""
            raise JobKilled(f"{self.id} was killed{why}")
        if report.state != "succeeded":
            story = ""
            if report.failure:
                failure = with_lines_counted(report.failure, self._open)
                self._lines_skipped = failure.record.lines_skipped if failure.record else None
                story = f"\n{describe_failure(failure, self._open)}"
            raise JobError(f"{self.id} failed: {printable(report.error)}{story}")

    @property
    def output_folder(self) -> str:
        return self._output or jobs.step_output_folder(self.id, len(self._schedule) - 1)

    def parts(self) -> list[OpenPart]:
        return parts_in_dfs(self._fs, self.output_folder)

    def _stage(self, inputs: Sequence[Input]) -> tuple[InputFile, ...]:
        """Pin the input that is in the DFS, and upload the rest."""
        remote = [path for path, is_local in dict.fromkeys(inputs) if not is_local]
        staged = {Input(file.name, is_local=False): file for file in self._staging.pin(remote)}

        def upload(source: Input, number: int, advance: Advance) -> None:
            path = f"{paths.staging_folder(self.id)}/upload-{number}"
            with (
                open_local(source.path) as stream,
                self._fs.create(path, chunk_size=jobs.STAGING_CHUNK_BYTES) as writer,
            ):
                writer.write_from(stream, advance)
            staged[source] = InputFile(display_name(source.path), path, writer.tell())

        run_copies(
            FileCopy(local_size(source.path), partial(upload, source, number))
            for number, source in enumerate(dict.fromkeys(inputs))
            if source.is_local
        )
        return tuple(staged[source] for source in inputs)

    def _open(self, file: InputFile) -> BinaryIO:
        return cast(BinaryIO, self._fs.open(file.path, "rb"))
