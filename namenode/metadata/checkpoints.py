"""Checkpoints: copies of the database that a member keeps, and digests to compare them by."""

from contextlib import closing
from pathlib import Path

import apsw
import msgspec
from xxhash import xxh3_128

from dfswire.messages.namenodes import Digest
from dfswire.platform.fsync import sync_path
from namenode.metadata.database import copy_database, open_database
from namenode.metadata.image import read_label

CHECKPOINTS_FOLDER = "checkpoints"
CHECKPOINTS_KEPT = 3


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / CHECKPOINTS_FOLDER).glob("*.sqlite"))


def make_checkpoint(pinned: apsw.Connection, folder: Path) -> tuple[Path, Digest]:
    """Copy the database that `pinned` holds still, and close that. Every page is verified."""
    draft = folder / CHECKPOINTS_FOLDER / "draft"
    with closing(pinned):
        draft.parent.mkdir(0o700, exist_ok=True)
        label = read_label(pinned)
        copy_database(pinned, draft)
    with closing(open_database(draft, may_write=False)) as db:
        digest = digest_of(db)
    checkpoint = draft.replace(draft.with_name(f"{label.log}-{label.position.index:012}.sqlite"))
    sync_path(draft.parent)
    for old in checkpoints_in(folder)[:-CHECKPOINTS_KEPT]:
        old.unlink()  # Safe: newer ones are synced, and nothing reads this but a restore.
    return checkpoint, digest


def digest_of(db: apsw.Connection) -> Digest:
    """Of the rows, since equal databases may lay out their pages differently."""
    hasher = xxh3_128()
    tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
    for (table,) in tables.fetchall():
        keys = "SELECT group_concat(name ORDER BY pk) FROM pragma_table_info(?) WHERE pk"
        for row in db.execute(f"SELECT * FROM {table} ORDER BY {db.execute(keys, (table,)).get}"):
            hasher.update(msgspec.msgpack.encode(row))
    return Digest(read_label(db).position.index, hasher.digest())
