"""What the page asks about one folder or file. Each answer has a bounded size."""

import math
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import PurePosixPath

from dfslab.web.views.protection import Protection, protection_of
from dfslab.web.views.snapshots import History, Origin, history_of, origin_of
from dfslab.web.views.source import ClusterSource
from dfswire.cluster.home import NAMENODE
from dfswire.errors import BadRequest, DataUnavailable, NotFound, PermissionDenied
from dfswire.messages import Message, files
from dfswire.messages.chunks import HolderState, LocatedChunk, chunk_name
from dfswire.messages.files import FileStatus, OpenedFile, QuotaReport
from dfswire.paths import SNAPSHOTS
from dfswire.rpc.network import CLIENT

MAX_ENTRIES = 100
MAX_CHUNKS = 64


class FolderPage(Message, frozen=True):
    entries: list[FileStatus]
    previous: str | None
    """The name at which the page before starts. It is empty for the first page."""
    next: str | None
    is_in_snapshot: bool


class FolderQuota(Message, frozen=True):
    folder: str
    report: QuotaReport


class FolderFacts(Message, frozen=True):
    """What costs the NameNode more than a listing does, and so is asked for less often."""

    quota: FolderQuota | None
    """Its own, or else the nearest above it."""
    history: History


class FragmentRow(Message, frozen=True):
    node: str
    label: str
    replica: str
    state: HolderState


class ChunkRow(Message, frozen=True):
    """Ids are text here, since they do not fit in JavaScript's numbers."""

    name: str
    replica: str
    offset: int
    size: int
    holders: dict[str, HolderState]
    fragments: list[FragmentRow]
    good: str
    """How many replicas are good, or how many fragments out of how many."""


class FilePage(Message, frozen=True):
    status: FileStatus
    chunks: list[ChunkRow]
    first: int
    """The place of the first of them in the file, counted from 0."""
    previous: int | None
    """The same for the page before."""
    next: int | None
    protection: Protection | None
    origin: Origin | None


def folder_page(source: ClusterSource, path: str, start: str = "") -> FolderPage:
    """The entries from the name `start` on, with that name if it is there."""
    before = source.ask(NAMENODE, files.ListFolder(path, start, backwards=True)) if start else []
    entries = source.ask(NAMENODE, files.ListFolder(path, before[0].name if before else ""))
    shown, rest = entries[:MAX_ENTRIES], entries[MAX_ENTRIES:]
    previous = before[MAX_ENTRIES - 1].name if len(before) > MAX_ENTRIES else ""
    is_in_snapshot = bool(source.ask(NAMENODE, files.Stat(path)).snapshot)
    if not is_in_snapshot and SNAPSHOTS.startswith(start):
        with suppress(NotFound, BadRequest):  # No listing has the way to its snapshots.
            way_in = source.ask(NAMENODE, files.Stat(posixpath.join(path, SNAPSHOTS)))
            if way_in.snapshot:
                shown.insert(0, way_in)
    return FolderPage(
        shown, previous if before else None, rest[0].name if rest else None, is_in_snapshot
    )


def folder_facts(source: ClusterSource, path: str) -> FolderFacts:
    history = history_of(source, source.ask(NAMENODE, files.Stat(path)))
    return FolderFacts(_nearest_quota(source, path), history)


def _nearest_quota(source: ClusterSource, path: str) -> FolderQuota | None:
    for folder in path, *map(str, PurePosixPath(path).parents):
        with suppress(PermissionDenied):
            report = source.ask(NAMENODE, files.GetQuota(folder))
            if report and (report.max_bytes, report.max_names) != (None, None):
                return FolderQuota(folder, report)
    return None


def file_page(source: ClusterSource, path: str, first: int = 0) -> FilePage:
    """The page with the chunk at the place `first`, or the last page of a file that is shorter.

    Appends leave short chunks, so a chunk's place can be found only by counting.
    """
    opened = source.ask(NAMENODE, files.OpenFile(path, CLIENT))
    page: list[LocatedChunk] = []
    page_start, onward = 0, None
    for place, chunk in enumerate(_all_chunks(source, opened)):
        if len(page) == MAX_CHUNKS:
            if place > first:
                onward = place
                break
            page, page_start = [], place
        page.append(chunk)
    return FilePage(
        opened.status,
        list(map(_row_of, page)),
        page_start,
        page_start - MAX_CHUNKS if page_start else None,
        onward,
        protection_of(opened) if page else None,
        origin_of(source, opened.status),
    )


def require_readable(source: ClusterSource, path: str, first_bytes: float = math.inf) -> None:
    """Refuse now what a read would fail at only after many bytes, or after all its retries."""
    opened = source.ask(NAMENODE, files.OpenFile(path, CLIENT))
    chunks = takewhile(lambda chunk: chunk.offset < first_bytes, _all_chunks(source, opened))
    for number, chunk in enumerate(chunks, 1):
        if not chunk.is_readable():
            raise DataUnavailable(f"no good copy of chunk {number:,} is in reach", path)


def _all_chunks(source: ClusterSource, opened: OpenedFile) -> Iterator[LocatedChunk]:
    file, chunks = opened.status, opened.chunks
    while chunks:
        yield from chunks
        if (end := chunks[-1].offset + chunks[-1].size) >= file.size:
            return
        chunks = source.ask(NAMENODE, files.LocateChunks(file.id, end, CLIENT, file.snapshot))


def _row_of(chunk: LocatedChunk) -> ChunkRow:
    holders = dict(sorted((holder.node.name, holder.state) for holder in chunk.holders))
    name = chunk_name(chunk.replica.chunk)
    fragments = [
        FragmentRow(h.node.name, h.fragment.label, str(chunk.replica.part(h.fragment)), h.state)
        for h in chunk.fragments
    ]
    good = str(copies := sum(state == "good" for state in holders.values()))
    if chunk.fragments and not copies:
        sound = {holder.fragment for holder in chunk.fragments if holder.state == "good"}
        good = f"{len(sound)}/{sum(c.nodes for c in {h.fragment.coding for h in chunk.fragments})}"
    return ChunkRow(name, str(chunk.replica), chunk.offset, chunk.size, holders, fragments, good)
