import shlex
import textwrap
from typing import NamedTuple

import pytest

from dfswire.messages.jobs import JobReport
from mrclient.streaming.options import parse
from mrclient.submit.cluster import run_on_cluster
from mrclient.submit.inline import run_in_process
from mrclient.submit.inputs import Dfs
from mrclient.submit.progress import Observer


class Result(NamedTuple):
    parts: list[bytes]
    report: JobReport

    @property
    def data(self):
        return b"".join(self.parts)

    @property
    def counters(self):
        return self.report.step_counters[0]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the current folder, with no execute bit."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


def run_with(run, dfs, write, command_line, data):
    source = write("input.txt", data)
    arguments = ["-input", f"file://{source}", *shlex.split(command_line)]
    program, options = parse(arguments, bare_paths_in_dfs=False)
    with run(program, options.args, None, Observer(), dfs) as finished:
        parts = []
        for open_part in finished.parts:
            with open_part() as part:
                parts.append(part.read())
        return Result(parts, finished.report)


@pytest.fixture
def inline(write):
    return lambda command_line, data: run_with(run_in_process, Dfs(), write, command_line, data)


@pytest.fixture
def on_cluster(write, fs, shared_cluster, monkeypatch):
    monkeypatch.setenv("DFS_HOME", str(shared_cluster.home.folder))
    return lambda command_line, data: run_with(run_on_cluster, Dfs(fs), write, command_line, data)


@pytest.fixture
def both(inline, on_cluster):
    """Runs the job both ways, and checks that the parts are the same."""

    def run(command_line, data):
        result = on_cluster(command_line, data)
        assert inline(command_line, data).parts == result.parts
        return result

    return run
