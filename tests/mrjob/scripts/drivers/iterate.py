"""Runs a job on its own output until a counter says to stop."""

import sys
from contextlib import ExitStack

from halve import Halve

source, *options = sys.argv[1:]
with ExitStack() as stack:
    while True:
        job = Halve([source, "--no-conf", *options])
        runner = stack.enter_context(job.make_runner())
        print(runner.get_output_dir(), runner.counters())
        runner.run()
        print(sorted(job.parse_output(runner.cat_output())), runner.counters())
        source = runner.get_output_dir()
        if not runner.counters()[0]["numbers"]["large"]:
            break
