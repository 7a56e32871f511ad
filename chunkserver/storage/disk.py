"""A chunkserver's disk: the seam through which it reaches its replicas."""

import ctypes
import os
import shutil
import socket
import sys
from pathlib import Path
from typing import BinaryIO

from dfswire.platform import fsync

INCOMING_FOLDER = "incoming"
"""Replicas that are still arriving. Nothing in it was ever acknowledged."""
JOBS_FOLDER = "jobs"

_SYNC_FILE_RANGE_WRITE = 2
if sys.platform == "linux":
    _libc = ctypes.CDLL(None)


class Disk:
    """The disk seam. All that a chunkserver does to replicas goes through one of these.

    Drills and tests pass in a subclass that is slow, or full, or that forgets what was not synced.
    The simulator's is in memory.
    """

    def names_in(self, folder: Path) -> list[str]:
        return os.listdir(folder)

    def size_of(self, folder: Path, name: str) -> int:
        return os.stat(f"{folder}/{name}").st_size  # A start asks of every replica; Path is slow.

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
        """The bytes are sure to last once any `sync_folder` has followed; see `fsync.sync`."""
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

    def device_of(self, folder: Path) -> str:
        """A name that is the same for all nodes that share this disk."""
        return f"{socket.gethostname()}:{folder.stat().st_dev}"
