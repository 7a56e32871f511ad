"""A disk that can be full, failing, slow or lying, and that knows what a power cut would keep."""

import errno
import os
from pathlib import Path
from typing import BinaryIO

from chunkserver.storage.disk import Disk
from dfslab.faults.platter import Platter
from dfslab.faults.switchboard import DiskFault, Switchboard

_ERROR_CODES = {"full": errno.ENOSPC, "failing": errno.EIO}


class FaultyDisk(Disk):
    """It syncs only to its `Platter`, never to the real disk: use it on throw-away clusters."""

    def __init__(self, switchboard: Switchboard, node: str, platter: Platter) -> None:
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
