"""Checkpoints: copies of the database that a member keeps, and digests to compare them by."""

import logging
from contextlib import closing, suppress
from pathlib import Path

import apsw
import apsw.sqlite_extra
from xxhash import xxh3_128

from dfswire.errors import DfsError
from dfswire.messages.namenodes import Digest
from dfswire.platform.fsync import sync_path
from namenode.metadata.database import (
    DATABASE_FILE,
    check_database,
    copy_database,
    open_database,
    pin_database,
)
from namenode.metadata.image import read_label

log = logging.getLogger(__name__)

CHECKPOINTS_FOLDER = "checkpoints"
CHECKPOINT_DRAFT = f"{CHECKPOINTS_FOLDER}/draft"
CHECKPOINTS_KEPT = 3


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / CHECKPOINTS_FOLDER).glob("*.sqlite"))


def newest_sound_checkpoint(folder: Path, cluster_id: str) -> Path | None:
    for checkpoint in reversed(checkpoints_in(folder)):
        with suppress(DfsError, apsw.Error):
            check_database(checkpoint, cluster_id)
            return checkpoint
    return None


def make_checkpoint(pinned: apsw.Connection, folder: Path) -> tuple[Path, Digest]:
    """Copy the database that `pinned` holds still, close that, and take the copy's digest."""
    checkpoint = _copy(pinned, folder)
    with closing(open_database(checkpoint, may_write=False)) as db:
        return checkpoint, digest_of(db)


def keep_checkpoint(folder: Path) -> None:
    """Of a NameNode that is not running. With no peer, it has nothing else to go back to.

    If there is no room, or the database has rotted, the earlier ones stay.
    """
    try:
        _copy(pin_database(folder / DATABASE_FILE), folder)
    except (OSError, apsw.Error) as error:
        log.warning("cannot make a checkpoint: %s", error)


def _copy(pinned: apsw.Connection, folder: Path) -> Path:
    """Every page is verified on its way."""
    draft = folder / CHECKPOINT_DRAFT
    try:
        with closing(pinned):
            draft.parent.mkdir(0o700, exist_ok=True)
            label = read_label(pinned)
            copy_database(pinned, draft)
        checkpoint = draft.with_name(f"{label.log:013}-{label.position.index:012}.sqlite")
        draft.replace(checkpoint)
    finally:
        draft.unlink(missing_ok=True)
    sync_path(draft.parent)
    for old in checkpoints_in(folder)[:-CHECKPOINTS_KEPT]:
        old.unlink()  # Safe: newer ones are synced, and nothing reads this but a restore.
    return checkpoint


def digest_of(db: apsw.Connection) -> Digest:
    """Of the rows, since equal databases may lay out their pages differently.

    SQLite hashes each table itself, so Python's other threads run freely meanwhile.
    """
    apsw.sqlite_extra.load(db, "sha1")
    hasher = xxh3_128()
    tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
    for (table,) in tables.fetchall():
        keys = "SELECT group_concat(name ORDER BY pk) FROM pragma_table_info(?) WHERE pk"
        rows = f"SELECT * FROM {table} ORDER BY {db.execute(keys, (table,)).get}"
        hasher.update(db.execute("SELECT sha1_query(?)", (rows,)).get.encode())
    return Digest(read_label(db).position.index, hasher.digest())
