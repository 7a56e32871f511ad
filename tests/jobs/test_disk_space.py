"""The rules by which tasks and their logs share a disk, here one whose free space is made up."""

import os
import shutil
from types import SimpleNamespace

import pytest

from chunkserver.tasks.disk_space import BLOCK_BYTES, DiskSpace
from chunkserver.tasks.logs import LogArchive, TaskLog, log_file
from dfswire.errors import DfsError
from dfswire.messages.tasks import MapOutput, Task
from dfswire.text import KIB, MIB
from mrclient.engine.attempt import TaskAttempt
from mrclient.engine.failures import LostMapOutput
from mrclient.engine.shuffle import sort
from mrclient.engine.shuffle.fetch import fetch
from mrclient.engine.shuffle.records import Batch, by_key
from mrclient.engine.shuffle.runs import WRITE_BYTES, Run, open_run_file, write_run


@pytest.mark.parametrize(
    ("free_kib", "held_kib", "has_room"),
    [
        (2100, 5000, True),
        (2000, 5000, False),
        (1500, 100, True),
        (1500, 600, False),
        (1005, 0, False),
    ],
)
def test_the_more_a_folder_holds_the_more_it_must_leave(tmp_path, free_kib, held_kib, has_room):
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "file").write_bytes(os.urandom(held_kib * KIB))
    space = DiskSpace(free_kib * KIB, reserve_bytes=1000 * KIB)
    assert space.has_room(10 * KIB, tmp_path) == has_room


def test_a_large_record_is_checked_piece_by_piece(tmp_path):
    asked, data = [], os.urandom(3 * MIB)
    with open_run_file(tmp_path / "run", "w", asked.append) as stream:
        stream.write(data)
    assert (tmp_path / "run").read_bytes() == data
    assert (sum(asked), max(asked)) == (len(data), WRITE_BYTES)


@pytest.fixture
def reducer(tmp_path):
    """With one run to fetch, which fits neither in its memory nor on its disk."""
    with (tmp_path / "map").open("wb") as stream:
        partition = write_run([Batch.of([(b"key", b"value")])], stream)
    task = Task("job", 0, "reduce", 0, 1, map_outputs=(MapOutput("map", "r1n1", partition),))
    attempt = TaskAttempt(task, lambda *_: None, memory_bytes=0)

    def refuse(size):
        raise DfsError("the disk is full")

    attempt.check_room = refuse
    return attempt


def test_a_run_that_cannot_be_stored_is_not_the_mappers_fault(reducer, tmp_path):
    with pytest.raises(DfsError, match="is full") as caught:
        list(fetch(reducer, lambda source: (tmp_path / "map").open("rb"), tmp_path))
    assert not isinstance(caught.value, LostMapOutput)


def test_a_merge_on_disk_asks_for_room(reducer, tmp_path):
    size = (tmp_path / "map").stat().st_size
    runs = [Run(tmp_path / "map", 0, size) for _ in range(sort.FAN_IN + 1)]
    with pytest.raises(DfsError, match="is full"):
        sort.merge_down(runs, by_key, tmp_path, reducer)


def test_the_oldest_logs_go_first_also_after_a_restart(tmp_path):
    def write_log(job, number, size=64 * KIB):
        log = log_file(tmp_path, job, f"a{number}")
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(os.urandom(size))
        os.utime(log, (number, number))
        return log

    def kept():
        return sorted(path.stem for path in tmp_path.glob("logs/**/*"))

    for number, job in enumerate(["old", "old", "new", "new"]):
        write_log(job, number)
    archive = LogArchive(tmp_path, limit_bytes=3 * (64 * KIB + BLOCK_BYTES))
    archive.load()
    assert kept() == ["a1", "a2", "a3", "new", "old"]
    archive.add(write_log("new", 4))
    archive.add(log_file(tmp_path, "new", "silent"))
    assert kept() == ["a2", "a3", "a4", "new"]
    archive.add(write_log("new", 5, MIB))
    assert kept() == ["a5", "new"]


def test_a_log_ends_at_the_reserve_and_a_failure_still_has_its_last_lines(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=100 * MIB, free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
    log = TaskLog(tmp_path / "log", tmp_path)
    printed, printing = os.pipe()
    for disk.free, line in (6 * MIB, b"one\n"), (5 * MIB, b"two\n"), (6 * MIB, b"three\n"):
        os.write(printing, line)
        log.take_from(printed)
    os.close(printed)
    os.close(printing)
    assert log.close() == "one\ntwo\nthree"
    assert (tmp_path / "log").read_text() == "one\n\n[the rest is left out: the disk is full]\n"
