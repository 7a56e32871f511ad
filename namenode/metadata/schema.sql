-- Where replicas lie is not here: it is rebuilt from the chunkservers' reports at each start.
-- Every table has a primary key, since SQLite leaves one without it out of an edit, silently.
-- None uses AUTOINCREMENT, whose counters are left out too.
-- users.sql has accounts, quotas and the audit trail, and snapshots.sql and coding.sql the rest.

PRAGMA auto_vacuum = FULL;              -- no free pages, so a check of the tables reads every page

CREATE TABLE cluster (                  -- exactly one row
    id               TEXT PRIMARY KEY,
    manual_safe_mode INTEGER NOT NULL DEFAULT 0,
    scheduler_epoch  INTEGER NOT NULL DEFAULT 0,
    last_job_number  INTEGER NOT NULL DEFAULT 0,
    uptime_s         REAL NOT NULL DEFAULT 0, -- how long a NameNode has been active, in all
    last_inode       INTEGER NOT NULL DEFAULT 0,
    last_trash_entry INTEGER NOT NULL DEFAULT 0,
    scheduler        TEXT NOT NULL DEFAULT '', -- which one was granted `scheduler_epoch`
    signing_key      BLOB NOT NULL DEFAULT x'', -- for permits; made with the first account
    authority        TEXT NOT NULL DEFAULT '', -- the anchor of its certificates, never their key
    keyring_version  INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE image (                    -- one row: where the edit log stood when this was saved
    id     INTEGER PRIMARY KEY,
    log    INTEGER NOT NULL,
    term   INTEGER NOT NULL,
    edit   INTEGER NOT NULL,
    roster TEXT NOT NULL                -- the NameNodes, as JSON
);

CREATE TABLE inodes (                   -- files and folders
    id          INTEGER PRIMARY KEY,
    parent      INTEGER NOT NULL,
    name        TEXT NOT NULL,
    is_folder   INTEGER NOT NULL,
    size        INTEGER NOT NULL,
    replication INTEGER NOT NULL,
    chunk_size  INTEGER NOT NULL,
    modified    REAL NOT NULL,
    owner       TEXT NOT NULL,          -- for people to read; `uid` is what counts
    mode        INTEGER NOT NULL,
    uid         INTEGER NOT NULL DEFAULT 0, -- its owner's account, or 0 for the administrator
    quota       INTEGER NOT NULL DEFAULT 0, -- the nearest folder with a quota, itself included
    coding      TEXT NOT NULL DEFAULT '', -- the erasure coding that it asks for
    since       INTEGER NOT NULL DEFAULT 0, -- when it last changed; see snapshots.sql
    UNIQUE (parent, name)
);
CREATE INDEX subfolders ON inodes (parent) WHERE is_folder;

CREATE TABLE extents (                  -- which chunk holds a file's bytes from `start` on
    inode INTEGER NOT NULL,
    start INTEGER NOT NULL,             -- negative for a former tail, kept only for a backup
    chunk INTEGER NOT NULL,
    PRIMARY KEY (inode, start)
) WITHOUT ROWID;
CREATE INDEX extents_by_chunk ON extents (chunk);

CREATE TABLE chunks (
    id          INTEGER PRIMARY KEY,
    stamp       INTEGER NOT NULL,
    size        INTEGER NOT NULL,
    digest      BLOB NOT NULL,
    replication INTEGER NOT NULL,
    pipeline    TEXT,                   -- the nodes it is being written to; NULL once sealed
    coding      TEXT NOT NULL DEFAULT '' -- what it is to be stored as; the nodes know what it is
);
CREATE INDEX unsealed_chunks ON chunks (id) WHERE pipeline IS NOT NULL;

CREATE TABLE issued_ids (               -- ranges of chunk ids that this metadata has handed out
    first INTEGER PRIMARY KEY,
    last  INTEGER NOT NULL
);

CREATE TABLE writes (                   -- files being written
    lease      TEXT PRIMARY KEY,
    draft      INTEGER NOT NULL,        -- the inode that gathers the new chunks
    path       TEXT NOT NULL,
    overwrite  INTEGER NOT NULL,
    appends_to INTEGER UNIQUE,
    start      INTEGER NOT NULL,
    chunks     INTEGER NOT NULL,        -- how many the finished file would have
    saw_backup INTEGER NOT NULL DEFAULT 0 -- a backup was taken while it was open
);

CREATE TABLE trash (
    number   INTEGER PRIMARY KEY,
    inode    INTEGER NOT NULL,
    path     TEXT NOT NULL,
    removed  REAL NOT NULL,             -- the date, for people to read
    uptime_s REAL NOT NULL DEFAULT 0,   -- the cluster's at that moment; the term counts from it
    replaced INTEGER NOT NULL DEFAULT 0, -- another file took its path; no one removed it
    uid      INTEGER NOT NULL DEFAULT 0 -- whose trash it is in: whoever removed or replaced it
);
CREATE INDEX trash_by_path ON trash (path);
CREATE INDEX replaced_files ON trash (number) WHERE replaced;

CREATE TABLE nodes (
    name    TEXT PRIMARY KEY,
    rack    TEXT NOT NULL,
    service TEXT NOT NULL,
    dead    INTEGER NOT NULL
);

CREATE TABLE jobs (                     -- those that were started
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    started    REAL NOT NULL,
    ended      REAL,
    released   INTEGER NOT NULL DEFAULT 0,
    unwanted   INTEGER NOT NULL DEFAULT 0, -- its submitter has called it off
    steps_done INTEGER NOT NULL DEFAULT 0,
    spec       BLOB NOT NULL,
    report     BLOB NOT NULL,
    uid        INTEGER NOT NULL DEFAULT 0,
    user       TEXT NOT NULL DEFAULT 'administrator'
);

CREATE TABLE replies (                  -- so that a retried change is applied once
    number   INTEGER PRIMARY KEY,
    request  TEXT NOT NULL UNIQUE,
    reply    BLOB NOT NULL,
    uptime_s REAL NOT NULL
);

CREATE TABLE events (                   -- the latest decisions, for `dfs explain`
    number  INTEGER PRIMARY KEY,
    time    REAL NOT NULL,
    subject,                            -- a chunk's id, a node's name, a path, or NULL
    event   BLOB NOT NULL
);
CREATE INDEX events_by_subject ON events (subject) WHERE subject IS NOT NULL;
