"""A NameNode's disk: the seam through which it reaches its edit log and its database."""

import errno
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import apsw

from dfswire.errors import Damaged
from dfswire.platform.fsync import replace_file, sync_in_place, sync_path
from dfswire.platform.locks import inode_at
from dfswire.text import MIB
from namenode.metadata.checkpoints import CHECKPOINT_DRAFT, newest_sound_checkpoint
from namenode.metadata.database import DATABASE_FILE, ImageDamaged, check_database, open_database
from namenode.metadata.journal import journal_of

LOG_FILE = "edits.log"
COPY_FILE = "incoming.sqlite"
"""A peer's database, on its way here."""
SET_ASIDE_KEPT = 3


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
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise LogDamaged("the disk cannot read the edit log") from None
        self._open_log()
        return content

    def write_log(self, offset: int, data: bytes | bytearray) -> None:
        while data:
            written = os.pwrite(self._log, data, offset)
            offset, data = offset + written, data[written:]

    def sync_log(self) -> None:
        sync_in_place(self._log)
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
        # Safe: a journal must never meet another database, and its own is gone or was closed.
        journal_of(self.image_path).unlink(missing_ok=True)
        self.copy_path.replace(self.image_path)
        self._image_inode = 0
        sync_path(self.path)

    def check_files_are_there(self) -> None:
        """A file that was removed or replaced still takes writes, which no restart would find."""
        self._check_log_is_there()
        if self._image_inode and inode_at(self.image_path) != self._image_inode:
            raise ImageDamaged("the database was removed while in use")

    def set_aside(self, with_log: bool) -> str:
        """Move the database, and perhaps the log, into a new folder. Returns its name, if any."""
        self._image_inode = 0
        aside = move_aside(self.path, "set-aside", with_log)
        databases = sorted(self.path.glob(f"set-aside-*/{DATABASE_FILE}"))
        # Safe: since each of these, the member has twice had a whole database from its peers. The
        # very first stays, to show how the trouble began.
        for database in databases[1 : 1 - SET_ASIDE_KEPT]:
            shutil.rmtree(database.parent)
        return aside.name if aside else ""

    def way_back(self) -> str:
        """What an operator can do when this is damaged, and no peer has a copy."""
        if checkpoint := newest_sound_checkpoint(self.path, self._cluster_id):
            made = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(checkpoint.stat().st_mtime))
            command = f"dfs admin restore {shlex.quote(str(checkpoint))}"
            return f"`{command}` goes back to its checkpoint of {made}"
        return "it has no sound checkpoint, so put a backup in place with `dfs admin restore FILE`"

    def clear_drafts(self) -> None:
        """Safe: they are copies that a crash left unfinished. Call it before any new one begins."""
        for folder in self.path.glob("draft-*"):
            shutil.rmtree(folder)
        for name in (COPY_FILE, CHECKPOINT_DRAFT, f"{LOG_FILE}.new"):
            (self.path / name).unlink(missing_ok=True)

    def close(self) -> None:
        if self._log >= 0:
            os.close(self._log)
            self._log = -1

    def _open_log(self) -> None:
        self.close()
        self._log = os.open(self.log_path, os.O_WRONLY)

    def _check_log_is_there(self) -> None:
        if inode_at(self.log_path) != os.fstat(self._log).st_ino:
            raise LogDamaged("the edit log was removed while in use")


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """For files on their way into a NameNode's folder, or out. It is gone when the block ends."""
    with TemporaryDirectory(prefix="draft-", dir=folder) as draft:
        yield Path(draft)


def move_aside(folder: Path, label: str, with_log: bool) -> Path | None:
    """Returns the new folder in which a NameNode's files are kept, if it had any."""
    folder.mkdir(0o700, exist_ok=True)
    # A database that is parted from its journal may hold half a save, so it goes first.
    files = [*([folder / LOG_FILE] if with_log else []), *sorted(folder.glob(f"{DATABASE_FILE}*"))]
    if not (files := [file for file in files if file.exists()]):
        return None
    aside = folder / f"{label}-{time.time_ns()}"
    aside.mkdir(0o700)
    for file in files:
        file.rename(aside / file.name)
    sync_path(aside)
    sync_path(folder)
    return aside
