"""Running a program inline or on the cluster, behind one face: a report, and output to read."""

import os
import posixpath
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import BinaryIO, NamedTuple, cast

from dfswire.errors import AlreadyExists
from dfswire.messages.jobs import JobProgress, JobReport
from dfswire.messages.tasks import InputFile
from mrclient.engine.inline import JOB_NAME, run_inline, staged_chunk_sizes
from mrclient.engine.program import Program
from mrclient.launch.cluster import ClusterJob
from mrclient.launch.inputs import (
    LOCAL_SCHEME,
    Dfs,
    Input,
    display_name,
    is_local_output,
    local_size,
    resolve_inputs,
)
from mrclient.transfer.batch import run_copies
from mrclient.transfer.download import prepare_download
from mrclient.transfer.upload import Upload, local_source, open_local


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
            with TemporaryDirectory(prefix=".minidfs-", dir=local_output.parent) as scratch:
                draft = Path(scratch, "output")
                run_copies(prepare_download(fs, [fs.stat(job.output_folder)], str(draft)))
                draft.rename(local_output)
        parts = [entry.path for entry in fs.scandir(job.output_folder) if entry.name != "_SUCCESS"]
        openers = [cast(Callable[[], BinaryIO], partial(fs.open, part, "rb")) for part in parts]
        yield Finished(report, output and str(local_output or job.output_folder), openers)


@contextmanager
def run_in_process(
    program: Program, arguments: Sequence[str], output: str | None, observer: Observer, dfs: Dfs
) -> Iterator[Finished]:
    started = time.time()
    local_output = _local_folder(output, by_default=True)
    if output and not local_output and dfs.fs.exists(output):
        raise AlreadyExists("the output folder exists; remove it, or choose another", output)
    with TemporaryDirectory(prefix="minidfs-") as scratch:
        inputs = _InlineInputs(resolve_inputs(arguments, dfs), dfs, Path(scratch))
        folder = local_output or Path(scratch, "output")
        step_counters = run_inline(program, inputs.files, inputs.open, folder)
        if output and not local_output:
            _publish(dfs, folder, output)
        report = JobReport(JOB_NAME, program.name, "succeeded", started, time.time(), step_counters)
        observer.ended(report)
        parts = sorted(folder.glob("part-*"))
        yield Finished(report, output, [partial(_open_bytes, part) for part in parts])


class _InlineInputs:
    def __init__(self, inputs: list[Input], dfs: Dfs, scratch: Path) -> None:
        self._dfs = dfs
        self._scratch = scratch
        described = {source: self._describe(source) for source in dict.fromkeys(inputs)}
        self.files = [described[source] for source in inputs]

    def open(self, file: InputFile) -> BinaryIO:
        if file.path.startswith("dfs://"):
            return cast(BinaryIO, self._dfs.fs.open(file.path, "rb"))
        return open(file.path, "rb")

    def _describe(self, source: Input) -> tuple[InputFile, list[int]]:
        if not source.is_local:
            sizes = [chunk.size for chunk in self._dfs.fs.chunks(source.path)]
            return InputFile(source.path, f"dfs://{source.path}", sum(sizes)), sizes
        path = Path(source.path).absolute()
        if local_size(source.path) is None:  # A pipe cannot be split until it is saved.
            with (
                open_local(source.path) as pipe,
                NamedTemporaryFile(dir=self._scratch, delete=False) as saved,
            ):
                shutil.copyfileobj(pipe, saved)
            path = Path(saved.name)
        size = path.stat().st_size
        return InputFile(display_name(source.path), str(path), size), staged_chunk_sizes(size)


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


def _publish(dfs: Dfs, folder: Path, output: str) -> None:
    """Upload beside the target and then rename, so that the output appears all at once."""
    draft = f"{posixpath.dirname(dfs.fs.resolve(output))}/.output-{os.urandom(6).hex()}"
    run_copies(Upload(dfs.fs).prepare([local_source(str(folder))], draft))
    dfs.fs.rename(draft, output)
