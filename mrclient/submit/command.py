"""A program as a command: what `dfs run`, `dfs stream` and `python job.py` do with options."""

import json
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from dfswire.errors import NotFound
from dfswire.messages.jobs import JobReport
from dfswire.text import MIB, printable
from mrclient.engine.counters import add_counters
from mrclient.engine.program import Program
from mrclient.submit.choice import arranged, choose_run
from mrclient.submit.inline import scratch_folder
from mrclient.submit.inputs import Dfs, InlineInputs, resolve_inputs
from mrclient.submit.progress import ProgressDisplay, summarize
from mrclient.terminal import show_bytes


def run_program(program: Program, options: Namespace, default_runner: str) -> None:
    program = arranged(program, options)
    if not options.args and sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        print(f"reading the input from the keyboard; end it with {keys}", file=sys.stderr)
    if options.trace or options.check:
        if not rehearse(program, options, Dfs()):
            sys.exit(1)
        return
    run = choose_run(options, default_runner)
    with (
        _Reporting(options.report) as display,
        run(program, options.args, options.output_dir, display, Dfs()) as finished,
    ):
        if finished.output is None:
            for open_part in finished.parts:
                with open_part() as part:
                    while data := part.read(MIB):
                        show_bytes(data)
            sys.stdout.flush()
    report = finished.report
    seconds = (report.ended or report.started) - report.started
    where = f"; its output is in {finished.output}" if finished.output else ""
    heading = f"{report.name} ({report.job}) succeeded in {seconds:.1f} s{where}"
    print(*map(printable, [heading, *summarize(report)]), sep="\n", file=sys.stderr)


def rehearse(program: Program, options: Namespace, dfs: Dfs) -> bool:
    """`--trace` and `--check`, in this process wherever the input lies. False if a check fails."""
    from mrclient.jobcheck import check, rehearsal, trace

    if options.output_dir or options.report:
        print("--trace and --check write no output folder and no report", file=sys.stderr)
    with scratch_folder() as scratch:
        found = resolve_inputs(options.args, dfs)
        inputs = InlineInputs(found, dfs, scratch, rehearsal.MAX_PIPE_BYTES)
        take = partial(rehearsal.take_excerpt, [file for file, _ in inputs.files], inputs.open)
        if options.trace:
            trace.trace(program, take(trace.MAX_LINES))
        return not options.check or check.check(program, take(check.MAX_LINES, check.STRETCHES))


def report_as_json(report: JobReport) -> dict[str, Any]:
    counters = add_counters(*report.step_counters)
    return {**msgspec.to_builtins(report), "counters": counters}


class _Reporting(ProgressDisplay):
    """Also writes the file that `--report` asks for, whether or not the job succeeds."""

    def __init__(self, report_file: str | None) -> None:
        super().__init__()
        self._file = Path(report_file) if report_file else None
        if self._file and (self._file.is_dir() or not self._file.parent.is_dir()):
            raise NotFound("--report needs a file in a local folder that exists", report_file)

    def ended(self, report: JobReport) -> None:
        super().ended(report)
        if self._file:
            self._file.write_text(json.dumps(report_as_json(report), indent=2) + "\n")
