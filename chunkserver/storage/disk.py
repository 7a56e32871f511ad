"""The disk seam. All that a chunkserver does to replicas goes through one `Disk`.

Drills and tests pass in a subclass that is slow, or full, or that forgets what was not synced.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

from dfswire.platform import fsync

_SYNC_FILE_RANGE_WRITE = 2
if sys.platform == "linux":
    _libc = ctypes.CDLL(None)


class Disk:
    def open_to_read(self, path: Path) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: Path) -> BinaryIO:
        return open(path, "wb")

    def write(self, file: BinaryIO, data: bytes | memoryview) -> None:
        file.write(data)

    def start_flushing(self, file: BinaryIO) -> None:
        """Let the disk work while more arrives, so that the final sync has little left to do."""
        file.flush()
        if sys.platform == "linux":
            whole_file = ctypes.c_int64(0)
            _libc.sync_file_range(file.fileno(), whole_file, whole_file, _SYNC_FILE_RANGE_WRITE)

    def sync(self, file: BinaryIO) -> None:
        """The bytes are sure to last once any `sync_folder` has followed; see `durable.sync`."""
        file.flush()
        os.fsync(file.fileno())

    def rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def sync_folder(self, folder: Path) -> None:
        fsync.sync_path(folder)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def capacity_and_free_bytes(self, folder: Path) -> tuple[int, int]:
        usage = shutil.disk_usage(folder)
        return usage.total, usage.free
