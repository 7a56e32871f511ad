"""`dfs run`: its inputs, its output, and what it says when something is wrong."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.clusters import Command, wait_until
from tests.support.jobs import WORD_COUNT, pairs, write_job

TEXT = b"to be or\r\nnot to be"
COUNTS = [("be", 2), ("not", 1), ("or", 1), ("to", 2)]


@pytest.fixture
def job(tmp_path):
    (tmp_path / "in.txt").write_bytes(TEXT)
    return write_job(tmp_path, WORD_COUNT)


def test_output_is_published_as_parts_with_a_success_mark(dfs, fs, folder, job):
    dfs("put", "in.txt", folder)
    out = f"{folder}/new/out"
    result = dfs("run", job, f"{folder}/in.txt", "-o", out, "--maps", 5, "--reducers", 2)
    assert result.out == "" and out in result.err
    assert fs.listdir(out) == ["_SUCCESS", "part-00000", "part-00001"]
    assert sorted(pairs(dfs("cat", f"{out}/part-*").out)) == COUNTS
    assert "5 of 5 map tasks" in result.err


def test_local_input_and_stdin_are_uploaded_and_then_removed(dfs, fs, job):
    assert pairs(dfs("run", job, "in.txt", "--report", "r.json").out) == COUNTS
    assert not fs.exists("/.jobs/" + json.loads((dfs.cwd / "r.json").read_text())["job"])
    assert pairs(dfs("run", job, stdin=TEXT).out) == COUNTS


def test_folders_globs_and_schemes_mix(dfs, folder, job, tmp_path):
    for name in ("a/1.txt", "a/deep/2.txt", "a/_SUCCESS", "a/.hidden/3.txt", "b1", "b2"):
        dfs("put", "in.txt", f"{folder}/{name}")
    inputs = f"{folder}/a", f"hdfs://namenode:8020{folder}/b?", f"file://{tmp_path}/in.*"
    assert dict(pairs(dfs("run", job, *inputs).out))["or"] == 5


@pytest.mark.parametrize("runner", ["inline", "dfs"])
def test_output_goes_where_its_scheme_says(dfs, fs, folder, job, tmp_path, runner):
    dfs("run", job, "in.txt", "-r", runner, "-o", f"file://{tmp_path}/out")
    dfs("run", job, "in.txt", "-r", runner, "-o", f"dfs://{folder}/out")
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000"]
    assert pairs((tmp_path / "out/part-00000").read_text()) == COUNTS
    assert pairs(dfs("cat", f"{folder}/out/*").out) == COUNTS
    assert fs.listdir(folder) == ["out"]


def test_the_script_runs_by_itself_inline_or_on_the_cluster(dfs, job, tmp_path):
    def python(*arguments, env):
        command = [sys.executable, job, "in.txt", "--reducers", "3", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True)

    inline = python(env=os.environ)  # Its DFS_HOME holds no cluster.
    assert sorted(pairs(inline.stdout.decode())) == COUNTS
    assert python("-r", "dfs", env=dfs.env).stdout == inline.stdout


def test_the_report_has_counters_and_attempts(dfs, job):
    dfs("run", job, "in.txt", "--report", "r.json")
    report = json.loads((dfs.cwd / "r.json").read_text())
    assert report["state"] == "succeeded"
    assert report["counters"]["minidfs"]["map output records"] == 6
    assert [(a["step"], a["kind"], a["task"], a["state"]) for a in report["attempts"]] == [
        (0, "map", 0, "succeeded"),
        (0, "reduce", 0, "succeeded"),
    ]
    assert dfs.json("job", "show", report["job"]) == report


def test_a_task_that_raises_shows_its_traceback_and_input_line(dfs, fs, folder, tmp_path):
    body = """
        def mapper(self, _, line):
            yield line, 1 / int(line)
    """
    lines = b"1\n" * 3000 + b"0\n" + b"1\n" * 100
    dfs("put", "--chunk-size", "1K", "-", f"{folder}/in", stdin=lines)
    job = write_job(tmp_path, body)
    result = dfs("run", job, f"{folder}/in", "-o", f"{folder}/out", "--report", "r", status=1)
    assert "yield line, 1 / int(line)" in result.err and "ZeroDivisionError" in result.err
    assert f"while reading {folder}/in:3001\n    0\n" in result.err
    assert fs.listdir(folder) == ["in"]
    assert json.loads((tmp_path / "r").read_text())["state"] == "failed"


def test_mistakes_get_one_line_before_any_work(dfs, fs, folder, job, tmp_path):
    jobs_before = dfs.json("job", "list")
    refusal = dfs.refuses("run", job, "in.txt", "-o", folder)
    assert "output folder exists; remove it with `dfs rm -r`" in refusal
    assert "no such input" in dfs.refuses("run", job, "nothing.txt")
    assert "no such job script" in dfs.refuses("run", "nothing.py", "in.txt")
    assert "reserved" in dfs.refuses("run", job, "in.txt", "-o", "/.jobs/mine")
    assert "--report" in dfs.refuses("run", job, "in.txt", "--report", "no/r.json")
    both = tmp_path / "in.txt"
    dfs("put", both, both)
    ambiguous = dfs.refuses("run", job, both)
    assert f"file://{both}" in ambiguous and f"dfs://{both}" in ambiguous
    assert "dfs cluster up" in Command(tmp_path / "none", tmp_path).refuses("run", job, "in.txt")
    assert dfs.json("job", "list") == jobs_before


def test_a_job_reads_its_input_as_it_was_when_submitted(dfs, fs, folder, tmp_path):
    body = f"""
        def mapper_init(self):
            Path("{tmp_path}/started").touch()
            while not Path("{tmp_path}/go").exists():
                time.sleep(0.01)

        def mapper(self, _, line):
            yield None, 1

        def reducer(self, _, ones):
            yield "lines", sum(ones)
    """
    dfs("put", "--chunk-size", "1K", "-", f"{folder}/in", stdin=b"line\n" * 3000)
    with dfs.start("run", write_job(tmp_path, body), f"{folder}/in") as run:
        wait_until((tmp_path / "started").exists)
        fs.remove(f"{folder}/in", skip_trash=True)
        (tmp_path / "go").touch()
        assert pairs(run.communicate()[0].decode()) == [("lines", 3000)]


def test_a_terminal_gets_live_bars_for_map_and_reduce(dfs, job, tmp_path):
    body = f"""
        def mapper(self, _, line):
            while not Path("{tmp_path}/go").exists():
                time.sleep(0.01)
            yield line, 1

        def reducer(self, line, ones):
            yield line, 1
    """
    ours, theirs = pty.openpty()
    dfs.env["TERM"] = "xterm"
    with dfs.start("run", write_job(tmp_path, body), "in.txt", stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        while not (b"1 map" in shown and b"1 reducer" in shown and b"0%" in shown):
            shown += os.read(ours, 4096)
        (tmp_path / "go").touch()
        with suppress(OSError):
            while os.read(ours, 4096):
                pass
    os.close(ours)
    assert run.returncode == 0
