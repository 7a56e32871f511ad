"""Job scripts for tests, and reading what jobs produce."""

import json
import textwrap

from mrclient.jobs.script import with_job_of

WORD_COUNT = """
    def mapper(self, _, line):
        for word in line.split():
            yield word, 1

    def combiner(self, word, counts):
        yield word, sum(counts)

    def reducer(self, word, counts):
        yield word, sum(counts)
"""


def write_job(folder, body, top=""):
    """A script around the body of a job class. `top` holds whole lines that go above it."""
    script = folder / "job.py"
    script.write_text(
        "import os, random, subprocess, sys, time\n"
        "from pathlib import Path\n"
        "from mrclient import MRJob, MRStep\n"
        + top
        + f"class Job(MRJob):\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        "if __name__ == '__main__':\n"
        "    Job.run()\n"
    )
    return script


def pairs(output):
    return [tuple(map(json.loads, line.split("\t"))) for line in output.splitlines()]


def load_script(script, arguments):
    return with_job_of(script, arguments, lambda job: job)
