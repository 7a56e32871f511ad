"""Jobs that want more than a small disk has, on a cluster that shares it with its NameNodes."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from dfswire.errors import ReadOnly
from dfswire.messages.admin import GetReport
from dfswire.text import MIB
from mrclient import connect
from tests.support.clusters import Command, wait_until
from tests.support.jobs import WORD_COUNT, pairs, write_job

pytestmark = pytest.mark.full

DISK_BYTES = 100 * MIB
RESERVE_BYTES = DISK_BYTES // 20


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def dfs(disk, tmp_path):
    dfs = Command(disk / "home", tmp_path)
    dfs("cluster", "up")
    yield dfs
    dfs("cluster", "down")


@contextmanager
def another_user(disk):
    """Keeps the NameNode committing, and gives the free bytes that were seen meanwhile."""
    seen, is_over = [], Event()

    def work():
        with connect(disk / "home") as fs:
            for number in count():
                fs.mkdir(f"/other-{number}")
                seen.append(shutil.disk_usage(disk).free)
                if is_over.wait(0.05):
                    return

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield seen
        finally:
            is_over.set()
        working.result()


def check_that_all_is_well(dfs, disk):
    wait_until(lambda: not list(disk.glob("home/nodes/*/jobs/*")))
    wait_until(
        lambda: all(node["state"] == "live" for node in dfs.json("cluster", "status")["nodes"])
    )
    result = dfs("run", write_job(dfs.cwd, WORD_COUNT), stdin=b"a a\n")
    assert pairs(result.out) == [("a", 2)]


def emitting(megabytes_per_line):
    return f"""
        def mapper(self, _, line):
            for number in range({megabytes_per_line} * 10):
                yield number, "x" * 100_000

        def reducer(self, number, values):
            yield number, sum(1 for _ in values)
    """


def writing(files, megabytes_each):
    return f"""
        def mapper(self, _, line):
            for number in range({files}):
                Path(f"file-{{number}}").write_bytes(bytes({megabytes_each} * 2**20))
            time.sleep(600)
    """


@pytest.mark.parametrize(
    ("body", "maps"),
    [
        pytest.param(emitting(25), 6, id="map output"),
        pytest.param(emitting(150), 1, id="spills"),
        pytest.param(emitting(1), 150, id="many small outputs"),
    ],
)
def test_a_shuffle_that_does_not_fit_fails_its_job_and_leaves_the_reserve(dfs, disk, body, maps):
    job = write_job(dfs.cwd, body)
    with another_user(disk) as free_bytes:
        result = dfs("run", job, "--maps", maps, stdin=b"x\n" * maps, status=1)
    assert "the disk of r" in result.err and "is full" in result.err
    assert min(free_bytes) >= RESERVE_BYTES
    check_that_all_is_well(dfs, disk)


def test_small_jobs_and_writes_go_on_while_a_large_job_fails(dfs, disk):
    hog = write_job(dfs.cwd, emitting(25)).rename(dfs.cwd / "hog.py")
    small, once = write_job(dfs.cwd, WORD_COUNT), "mapreduce.map.maxattempts=1"
    (dfs.cwd / "lines").write_text("x\n" * 6)
    with dfs.start("run", hog, "lines", "--maps", 6, "-D", "mapreduce.map.maxattempts=999") as run:
        wait_until(lambda: shutil.disk_usage(disk).free < 3 * RESERVE_BYTES)
        for number in range(3):
            assert pairs(dfs("run", small, "lines", "-D", once).out) == [("x", 6)]
            dfs("put", "-", f"/file-{number}", stdin=bytes(100_000))
        assert run.poll() is None
        run.terminate()


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(writing(150, 1), id="many files"),
        pytest.param(writing(1, 150), id="one write"),
    ],
)
def test_files_in_a_working_folder_fail_only_their_job(dfs, disk, body):
    with another_user(disk):
        result = dfs("run", write_job(dfs.cwd, body), "--maps", 3, stdin=b"x\n" * 3, status=1)
    assert "the disk of r" in result.err and "is full" in result.err
    check_that_all_is_well(dfs, disk)


def test_side_files_that_do_not_fit_fail_only_their_job(dfs, disk):
    (dfs.cwd / "zeros").write_bytes(bytes(60 * MIB))
    job = write_job(dfs.cwd, WORD_COUNT)
    with another_user(disk):
        result = dfs("run", job, "--files", "zeros", "--maps", 6, stdin=b"x\n" * 6, status=1)
    assert "the disk of r" in result.err and "is full" in result.err
    check_that_all_is_well(dfs, disk)


def test_output_that_does_not_fit_fails_only_its_job(dfs, disk):
    job = write_job(dfs.cwd, "def mapper(self, _, line):\n    yield line, 'x' * 20_000_000")
    with another_user(disk) as free_bytes:
        result = dfs("run", job, "--maps", 6, "-o", "/out", stdin=b"x\n" * 6, status=1)
    assert "full" in result.err and min(free_bytes) > RESERVE_BYTES / 2
    wait_until(lambda: shutil.disk_usage(disk).free > DISK_BYTES / 2)
    check_that_all_is_well(dfs, disk)


def test_a_job_may_print_more_than_the_disk_holds(dfs, disk):
    body = "def mapper(self, _, line):\n    print(line * 2**19)\n    yield line, 1"
    with another_user(disk):
        result = dfs("run", write_job(dfs.cwd, body), "--maps", 150, stdin=b"ab\n" * 150)
    assert pairs(result.out) == [("ab", 1)] * 150
    wait_until(lambda: shutil.disk_usage(disk).free > 0.8 * DISK_BYTES)
    assert "abab" in dfs("job", "logs", "last").out
    check_that_all_is_well(dfs, disk)


@pytest.mark.parametrize("namenodes", [3, 1])
def test_with_not_a_byte_left_changes_are_refused_and_reads_go_on(disk, tmp_path, namenodes):
    """A task's own writes are only watched, so on a busy machine they can fill it for a moment."""
    dfs, made = Command(disk / "home", tmp_path), []
    dfs("cluster", "up", "--namenodes", namenodes, "--racks", 1, "--nodes-per-rack", 1)
    try:
        dfs("put", "-", "/file", stdin=b"data")
        pids = [member["pid"] for member in dfs.json("cluster", "status")["namenodes"]]
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(DISK_BYTES))
        with connect(disk / "home") as fs:
            with pytest.raises(ReadOnly, match=r"cannot write to its disk.*free some space"):
                for number in count():
                    fs.mkdir(f"/made/{number}-{'x' * 200}", parents=True)
                    made.append(f"{number}-{'x' * 200}")
            assert dfs("cat", "/file").out == "data"
            assert not list(disk.glob("home/n*/edits.log.new"))
            (disk / "filler").unlink()
            wait_until(lambda: not fs.ask(GetReport()).safe_mode)
            fs.mkdir("/made", parents=True)
            assert fs.listdir("/made") == sorted(made)
        check_that_all_is_well(dfs, disk)
        assert [member["pid"] for member in dfs.json("cluster", "status")["namenodes"]] == pids
    finally:
        dfs("cluster", "down")
