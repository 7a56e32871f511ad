"""A disk that can be full, failing, slow or lying, and that knows what a power cut would keep."""

import errno
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from chunkserver.storage.disk import INCOMING_FOLDER, Disk
from dfslab.faults.state import DiskFault, Switchboard
from dfswire.replicas.layout import REPLICAS_FOLDER

PLATTER_FOLDER = "platter"
RECORDED_FOLDERS = (REPLICAS_FOLDER, INCOMING_FOLDER)
_ERROR_CODES = {"full": errno.ENOSPC, "failing": errno.EIO}


class FaultyDisk(Disk):
    """A real folder behind the disk seam, with the faults that the switchboard names.

    It syncs only to its `Platter`, never to the real disk: use it on throw-away clusters.
    """

    def __init__(self, switchboard: Switchboard, node: str, platter: "Platter") -> None:
        self._switchboard = switchboard
        self._node = node
        self._platter = platter

    def open_to_read(self, path: Path) -> BinaryIO:
        self._dawdle()
        self._fail_if("failing")
        return super().open_to_read(path)

    def create(self, path: Path) -> BinaryIO:
        self._fail_if("failing", "full")
        file = super().create(path)
        self._platter.keep_bytes(file)  # None yet.
        return file

    def write(self, file: BinaryIO, data: bytes | memoryview) -> None:
        self._dawdle()
        self._fail_if("failing", "full")
        super().write(file, data)

    def sync(self, file: BinaryIO) -> None:
        self._dawdle()
        self._fail_if("failing")
        file.flush()
        if self._fault() != "lying":
            self._platter.keep_bytes(file)

    def rename(self, source: Path, target: Path) -> None:
        self._fail_if("failing")
        super().rename(source, target)

    def sync_folder(self, folder: Path) -> None:
        self._fail_if("failing")
        if self._fault() != "lying":
            self._platter.keep_names(folder)

    def remove(self, path: Path) -> None:
        self._fail_if("failing")
        super().remove(path)

    def capacity_and_free_bytes(self, folder: Path) -> tuple[int, int]:
        # The kernel answers this from memory, so it gives no warning of a failing or hung disk.
        capacity, free = super().capacity_and_free_bytes(folder)
        return capacity, 0 if self._fault() == "full" else free

    def _fault(self) -> DiskFault | None:
        return self._switchboard.read().disks.get(self._node)

    def _fail_if(self, *faults: DiskFault) -> None:
        if (fault := self._fault()) and fault in faults:
            raise OSError(_ERROR_CODES[fault], os.strerror(_ERROR_CODES[fault]))

    def _dawdle(self) -> None:
        if delay_s := self._switchboard.read().disk_delays_s.get(self._node):
            self._switchboard.wait_while(lambda faults: self._node in faults.disk_delays_s, delay_s)


class Platter:
    """A record of what a chunkserver's disk would still hold after a power cut.

    `kill -9` loses nothing that was written, since the kernel's cache outlives the process. So this
    plays the harshest power cut that POSIX allows: a file keeps only the bytes that were synced,
    and a folder only the names that it had when it was last synced. Synced names are kept as hard
    links, and synced bytes as a length, since replicas only ever grow.
    """

    def __init__(self, node_folder: Path) -> None:
        self._node_folder = node_folder
        self._folder = node_folder / PLATTER_FOLDER
        self._lengths_file = self._folder / "lengths"
        self._lock = threading.Lock()
        if not self._folder.exists():  # What was there before the record began is safe.
            for name in RECORDED_FOLDERS:
                (self._folder / name).mkdir(parents=True)
                if (node_folder / name).exists():
                    self.keep_names(node_folder / name)
            self._lengths_file.touch()

    def keep_bytes(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        with open(self._lengths_file, "a") as lengths:
            lengths.write(f"{status.st_ino} {status.st_size}\n")

    def keep_names(self, folder: Path) -> None:
        with self._lock:
            _mirror(folder, self._folder / folder.name)

    def lose_unsynced(self) -> None:
        """Call it once the node is dead. It destroys data, which is its purpose."""
        lines = self._lengths_file.read_text().splitlines()
        lengths = {int(inode): int(length) for inode, length in map(str.split, lines)}
        for name in RECORDED_FOLDERS:
            _mirror(self._folder / name, self._node_folder / name)
            for file in (self._node_folder / name).iterdir():
                status = file.stat()
                os.truncate(file, min(status.st_size, lengths.get(status.st_ino, status.st_size)))
        shutil.rmtree(self._folder)


def _mirror(source: Path, target: Path) -> None:
    """Give `target` the names that `source` has, for the same files."""
    wanted, present = ({e.name: e.inode() for e in os.scandir(f)} for f in (source, target))
    for name in present.keys() - wanted.keys():
        (target / name).unlink()
    draft = target.with_name("link")  # So that a kill half way cannot lose a synced name.
    for name, _ in wanted.items() - present.items():
        draft.unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # Another thread has just removed it.
            os.link(source / name, draft)
            draft.replace(target / name)
