"""What `make_runner()` gives a driver program."""

import io
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import BinaryIO, NoReturn, Self, cast

from dfswire.errors import JobError
from dfswire.messages.tasks import Counters
from dfswire.paths import LOCAL_SCHEME, local_path
from dfswire.text import MIB
from mrclient.engine.counters import GROUP
from mrclient.engine.program import Program
from mrclient.engine.settings import note_no_effect
from mrclient.jobs.job import MRJob
from mrclient.jobs.mrjob_conf import read_conf
from mrclient.jobs.program import program_of
from mrclient.submit.choice import arranged, choose_run, runner_of
from mrclient.submit.command import run_program
from mrclient.submit.inline import scratch_folder
from mrclient.submit.inputs import (
    STDIN,
    Dfs,
    is_hadoop_url,
    is_local_output,
    resolve_inputs,
)
from mrclient.submit.runner import Observer
from mrclient.terminal import show_bytes

_COMMAND_ONLY_OPTIONS = ("report", "trace", "check")


class Runner:
    """One run of a job, inline unless its options say otherwise. It shows no progress.

    with job.make_runner() as runner:
        runner.run()
        results = dict(job.parse_output(runner.cat_output()))
    """

    def __init__(self, job: MRJob) -> None:
        self._job = job
        self._options = job._standard_options()
        for name in _COMMAND_ONLY_OPTIONS:
            if getattr(self._options, name):
                raise JobError(f"make_runner() does not support --{name}")
        self._dfs = Dfs()
        self._cleanups = ExitStack()
        self._output: str | None = None
        self._counters: tuple[Counters, ...] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup()

    def run(self) -> None:
        """Inline, the job's exception is raised as it is. Elsewhere, it is a `JobError`."""
        if self._counters is not None:
            raise ValueError("this runner has run its job; make another")
        program, options = prepare(self._job, default_runner="inline")
        program, run = arranged(program, options), choose_run(options, options.runner)
        output = options.output_dir or self._temporary_output()
        output = full_name(output, options.runner, self._dfs)
        with (
            inputs_of(self._job) as inputs,
            run(program, inputs, output, Observer(), self._dfs) as finished,
        ):
            self._output, self._counters = output, finished.report.step_counters

    def cat_output(self) -> Iterator[bytes]:
        """The output in pieces, which need not end with a line. `job.parse_output` takes them."""
        if self._output is None:
            raise ValueError("there is no output before run(), nor after the runner's `with` block")
        return read_output(self._output, self._dfs)

    def stream_output(self) -> NoReturn:
        raise JobError(
            "minidfs does not support stream_output(), which mrjob 0.7 dropped: "
            "write `for key, value in job.parse_output(runner.cat_output())`"
        )

    def counters(self) -> list[Counters]:
        """The job's own counters, step by step."""
        return [
            {group: dict(amounts) for group, amounts in step.items() if group != GROUP}
            for step in self._counters or ()
        ]

    def get_output_dir(self) -> str | None:
        """A local path or a `dfs://` one. Either will do as the input of another job."""
        return self._output and local_path(self._output)

    def cleanup(self) -> None:
        """Remove the output, unless `-o` named its folder."""
        self._cleanups.close()
        if not self._options.output_dir:
            self._output = None

    def _temporary_output(self) -> str:
        scratch = self._cleanups.enter_context(scratch_folder())
        return f"{LOCAL_SCHEME}{scratch / 'output'}"


# A job as the program that starts it sees it: its options, its input and its output.


def prepare(job: MRJob, default_runner: str) -> tuple[Program, Namespace]:
    """The job's program and its options, with the runner settled and `mrjob.conf` taken in."""
    options = job._standard_options()
    options.runner = runner_of(options, default_runner)
    conf = read_conf(options.conf_paths, options.runner)
    for option in (*options.idle_flags, *conf.idle):
        note_no_effect(option)
    if options.runner == "spark":
        options.master = options.master or conf.spark_master
    return program_of(job, conf), options


@contextmanager
def inputs_of(job: MRJob) -> Iterator[list[str]]:
    """The job's input arguments, with a file in place of the stdin that `sandbox()` gave it."""
    arguments = job.options.args
    if job._stdin is None or (arguments and STDIN not in arguments):
        yield arguments
        return
    with scratch_folder() as scratch:
        saved = scratch / "stdin"
        with saved.open("wb") as file:
            file.writelines(job._stdin)
        yield [f"{LOCAL_SCHEME}{saved}" if a == STDIN else a for a in arguments or [STDIN]]


def full_name(output: str, runner: str, dfs: Dfs) -> str:
    """An output folder with its scheme, so that it means the same as any other job's input."""
    if runner == "spark" and is_hadoop_url(output):
        return output
    if is_local_output(output, by_default=runner != "dfs"):
        return LOCAL_SCHEME + os.path.abspath(local_path(output))
    return f"dfs://{dfs.fs.resolve(output)}"


def read_output(folder: str, dfs: Dfs) -> Iterator[bytes]:
    """The parts in an output folder, end to end."""
    if is_hadoop_url(folder):
        raise JobError(
            "the output is there, but --cat-output and cat_output() cannot read it", folder
        )
    for path, is_local in resolve_inputs([folder], dfs):
        with open(path, "rb") if is_local else cast(BinaryIO, dfs.fs.open(path, "rb")) as part:
            while data := part.read(MIB):
                yield data


# A job as a command: what `dfs run job.py` and `python job.py` both do with its options.


def run_job(job: MRJob, default_runner: str) -> None:
    options = job._standard_options()
    job.set_up_logging(options.quiet, options.verbose)
    with inputs_of(job) as inputs, _redirected(job):
        program, options = prepare(job, default_runner)
        options.args = inputs
        run_program(program, options, default_runner)
        if options.cat_output and options.output_dir:
            dfs = Dfs()
            folder = full_name(options.output_dir, options.runner, dfs)
            for data in read_output(folder, dfs):
                show_bytes(data)


@contextmanager
def _redirected(job: MRJob) -> Iterator[None]:
    """Send results and messages where `sandbox()`, `--no-cat-output` and `--quiet` say."""
    options = job._standard_options()
    with open(os.devnull, "wb") as nowhere, ExitStack() as stack:
        for redirect, stream in (
            (redirect_stdout, nowhere if options.cat_output is False else job._stdout),
            (redirect_stderr, nowhere if options.quiet else job._stderr),
        ):
            if stream is not None:
                text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", write_through=True)
                stack.callback(text.detach)  # Or it would close the caller's stream.
                stack.enter_context(redirect(text))
        yield
