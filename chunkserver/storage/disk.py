"""A chunkserver's disk: the seam through which it reaches its replicas, and its folder there."""

import ctypes
import os
import shutil
import socket
import sys
from pathlib import Path
from typing import BinaryIO

from dfswire.cluster.formats import check_cluster, read_json, write_json
from dfswire.errors import Incompatible
from dfswire.messages import Message
from dfswire.platform import fsync
from dfswire.replicas.layout import FORMAT_VERSION, REPLICAS_FOLDER

LABEL_FILE = "node.json"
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


class _Label(Message, frozen=True):
    """What `node.json` holds: whose folder this is."""

    format: int
    cluster_id: str
    node: str


def claim_folder(folder: Path, cluster_id: str, node: str) -> None:
    """Label a new folder as this node's, or check that an old one is."""
    label_file = folder / LABEL_FILE
    if label_file.exists():
        label = read_json(label_file, _Label, FORMAT_VERSION)
        check_cluster(label_file, label.cluster_id, cluster_id)
        if label.node != node:
            raise Incompatible(f"this folder belongs to {label.node}, not {node}", str(folder))
    elif any(folder.glob(f"{REPLICAS_FOLDER}/*")):
        raise Incompatible(
            f"this folder holds replicas but no {LABEL_FILE}, so they may be another cluster's; "
            "move them away, and the node will start empty",
            str(folder),
        )
    else:
        write_json(label_file, _Label(FORMAT_VERSION, cluster_id, node))
    for name in (REPLICAS_FOLDER, INCOMING_FOLDER, JOBS_FOLDER):
        (folder / name).mkdir(exist_ok=True)
    fsync.sync_path(folder)
    fsync.sync_path(folder.parent)
