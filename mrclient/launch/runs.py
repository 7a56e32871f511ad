"""Running a program inline or on the cluster, behind one face: a report, and output to read.

What speaks to a cluster is imported late, since it needs POSIX and an inline job does not.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple, cast

from dfswire.errors import AlreadyExists, JobError
from dfswire.messages.jobs import JobProgress, JobReport
from dfswire.paths import LOCAL_SCHEME
from mrclient.engine.inline import JOB_NAME, run_inline
from mrclient.engine.program import Program
from mrclient.launch.inline import InlineInputs
from mrclient.launch.inputs import Dfs, is_local_output, resolve_inputs


class JobKilled(JobError):
    """Someone stopped the job on purpose."""


class Finished(NamedTuple):
    report: JobReport
    output: str | None
    """Where the output was published, if anywhere."""
    parts: list[Callable[[], BinaryIO]]
    """Each opens one part of the output, for as long as the run's `with` block lasts."""


class Observer:
    """Told how a job is going. This one keeps it to itself."""

    def submitted(self, job: str) -> None:
        pass

    def progressed(self, progress: JobProgress) -> None:
        pass

    def ended(self, report: JobReport) -> None:
        """However it ended."""


@contextmanager
def run_on_cluster(
    program: Program, arguments: Sequence[str], output: str | None, observer: Observer, dfs: Dfs
) -> Iterator[Finished]:
    from mrclient.launch.cluster import ClusterJob
    from mrclient.launch.publishing import download_output

    fs = dfs.fs
    local_output = _local_folder(output, by_default=False)
    inputs = resolve_inputs(arguments, dfs)
    with ClusterJob(fs, program, None if local_output else output) as job:
        job.submit(inputs)
        observer.submitted(job.id)
        report = job.wait(observer.progressed)
        observer.ended(report)
        job.raise_unless_succeeded(report)
        if local_output:
            download_output(fs, job.output_folder, local_output)
        parts = [entry.path for entry in fs.scandir(job.output_folder) if entry.name != "_SUCCESS"]
        openers = [cast(Callable[[], BinaryIO], partial(fs.open, part, "rb")) for part in parts]
        yield Finished(report, output and str(local_output or job.output_folder), openers)


@contextmanager
def run_in_process(
    program: Program, arguments: Sequence[str], output: str | None, observer: Observer, dfs: Dfs
) -> Iterator[Finished]:
    started = time.time()
    with TemporaryDirectory(prefix="minidfs-") as scratch:
        local = LocalOutput(output, dfs, Path(scratch))
        inputs = InlineInputs(resolve_inputs(arguments, dfs), dfs, Path(scratch))
        step_counters = run_inline(program, inputs.files, inputs.open, local.folder)
        local.publish()
        report = JobReport(JOB_NAME, program.name, "succeeded", started, time.time(), step_counters)
        observer.ended(report)
        yield Finished(report, output, local.parts())


class LocalOutput:
    """The folder for output that is made on this machine, wherever it is meant to end up."""

    def __init__(self, output: str | None, dfs: Dfs, scratch: Path) -> None:
        named = _local_folder(output, by_default=True)
        self.folder = named or scratch / "output"
        self._dfs = dfs
        self._dfs_target = None if named else output
        if self._dfs_target and dfs.fs.exists(self._dfs_target):
            raise AlreadyExists("the output folder exists; remove it, or choose another", output)

    def publish(self) -> None:
        if self._dfs_target:
            from mrclient.launch.publishing import upload_output

            upload_output(self._dfs.fs, self.folder, self._dfs_target)

    def parts(self) -> list[Callable[[], BinaryIO]]:
        return [partial(_open_bytes, part) for part in sorted(self.folder.glob("part-*"))]


def _open_bytes(path: Path) -> BinaryIO:
    return path.open("rb")


def _local_folder(output: str | None, by_default: bool) -> Path | None:
    if output is None or not is_local_output(output, by_default):
        return None
    folder = Path(output.removeprefix(LOCAL_SCHEME)).absolute()
    if folder.exists():
        raise AlreadyExists("the output folder exists; remove it, or choose another", str(folder))
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder
