"""A stand-in for the cluster: it packs a job and calls `run_task` for each task, in-process."""

import io
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from dfswire.messages.tasks import InputFile, MapOutput, Task, TaskFailure
from mrclient.engine.attempt import MEMORY_BYTES
from mrclient.engine.counters import add_counters
from mrclient.engine.input.splits import plan_splits
from mrclient.engine.program import pack, unpack
from mrclient.engine.task import run_task
from mrclient.jobs.program import program_of
from tests.support.jobs import load_script

IMPORTS = "from mrclient.jobs.job import *; from mrclient.jobs.protocol import *\n"


@dataclass
class Context:
    cluster: "FakeCluster"
    scratch: Path
    reports: list = field(default_factory=list)

    @property
    def map_output_file(self):
        return self.scratch.with_suffix(".out")

    def open_input(self, file):
        return self.cluster.open_input(file)

    read_helper_output = None  # No job here has a helper step.

    def create_output(self):
        return self.scratch.with_suffix(".part").open("wb")

    def open_map_output(self, source):
        data = (self.scratch.parent / f"{source.attempt}.out").read_bytes()
        start = source.partition.offset
        return self.cluster.serve(data[start : start + source.partition.size])

    def report(self, fraction, counters):
        self.reports.append(fraction)


@dataclass
class Outcome:
    parts: list = field(default_factory=list)
    counters: dict = field(default_factory=dict)
    reports: list = field(default_factory=list)
    failure: TaskFailure | None = None

    @property
    def lines(self):
        assert self.failure is None, self.failure
        return b"".join(self.parts).decode().splitlines()


class FakeCluster:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir()
        self.files = {}
        self.serve = io.BytesIO
        self._jobs = 0

    def open_input(self, file):
        return io.BytesIO(self.files[file.path])

    def script(self, source):
        """Write a job script. Line 1 holds the imports, so the source's lines count from 2."""
        path = self.home / "job.py"
        path.write_text(IMPORTS + textwrap.dedent(source).lstrip("\n"))
        return path

    def program(self, source, *args):
        return program_of(load_script(self.script(source), args))

    def store(self, files):
        self.files.update(files)
        return [(InputFile(name, name, len(data)), [len(data)]) for name, data in files.items()]

    def run(self, source, data, *args, memory_bytes=MEMORY_BYTES):
        import_path, modules = list(sys.path), set(sys.modules)
        program = self.program(source, *args)
        self._jobs += 1
        folder = self.folder / f"job{self._jobs}"
        unpack(pack(program), folder / "bundle")
        # Tasks must manage with what was shipped.
        sys.path[:] = import_path
        forget_modules(self.folder, modules)

        outcome = Outcome()
        inputs = self.store(data if isinstance(data, dict) else {"input.txt": data})
        for number, step in enumerate(program.steps):
            if not self._run_step(number, step, inputs, folder, outcome, memory_bytes):
                break
            inputs = self.store({f"{number}/part-{i}": p for i, p in enumerate(outcome.parts)})
        return outcome

    def _run_step(self, number, step, inputs, folder, outcome, memory_bytes):
        outcome.parts = []
        partitions = {}

        def run(task):
            context = Context(self, folder / f"{task.kind}{number}-{task.index}")
            context.scratch.mkdir()
            result = run_task(task, folder / "bundle", context, memory_bytes)
            outcome.reports.append(context.reports)
            if isinstance(result, TaskFailure):
                outcome.failure = result
                return False
            outcome.counters = add_counters(outcome.counters, result.counters)
            if result.partitions:
                partitions[context.scratch.name] = result.partitions
            else:
                outcome.parts.append(context.scratch.with_suffix(".part").read_bytes())
            return True

        def tasks():
            for index, split in enumerate(plan_splits(inputs, step.maps)):
                yield Task("job", number, "map", index, step.reducers, split=split)
            for index in range(step.reducers):
                sources = [MapOutput(name, "r1n1", of[index]) for name, of in partitions.items()]
                yield Task("job", number, "reduce", index, step.reducers, (), tuple(sources))

        return all(map(run, tasks()))


def forget_modules(folder, known):
    for name in set(sys.modules) - known:
        spec = sys.modules[name].__spec__
        if str(folder) in repr(spec):
            del sys.modules[name]


@pytest.fixture
def fake_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    modules = set(sys.modules)
    yield FakeCluster(tmp_path)
    forget_modules(tmp_path, modules)
