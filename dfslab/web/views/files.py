"""What the page asks about one folder or file. Each answer has a bounded size."""

import posixpath
from contextlib import suppress

from dfslab.web.views.source import ClusterSource
from dfswire.cluster.home import NAMENODE
from dfswire.errors import BadRequest, NotFound
from dfswire.messages import Message, files
from dfswire.messages.chunks import HolderState, LocatedChunk, chunk_name
from dfswire.messages.files import FileStatus
from dfswire.paths import SNAPSHOTS
from dfswire.rpc.network import CLIENT

MAX_ENTRIES = 100
MAX_CHUNKS = 64


class FolderPage(Message, frozen=True):
    entries: list[FileStatus]
    has_more: bool
    is_in_snapshot: bool = False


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


def folder_page(source: ClusterSource, path: str, after: str = "") -> FolderPage:
    entries = source.ask(NAMENODE, files.ListFolder(path, after))
    shown, has_more = entries[:MAX_ENTRIES], len(entries) > MAX_ENTRIES
    if source.ask(NAMENODE, files.Stat(path)).snapshot:
        return FolderPage(shown, has_more, is_in_snapshot=True)
    with suppress(NotFound, BadRequest):  # No listing has the way to its snapshots.
        way_in = source.ask(NAMENODE, files.Stat(posixpath.join(path, SNAPSHOTS)))
        if way_in.snapshot and not after:
            shown.insert(0, way_in)
    return FolderPage(shown, has_more)


def file_page(source: ClusterSource, path: str, offset: int = 0) -> FilePage:
    status, chunks = locate(source, path, offset)
    return FilePage(status, list(map(_row_of, chunks[:MAX_CHUNKS])))


def locate(source: ClusterSource, path: str, offset: int) -> tuple[FileStatus, list[LocatedChunk]]:
    """A page of chunks, from the one that holds `offset`."""
    opened = source.ask(NAMENODE, files.OpenFile(path, CLIENT))
    if not 0 < offset < opened.status.size:
        return opened.status, opened.chunks
    request = files.LocateChunks(opened.status.id, offset, CLIENT, opened.status.snapshot)
    return opened.status, source.ask(NAMENODE, request)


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
