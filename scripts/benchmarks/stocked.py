"""Real NameNodes with many files of one chunk each, and stand-ins that hold their replicas."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random

import msgspec
import psutil

from dfslab.local.cluster import LocalCluster
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.events import ChunkSealed
from dfswire.messages.admin import ClusterReport, GetReport
from dfswire.messages.chunks import Receipt
from dfswire.messages.files import BeginWrite, FinishWrite, OpenFile, PlaceChunk, SealChunk
from dfswire.messages.namenodes import Roster
from mrclient import FileSystem, connect
from namenode.metadata.database import DATABASE_FILE, open_database
from namenode.metadata.events import CAPACITY
from namenode.metadata.folder import Folder
from namenode.metadata.founding import start_log, voting_seats
from scripts.benchmarks import stand_in
from scripts.benchmarks.measuring import require

FOLDER = "/many"
PATIENCE_S = 300
_numbers = count()


@dataclass
class Stocked:
    cluster: LocalCluster
    fs: FileSystem
    files: int
    stand_ins: dict[str, psutil.Process]

    def operate(self, rounds: int) -> None:
        """Each round looks at an old file and locates it, then writes, moves and removes one."""
        for number in range(self.files // rounds - 1, self.files, self.files // rounds):
            old = f"{FOLDER}/file-{number}"
            self.fs.stat(old)
            [chunk] = self.fs.ask(OpenFile(old, "bench")).chunks
            require(bool(chunk.holders), "an old file is located")
            new = f"{old}-{next(_numbers)}"
            self._write(new)
            self.fs.rename(new, f"{new}-moved")
            self.fs.remove(f"{new}-moved", skip_trash=True)

    def watch_until(self, holds: Callable[[ClusterReport], bool]) -> float:
        """Returns the longest that the NameNode took to answer meanwhile."""
        longest_s, give_up_at = 0.0, time.monotonic() + PATIENCE_S
        while True:
            asked_at = time.monotonic()
            require(asked_at < give_up_at, "the cluster gets there in the end")
            report = self.fs.ask(GetReport())
            longest_s = max(longest_s, time.monotonic() - asked_at)
            if holds(report):
                return longest_s
            time.sleep(0.1)

    def settle(self) -> None:
        self.watch_until(
            lambda report: (
                report.chunks == self.files
                and not (report.safe_mode or report.chunks_to_repair or report.pending_orders)
            )
        )

    def await_checkpoints(self) -> None:
        """Those that follow an election keep every core busy for long, if the files are many."""
        members = [self.cluster.process(name) for name in self.cluster.select(NAMENODE)]
        give_up_at = time.monotonic() + PATIENCE_S
        while any(member.cpu_percent(interval=0.5) > 10 for member in members):
            require(time.monotonic() < give_up_at, "the NameNodes come to rest")

    def peak_memory_mib(self, target: str = NAMENODE) -> float:
        """The most of any of these daemons since it started, by the kernel's own count."""
        pids = [self.cluster.process(name).pid for name in self.cluster.select(target)]
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        return max(map(int, re.findall(r"VmHWM:\s*(\d+) kB", statuses))) / 1024

    def _write(self, path: str) -> None:
        """All that the NameNode sees of a put. No bytes move."""
        ask, lease = self.fs.ask, f"lease-{next(_numbers)}"
        ask(BeginWrite(lease, path, "create", "bench"))
        pipeline = ask(PlaceChunk(lease, 0, 100, bytes(8), "bench"))
        receipts = tuple(Receipt(node.name, stand_in.BOOT) for node in pipeline.nodes)
        ask(SealChunk(lease, pipeline.replica, receipts))
        ask(FinishWrite(lease, 100))


@contextmanager
def stocked(cluster: LocalCluster, files: int) -> Iterator[Stocked]:
    """Turns a new, running cluster into a settled one that has so many files."""
    home, stand_ins = cluster.home, {}
    with connect(home.folder) as fs, ExitStack() as cleanup:
        fs.mkdir(FOLDER)
        folder = fs.stat(FOLDER).id
        image = home.folder_of(cluster.active()) / DATABASE_FILE
        cluster.down()
        for node in home.settings.nodes:
            command = [sys.executable, "-m", stand_in.__name__, home.folder, node.name, str(files)]
            stand_ins[node.name] = psutil.Popen(command, stdout=subprocess.PIPE)
            cleanup.enter_context(stand_ins[node.name])
            cleanup.callback(stand_ins[node.name].kill)
        _add_files(image, folder, files)
        _start_log_from(image, home)
        require(all(p.stdout.readline() for p in stand_ins.values()), "the stand-ins start")
        cluster.start(NAMENODE, SCHEDULER)
        ready = Stocked(cluster, fs, files, stand_ins)
        ready.settle()
        yield ready


def _add_files(database: Path, folder: int, files: int) -> None:
    """Straight into the database, since a million durable puts would take most of an hour."""
    first, event = stand_in.FIRST_CHUNK, ChunkSealed(stand_in.FIRST_CHUNK, 1, ("r1n1",) * 3)
    with closing(open_database(database, may_write=True)) as db, db:
        db.executemany(
            "INSERT INTO chunks VALUES (?, 1, ?, randomblob(8), 3, NULL, '')",
            ((chunk, stand_in.size_of(chunk)) for chunk in range(first, first + files)),
        )
        db.execute("INSERT INTO issued_ids SELECT min(id), max(id) FROM chunks")
        db.execute(
            """INSERT INTO inodes SELECT NULL, ?, 'file-' || (id - ?), 0, size, 3, 64 << 20, ?,
               'bench', 420, 0, 0, '', 0 FROM chunks""",
            (folder, first, time.time()),
        )
        db.execute("UPDATE cluster SET last_inode = (SELECT max(id) FROM inodes)")
        db.execute(
            "INSERT INTO extents SELECT id, 0, ? + substr(name, 6) FROM inodes WHERE parent = ?",
            (first, folder),
        )
        db.execute(  # So many writes would have filled the event log too.
            "INSERT INTO events SELECT NULL, ?, id, ? FROM chunks LIMIT ?",
            (time.time(), msgspec.msgpack.encode(event), CAPACITY),
        )


def _start_log_from(image: Path, home: ClusterHome) -> None:
    """No edit made those files, so every member gets this database as the start of a new log."""
    roster = Roster(voting_seats(home.namenodes(), Random()), home.settings.namenodes)
    cluster_id, log_id = home.settings.cluster_id, time.time_ns() // 10**6
    for seat in roster.seats:
        with closing(Folder(home.folder_of(seat.name), cluster_id)) as folder:
            if folder.image_path != image:
                shutil.copyfile(image, folder.image_path)
            start_log(folder, cluster_id, log_id, roster, seat)
