import os
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFile
from mrclient.engine.counters import add_counters
from mrclient.engine.program import pack
from mrclient.jobs.job import MRJob
from mrclient.jobs.program import program_of
from mrclient.submit.committer import LocalCommitter
from mrclient.submit.inline import run_inline

TWO_STEPS = """
    class Job(MRJob):
        FILES = ["job.py"]
        def steps(self):
            return [MRStep(mapper=self.invert, reducer=self.total), MRStep(reducer=self.total)]
        def invert(self, _, line):
            print("noise", len(open("job.py").read()))
            yield int(line) % 5, 60 // int(line)
        def total(self, key, values):
            yield key, sum(values)
"""


def open_local(file):
    return open(file.path, "rb")


def process_state():
    return Path.cwd(), dict(os.environ), list(sys.path)


def test_inline_gives_the_same_bytes_as_tasks_do(fake_cluster, tmp_path, capsys):
    data, args = b"".join(b"%d\n" % n for n in range(1, 30)), ("--maps=3", "--reducers=2")
    program, output = fake_cluster.program(TWO_STEPS, *args), tmp_path / "new/output"
    before = process_state()
    steps = run_inline(
        program, fake_cluster.store({"f": data}), fake_cluster.open_input, LocalCommitter(output)
    )
    assert process_state() == before
    assert capsys.readouterr().out == ""

    outcome = fake_cluster.run(TWO_STEPS, data, *args)
    assert add_counters(*steps) == outcome.counters
    assert {file.name: file.read_bytes() for file in output.iterdir()} == {
        "_SUCCESS": b"",
        "part-00000": outcome.parts[0],
        "part-00001": outcome.parts[1],
    }
    with pytest.raises(FileExistsError):
        run_inline(program, [], fake_cluster.open_input, LocalCommitter(output))


def test_an_exception_propagates_with_its_line_and_leaves_nothing(fake_cluster, tmp_path):
    program, inputs = fake_cluster.program(TWO_STEPS), fake_cluster.store({"f": b"1\n0\n"})
    before = process_state()
    with pytest.raises(ZeroDivisionError) as caught:
        run_inline(
            program, inputs, fake_cluster.open_input, LocalCommitter(tmp_path / "new/output")
        )
    assert caught.value.__notes__ == ["while reading f:2", "    0"]
    assert process_state() == before
    assert list((tmp_path / "new").iterdir()) == []


def test_a_class_that_cannot_be_shipped_still_runs_inline(tmp_path, monkeypatch):
    lock = threading.Lock()

    class Local(MRJob):
        def mapper(self, _, line):
            with lock:
                yield line, None

    monkeypatch.chdir(tmp_path)
    Path("in").write_text("x")
    program = program_of(Local([]))
    inputs = [(InputFile("in", "in", 1), [1])]
    run_inline(program, inputs, open_local, LocalCommitter(Path("out")))
    assert Path("out/part-00000").read_text() == '"x"\tnull\n'
    with pytest.raises(JobError, match="cannot be sent to its tasks"):
        pack(program)


@pytest.mark.parametrize("reducer", ["", "def reducer(self, key, _): yield key, 0"])
def test_a_job_leaves_the_disks_reserve_free(fake_cluster, tmp_path, monkeypatch, reducer):
    def usage(_):  # A disk of 20 MiB, with nothing else on it.
        used = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
        least_free.append((20 << 20) - used)
        return SimpleNamespace(total=20 << 20, free=least_free[-1])

    least_free = []
    monkeypatch.setattr(shutil, "disk_usage", usage)
    mapper = "def mapper(self, *_): return ((n, 'x' * 10_000) for n in range(3000))"
    program = fake_cluster.program(f"class Job(MRJob):\n  {mapper}\n  {reducer}")
    with pytest.raises(JobError, match="has filled the disk"):
        run_inline(
            program,
            fake_cluster.store({"f": b"a"}),
            fake_cluster.open_input,
            LocalCommitter(tmp_path / "o"),
        )
    assert min(least_free) >= 1 << 20
