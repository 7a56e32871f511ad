"""Backing up the metadata, and putting a backup back.

Restored metadata is older than the replicas. Chunks made since have ids that it never issued, so
they are unknown to it, and kept. The danger is chunks that it did issue but would soon collect:
those of writes and jobs that were under way, which may have become someone's file since. So a
backup forgets them, and they come back as unknown too.

A file in a backup can be read for as long as its chunks are kept. An append would drop one, the
short tail that it rewrites, so `namenode.namespace.writes` spares each tail that a backup names.
"""

import shutil
import time
from contextlib import closing
from pathlib import Path
from random import Random

import apsw

from dfswire.platform.fsync import sync_path
from namenode.chunks.catalog import ChunkIds
from namenode.metadata.database import (
    DATABASE_FILE,
    DRAFTS,
    JOBS,
    check_database,
    open_database,
    upgrade_database,
)


def make_backup(checkpoint: Path, backup: Path) -> None:
    shutil.copyfile(checkpoint, backup)
    with closing(open_database(backup, may_write=True)) as db, db:
        forget_work_in_progress(db)


def forget_work_in_progress(db: apsw.Connection) -> None:
    unfinished = db.execute(
        """WITH RECURSIVE below (id) AS (
               SELECT id FROM inodes WHERE parent IN (?, ?)
               UNION ALL SELECT inodes.id FROM inodes JOIN below ON parent = below.id)
           SELECT id FROM below""",
        (DRAFTS, JOBS),
    ).fetchall()
    db.executemany("DELETE FROM extents WHERE inode = ?", unfinished)
    db.executemany("DELETE FROM inodes WHERE id = ?", unfinished)
    db.execute("DELETE FROM writes")
    db.execute("DELETE FROM jobs WHERE state = 'running'")
    db.execute("UPDATE jobs SET released = 1")
    db.execute("DELETE FROM replies")
    ids = ChunkIds(db, Random())
    orphans = "DELETE FROM chunks WHERE id NOT IN (SELECT chunk FROM extents) RETURNING id"
    for (chunk,) in list(db.execute(orphans)):
        ids.disown(chunk)


def restore_backup(backup: Path, folder: Path, cluster_id: str) -> Path:
    """Put a backup in place in a stopped NameNode's folder. Returns where the old metadata went."""
    check_database(backup, cluster_id)
    draft = folder / "restoring.sqlite"
    shutil.copyfile(backup, draft)
    with closing(open_database(draft, may_write=True)) as db, db:
        upgrade_database(db)
        forget_work_in_progress(db)  # In case it is a plain copy of the database.
        # What was in the trash may have been taken out since, so it gets a whole term again.
        db.execute("UPDATE trash SET uptime_s = (SELECT uptime_s FROM cluster)")
        # Inode ids leap past any that were issued since, which a reader may still hold.
        leap = "UPDATE cluster SET last_inode = max(last_inode, ?)"
        db.execute(leap, (time.time_ns() // 1000,))
    sync_path(draft)
    # The old log must never meet the new database, so the database moves out first and in last.
    set_aside = folder / f"replaced-{time.time_ns()}"
    set_aside.mkdir()
    for file in sorted(folder.glob(f"{DATABASE_FILE}*")):
        file.rename(set_aside / file.name)
    sync_path(set_aside)
    sync_path(folder)
    draft.rename(folder / DATABASE_FILE)
    sync_path(folder)
    return set_aside
