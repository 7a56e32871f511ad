"""What the page says of snapshots: a folder's own, and how what is in one differs from today."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from dfslab.web.views.source import ClusterSource
from dfswire.cluster.home import NAMENODE
from dfswire.errors import BadRequest, NotAFolder, NotFound, PermissionDenied
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Message
from dfswire.messages.files import FileStatus, ListFolder, Stat
from dfswire.messages.snapshots import ListSnapshots, Snapshot
from dfswire.paths import SNAPSHOTS
from mrclient.files.snapshot_diff import Change, differences

MAX_SNAPSHOTS = 100
MAX_CHANGES = 100
MAX_LISTINGS = 100
MAX_LISTED_ENTRIES = 4000
"""A diff lists both trees in full. These two limits are for both together."""


class Origin(Message, frozen=True):
    """The snapshot that a file or folder is in."""

    folder: str
    """Whose snapshot it is."""
    name: str
    today: FileStatus | None
    """What is at the same path outside the snapshot, if it is of the same kind and can be seen."""


class Changes(Message, frozen=True):
    shown: list[Change]
    has_more: bool = False
    problem: str = ""
    """Why they were not worked out."""


class History(Message, frozen=True):
    """The snapshots of a folder. Within one, those of the folder that it was taken of."""

    folder: str
    snapshots: list[Snapshot]
    """The newest first."""
    left_out: int
    kept_raw_size: int
    origin: Origin | None
    changes: Changes | None
    """In this folder, since the snapshot that it is in."""


def origin_of(source: ClusterSource, status: FileStatus) -> Origin | None:
    folder, names = _split_at_snapshots(source, status)
    if not names:
        return None
    today = None
    with suppress(NotFound, NotAFolder, PermissionDenied):
        found = source.ask(NAMENODE, Stat(posixpath.join(folder, *names[1:])))
        today = found if found.is_folder == status.is_folder else None
    return Origin(folder, names[0], today)


def history_of(source: ClusterSource, status: FileStatus) -> History:
    folder, _ = _split_at_snapshots(source, status)
    snapshots, kept = [], 0
    with suppress(NotFound, BadRequest):
        # This goes first, since `ListSnapshots` also describes all the folders below.
        source.ask(NAMENODE, Stat(posixpath.join(folder, SNAPSHOTS)))
        for each in source.ask(NAMENODE, ListSnapshots(folder)):
            if each.path == folder:
                snapshots, kept = each.snapshots[::-1], each.kept_raw_size
    origin = origin_of(source, status)
    changes = _changes(source, status, origin.today) if origin and origin.today else None
    shown = snapshots[:MAX_SNAPSHOTS]
    return History(folder, shown, len(snapshots) - len(shown), kept, origin, changes)


def _split_at_snapshots(source: ClusterSource, status: FileStatus) -> tuple[str, tuple[str, ...]]:
    """The path before its `.snapshot`, and the names after. A real folder may have that name."""
    path = PurePosixPath(status.path)
    for way in [*reversed(path.parents), path] if status.snapshot else ():
        if way.name == SNAPSHOTS and source.ask(NAMENODE, Stat(str(way))).snapshot:
            return str(way.parent), path.relative_to(way).parts
    return status.path, ()


def _changes(source: ClusterSource, then: FileStatus, today: FileStatus) -> Changes:
    listings = entries = 0

    def scandir(path: str) -> Iterator[FileStatus]:
        nonlocal listings, entries
        after = ""
        while listings < MAX_LISTINGS and entries <= MAX_LISTED_ENTRIES:
            page = source.ask(NAMENODE, ListFolder(path, after))
            listings, entries = listings + 1, entries + len(page)
            yield from page
            if len(page) < PAGE_ITEMS:
                return
            after = page[-1].name
        raise BadRequest("it holds too much to compare here; `dfs snapshot diff` has no limit")

    try:
        found = list(islice(differences(scandir, then, today), MAX_CHANGES + 1))
    except (BadRequest, PermissionDenied) as error:
        return Changes([], problem=str(error))
    return Changes(found[:MAX_CHANGES], len(found) > MAX_CHANGES)
