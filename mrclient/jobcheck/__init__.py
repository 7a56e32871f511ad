"""Helping someone understand a job: `trace` shows its stages, and `check` tests its assumptions.

Both run a `rehearsal` on an excerpt of the input, with the engine of any other job.
"""

import sys
from argparse import Namespace
from functools import partial

from mrclient.engine.program import Program
from mrclient.jobcheck import check, rehearsal, trace
from mrclient.submit.committer import scratch_folder
from mrclient.submit.inputs import Dfs, InlineInputs, resolve_inputs
from mrclient.submit.runner import arranged


def rehearse(program: Program, options: Namespace, dfs: Dfs) -> bool:
    """`--trace` and `--check`, in this process wherever the input lies. False if a check fails."""
    program = arranged(program, options)
    if options.output_dir or options.report:
        print("--trace and --check write no output folder and no report", file=sys.stderr)
    with scratch_folder() as scratch:
        found = resolve_inputs(options.args, dfs)
        inputs = InlineInputs(found, dfs, scratch, rehearsal.MAX_PIPE_BYTES)
        take = partial(rehearsal.take_excerpt, [file for file, _ in inputs.files], inputs.open)
        if options.trace:
            trace.trace(program, take(trace.MAX_LINES))
        return not options.check or check.check(program, take(check.MAX_LINES, check.STRETCHES))
