"""Running a program inline or on the cluster, behind one face: a report, and output to read.

What speaks to a cluster is imported late, so that an inline job does not pay for it.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple, cast

from dfswire.errors import JobError
from dfswire.messages.jobs import JobProgress, JobReport
from dfswire.paths import SUCCESS_FILE
from mrclient.engine.attempt import INLINE_JOB
from mrclient.engine.program import Program, pack, unpack
from mrclient.submit.committer import LocalOutput, local_folder
from mrclient.submit.inline import run_inline, scratch_folder
from mrclient.submit.inputs import Dfs, InlineInputs, resolve_inputs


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
    from mrclient.submit.cluster import ClusterJob
    from mrclient.submit.committer import download_output

    fs = dfs.fs
    local_output = local_folder(output, by_default=False)
    inputs = resolve_inputs(arguments, dfs)
    with ClusterJob(fs, program, None if local_output else output) as job:
        job.submit(inputs)
        observer.submitted(job.id)
        report = job.wait(observer.progressed)
        observer.ended(report)
        job.raise_unless_succeeded(report)
        if local_output:
            download_output(fs, job.output_folder, local_output)
        parts = [
            entry.path for entry in fs.scandir(job.output_folder) if entry.name != SUCCESS_FILE
        ]
        openers = [cast(Callable[[], BinaryIO], partial(fs.open, part, "rb")) for part in parts]
        yield Finished(report, output and str(local_output or job.output_folder), openers)


@contextmanager
def run_in_process(
    program: Program,
    arguments: Sequence[str],
    output: str | None,
    observer: Observer,
    dfs: Dfs,
    has_task_processes: bool = False,
) -> Iterator[Finished]:
    started, name, elsewhere = time.time(), INLINE_JOB, None
    with scratch_folder() as scratch:
        local = LocalOutput(output, dfs, scratch)
        inputs = InlineInputs(resolve_inputs(arguments, dfs), dfs, scratch)
        if has_task_processes:
            from mrclient.submit.local import run_in_child

            unpack(pack(program), bundle := scratch / "bundle")
            name, elsewhere = "local", partial(run_in_child, bundle)
        step_counters = run_inline(
            program, inputs.files, inputs.open, local.folder, elsewhere=elsewhere
        )
        local.publish()
        report = JobReport(name, program.name, "succeeded", started, time.time(), step_counters)
        observer.ended(report)
        yield Finished(report, output, local.parts())
