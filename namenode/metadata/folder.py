"""A NameNode's disk: the seam through which it reaches its edit log and its database."""

import os
import time
from pathlib import Path

import apsw

from dfswire.errors import Damaged
from dfswire.platform.fsync import replace_file, sync, sync_path
from dfswire.text import MIB
from namenode.metadata.database import DATABASE_FILE, ImageDamaged, check_database, open_database

LOG_FILE = "edits.log"
COPY_FILE = "incoming.sqlite"
"""A peer's database, on its way here."""


class LogDamaged(Damaged):
    """The edit log is gone or cannot be trusted, and so neither can the member's promises."""


class Folder:
    """The files of one NameNode. The simulator's subclass keeps them in memory."""

    kept_log_bytes = MIB
    """So much of the log stays though the database holds it, for a member that was briefly away."""

    def __init__(self, path: Path, cluster_id: str) -> None:
        self.path = path
        self.log_path, self.image_path = path / LOG_FILE, path / DATABASE_FILE
        self.copy_path = path / COPY_FILE
        self._cluster_id = cluster_id
        self._log = -1
        self._image_inode = 0

    def read_log(self) -> bytes:
        try:
            content = self.log_path.read_bytes()
        except FileNotFoundError:
            raise LogDamaged("the edit log is missing") from None
        self._open_log()
        return content

    def write_log(self, offset: int, data: bytes | bytearray) -> None:
        while data:
            written = os.pwrite(self._log, data, offset)
            offset, data = offset + written, data[written:]

    def sync_log(self) -> None:
        sync(self._log)
        self._check_log_is_there()

    def replace_log(self, content: bytes) -> None:
        """After a crash at any moment, the log is the old one or all of the new."""
        replace_file(self.log_path, content)
        self._open_log()

    def check_image(self) -> None:
        """Read every page."""
        check_database(self.image_path, self._cluster_id)

    def open_image(self, may_write: bool) -> apsw.Connection:
        db = open_database(self.image_path, may_write)
        self._image_inode = self.image_path.stat().st_ino
        return db

    def open_copy(self) -> apsw.Connection:
        return open_database(self.copy_path, may_write=False)

    def adopt_copy(self) -> None:
        """Safe: the copy is verified, synced, and a later state of the same log."""
        self.copy_path.replace(self.image_path)
        self._image_inode = 0
        sync_path(self.path)

    def check_files_are_there(self) -> None:
        """A file that was removed or replaced still takes writes, which no restart would find."""
        self._check_log_is_there()
        if self._image_inode and not _is_at(self.image_path, self._image_inode):
            raise ImageDamaged("the database was removed while in use")

    def set_aside(self, with_log: bool) -> str:
        """Move the database, and perhaps the log, into a new folder. Returns its name, if any."""
        self.path.mkdir(0o700, exist_ok=True)
        self._image_inode = 0
        files = [self.log_path] if with_log and self.log_path.exists() else []
        # The database's journal must never meet another database, so it does not go last.
        files += sorted(self.path.glob(f"{DATABASE_FILE}*"), reverse=True)
        if not files:
            return ""
        aside = self.path / f"set-aside-{time.time_ns()}"
        aside.mkdir(0o700)
        for file in files:
            file.rename(aside / file.name)
        sync_path(aside)
        sync_path(self.path)
        return aside.name

    def close(self) -> None:
        if self._log >= 0:
            os.close(self._log)
            self._log = -1

    def _open_log(self) -> None:
        self.close()
        self._log = os.open(self.log_path, os.O_WRONLY)

    def _check_log_is_there(self) -> None:
        if not _is_at(self.log_path, os.fstat(self._log).st_ino):
            raise LogDamaged("the edit log was removed while in use")


def _is_at(path: Path, inode: int) -> bool:
    try:
        return path.stat().st_ino == inode
    except FileNotFoundError:
        return False
