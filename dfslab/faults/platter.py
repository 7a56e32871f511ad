"""What a chunkserver's disk would still hold after a power cut.

`kill -9` loses nothing that was written, since the kernel's cache outlives the process. So this
records what was synced, and plays the harshest power cut that POSIX allows: a file keeps only the
bytes that were synced, and a folder only the names that it had when it was last synced.
"""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from chunkserver.storage.folder import INCOMING_FOLDER
from dfswire.replicas.layout import REPLICAS_FOLDER

PLATTER_FOLDER = "platter"
RECORDED_FOLDERS = (REPLICAS_FOLDER, INCOMING_FOLDER)


class Platter:
    """Synced names are hard links. Synced bytes are a length, as replicas only ever grow."""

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
