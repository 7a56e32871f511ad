"""One job on the cluster, from its submitter's side."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO, Self, cast

from dfswire import paths
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, JobError, NotFound, output_exists
from dfswire.limits import PAGE_ITEMS, check_task_counts
from dfswire.messages import Reply, Request, jobs
from dfswire.messages.jobs import PYTHON_VERSION, JobProgress, JobReport, JobSpec
from dfswire.messages.tasks import InputFile
from dfswire.text import printable
from mrclient.engine.failures import describe_failure
from mrclient.engine.program import BaseProgram, pack
from mrclient.engine.schedule import own_progress, own_report, schedule_of
from mrclient.files.copy.batch import Advance, FileCopy, run_copies
from mrclient.files.copy.upload import open_local
from mrclient.files.filesystem import FileSystem, require_running
from mrclient.submit.inputs import Input, display_name, local_size
from mrclient.submit.runner import JobKilled

WATCH_S = 0.2


class ClusterJob:
    """Use it in a `with`: leaving early kills the job, and leaving at all frees its staging.

    If this process dies, the job is killed when its lease runs out, unless it has an `output` that
    is no draft.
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
        self._bundle = pack(program)
        self._spec: JobSpec | None = None
        self._has_ended = False
        self._check_output()
        require_running(fs.caller.home, SCHEDULER)
        self.id = fs.ask(jobs.CreateJob(fs.user))
        fs.leases.keep(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._fs.leases.drop(self.id)
        caller = self._fs.caller
        patience_s = caller.home.timers.stale_s
        is_unfinished = self._spec is not None and not self._has_ended
        release = jobs.ReleaseJob(self.id, kill=is_unfinished)
        try:  # Either request ends the job, so an interrupt between them does no harm.
            if is_unfinished:
                with suppress(DfsError):
                    caller.ask(SCHEDULER, jobs.KillJob(self.id), retry_s=patience_s)
        finally:
            with suppress(DfsError):  # Failing that, the lease runs out, and frees the staging.
                caller.ask(NAMENODE, release, retry_s=patience_s)

    def submit(self, inputs: Sequence[Input]) -> None:
        files = self._stage(inputs)
        with self._fs.create(jobs.bundle_path(self.id), chunk_size=jobs.STAGING_CHUNK_BYTES) as out:
            out.write(self._bundle)
        self._spec = JobSpec(
            self.id, self._program.name, files, self._schedule, self._output, self._fs.user,
            sys.executable, PYTHON_VERSION, self._is_draft,
        )  # fmt: skip
        self._ask_scheduler(jobs.SubmitJob(self._spec))

    def wait(self, show: Callable[[JobProgress], None] = lambda progress: None) -> JobReport:
        while (progress := self._ask_scheduler(jobs.WatchJob(self.id, WATCH_S))).state == "running":
            show(own_progress(progress, self._schedule))
        self._has_ended = True
        return own_report(self._fs.ask(jobs.GetJobRecord(self.id)))

    def raise_unless_succeeded(self, report: JobReport) -> None:
        if report.state == "killed":
            why = f": {report.error}" if report.error == jobs.UNWANTED else ""
            raise JobKilled(f"{self.id} was killed{why}")
        if report.state != "succeeded":
            story = f"\n{describe_failure(report.failure, self._open)}" if report.failure else ""
            raise JobError(f"{self.id} failed: {printable(report.error)}{story}")

    @property
    def output_folder(self) -> str:
        return self._output or jobs.step_output_folder(self.id, len(self._schedule) - 1)

    def _check_output(self) -> None:
        if self._output is None:
            return
        with suppress(NotFound):
            self._fs.stat(self._output)  # Also refuses a path that leads through a file.
            raise output_exists(self._output, in_dfs=True)

    def _stage(self, inputs: Sequence[Input]) -> tuple[InputFile, ...]:
        """Pin the input that is in the DFS, and upload the rest."""
        staged: dict[Input, InputFile] = {}
        remote = [path for path, is_local in dict.fromkeys(inputs) if not is_local]
        for start in range(0, len(remote), PAGE_ITEMS):
            for file in self._fs.ask(jobs.PinFiles(self.id, remote[start : start + PAGE_ITEMS])):
                staged[Input(file.name, is_local=False)] = file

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

    def _ask_scheduler(self, request: Request[Reply]) -> Reply:
        return self._fs.caller.ask(SCHEDULER, request)
