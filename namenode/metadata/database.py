"""The metadata's database: making, checking, opening and upgrading it, and its own clock.

Its write-ahead log is what HDFS calls the edit log.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from dfswire.clock import AwakeTimer
from dfswire.cluster.formats import check_cluster, check_version
from dfswire.errors import Damaged
from dfswire.platform.fsync import sync_path
from dfswire.text import MIB

FORMAT_VERSION = 2
DATABASE_FILE = "metadata.sqlite"
LOG_BYTES = 6 * MIB
"""SQLite starts its log afresh after about 4 MiB, and keeps the file."""

# The top of each tree of inodes. Only the first two can be reached by a path.
ROOT, JOBS, DRAFTS, TRASH, GARBAGE = range(1, 6)

UPGRADE_FROM_FORMAT = {
    # Uptime starts at 0, so all that is in the trash gets a whole term again.
    1: """
        ALTER TABLE cluster ADD COLUMN uptime_s REAL NOT NULL DEFAULT 0;
        ALTER TABLE writes ADD COLUMN saw_backup INTEGER NOT NULL DEFAULT 0;
        UPDATE writes SET saw_backup = 1;
        ALTER TABLE trash ADD COLUMN uptime_s REAL NOT NULL DEFAULT 0;
        ALTER TABLE trash ADD COLUMN replaced INTEGER NOT NULL DEFAULT 0;
        CREATE INDEX replaced_files ON trash (number) WHERE replaced;
        ALTER TABLE replies RENAME COLUMN time TO uptime_s;
        UPDATE replies SET uptime_s = 0;
    """,
}


def create_tables(db: sqlite3.Connection, cluster_id: str, owner: str, now: float) -> None:
    db.executescript(Path(__file__).with_name("schema.sql").read_text())
    db.execute("INSERT INTO cluster (id) VALUES (?)", (cluster_id,))
    tops = {ROOT: "root", JOBS: "jobs", DRAFTS: "drafts", TRASH: "trash", GARBAGE: "garbage"}
    db.executemany(
        "INSERT INTO inodes VALUES (?, 0, ?, 1, 0, 0, 0, ?, ?, ?)",
        [(inode, name, now, owner, 0o755) for inode, name in tops.items()],
    )
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def create_database(path: Path, cluster_id: str, owner: str, now: float) -> None:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        create_tables(db, cluster_id, owner, now)
        db.execute("VACUUM INTO ?", (str(path),))
    sync_path(path)
    sync_path(path.parent)


def check_database(path: Path, cluster_id: str) -> None:
    """Refuse, without changing it, a database that the NameNode must not act on."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_version(path, version, FORMAT_VERSION)
            if version < 1:
                raise sqlite3.DatabaseError("it names no format")
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            check_cluster(path, db.execute("SELECT id FROM cluster").fetchone()[0], cluster_id)
    except sqlite3.Error as error:
        raise Damaged(
            f"the metadata is missing or damaged ({error}); nothing was changed, and "
            "`dfs admin restore FILE` puts a sound backup in place",
            str(path),
        ) from None


def open_database(path: Path, cluster_id: str) -> sqlite3.Connection:
    """A connection on which a commit returns only when it is on the disk."""
    check_database(path, cluster_id)
    db = sqlite3.connect(path, isolation_level=None)
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
        db.execute(f"PRAGMA {pragma}")
    upgrade_database(db)
    return db


def reserve_log_space(path: Path) -> None:
    """Give an open database's log its room now, so that commits go on if the disk fills later.

    Safe: this only appends, and SQLite takes the log to end at the first frame that fails its
    checksum, as zeros do. It holds no lock on this file, which closing it would drop.
    """
    with suppress(OSError), open(f"{path}-wal", "ab") as log:  # The disk may be full already.
        log.write(bytes(max(0, LOG_BYTES - log.tell())))


def upgrade_database(db: sqlite3.Connection) -> None:
    """Bring it to today's format. Each step is one transaction, so a crash leaves a whole one."""
    (found,) = db.execute("PRAGMA user_version").fetchone()
    for version in range(found, FORMAT_VERSION):
        steps = UPGRADE_FROM_FORMAT[version]
        with db:
            db.executescript(f"BEGIN; {steps} PRAGMA user_version = {version + 1}")


class Uptime:
    """How long the NameNode has run, over all its starts. Stored things expire by this clock.

    The date will not do for that. A wall clock that is a year ahead for one second would end every
    term at once, and whatever it dated in that second would stay for a year. Uptime cannot leap. It
    stands still while the cluster is stopped or asleep, and a restart loses the part that was not
    yet saved, so a term may end late but never early.
    """

    def __init__(self, db: sqlite3.Connection, timer: AwakeTimer, save_every_s: float) -> None:
        self._db = db
        self._timer = timer
        self._save_every_s = save_every_s
        self._at_start_s: float = db.execute("SELECT uptime_s FROM cluster").fetchone()[0]
        self._saved_s = self._at_start_s

    def now_s(self) -> float:
        return self._at_start_s + self._timer.now_s()

    def stamp_s(self) -> float:
        """`now_s`, for a caller who may write. It saves the reading if the last save is old."""
        now_s = self.now_s()
        if now_s - self._saved_s >= self._save_every_s:
            self._db.execute("UPDATE cluster SET uptime_s = ?", (now_s,))
            self._saved_s = now_s
        return now_s
