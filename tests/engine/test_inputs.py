"""Every kind of input, on a real cluster and inline."""

import bz2
import gzip
import json
import lzma
import os
import random
import subprocess
import sys

import pytest

from dfswire.errors import AlreadyExists
from mrclient.engine.input.splits import HANDFUL
from mrclient.launch.data.publishing import upload_output
from tests.support.jobs import WORD_COUNT, pairs, write_job

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path, WORD_COUNT)


@pytest.mark.parametrize("runner", ["dfs", "inline"])
def test_classic_19_compressed_input_larger_than_a_chunk(dfs, fs, folder, job, runner):
    """Each file is two compressed streams, joined in the middle of a line."""
    rng, words = random.Random(0), []
    for suffix, compress in COMPRESSORS.items():
        new = [rng.randbytes(8).hex() for _ in range(1500)]
        text = "\n".join(new).encode()
        with fs.create(f"{folder}/in.{suffix}", chunk_size=1024) as file:
            file.write(compress(text[:10_000]) + compress(text[10_000:]))
        assert len(fs.chunks(f"{folder}/in.{suffix}")) > 10
        words += new
    result = dfs("run", job, folder, "--maps", 20, "-r", runner)
    assert pairs(result.out) == [(word, 1) for word in sorted(words)]


def test_classic_18_lines_longer_than_a_chunk_on_a_cluster(dfs, folder, job):
    words = ["é€😀" * length for length in (1, 113, 114, 400, 2, 227)]
    dfs("put", "--chunk-size", "1K", "-", f"{folder}/in", stdin="\r\n".join(words).encode())
    assert sorted(pairs(dfs("run", job, f"{folder}/in").out)) == [(w, 1) for w in sorted(words)]


@pytest.mark.parametrize("runner", ["dfs", "inline"])
def test_empty_files_folders_and_stdin_are_input_with_no_lines(dfs, fs, folder, job, runner):
    fs.mkdir(f"{folder}/nothing")
    fs.touch(f"{folder}/empty.gz")
    (dfs.cwd / "none").mkdir()
    (dfs.cwd / "empty").touch()
    assert dfs("run", job, f"{folder}/nothing", "none", "-r", runner).out == ""
    result = dfs("run", job, f"{folder}/*.gz", "empty", "-", "-r", runner, stdin=b"word")
    assert pairs(result.out) == [("word", 1)]


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.full)])
def test_many_small_files_share_a_few_tasks(dfs, folder, job, count):
    (dfs.cwd / "small").mkdir()
    for number in range(count):
        (dfs.cwd / f"small/{number}.txt").write_text(f"all w{number}")
    dfs("put", "small", folder)
    counts = dict(pairs(dfs("run", job, f"{folder}/small", "--report", "r.json").out))
    assert counts == {"all": count} | {f"w{number}": 1 for number in range(count)}
    attempts = json.loads((dfs.cwd / "r.json").read_text())["attempts"]
    assert len({a["task"] for a in attempts if a["kind"] == "map"}) <= HANDFUL


WITHOUT_POSIX = """
import os, runpy, select, signal, sys
for name in "fcntl", "termios", "pwd", "grp", "resource", "pty", "tty":
    sys.modules[name] = None
del select.poll, os.fork, os.killpg, os.getuid, signal.SIGKILL, signal.SIGPIPE
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("flags", ["--total-order --reducers 2", "--trace --check"])
def test_an_inline_job_needs_nothing_that_only_posix_has(job, tmp_path, flags):
    (tmp_path / "in.txt").write_text("one")
    command = [sys.executable, "-c", WITHOUT_POSIX, job, "in.txt", "-", *flags.split()]
    result = subprocess.run(command, cwd=tmp_path, input="two", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert '"one"' in result.stdout and '"two"' in result.stdout


def test_output_that_cannot_be_published_leaves_no_draft(fs, folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/part-00000").write_bytes(os.urandom(10))
    fs.touch(f"{folder}/taken")
    with pytest.raises(AlreadyExists):
        upload_output(fs, tmp_path / "out", f"{folder}/taken")
    assert fs.listdir(folder) == ["taken"]
