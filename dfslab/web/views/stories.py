"""The stories that `dfs explain` tells, as lines: a page of one, or all those of a recording."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from dfslab.web.views.jobs import JobWatch
from dfslab.web.views.narration import Line, Narrator, line_of
from dfslab.web.views.source import ClusterSource
from dfswire import events
from dfswire.cluster.home import NAMENODE
from dfswire.errors import IsAFolder, NotFound, NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.messages import Count, Message, files
from dfswire.messages.chunks import LocatedChunk, chunk_id, chunk_name
from dfswire.messages.files import ChunkPlace, Piece
from dfswire.rpc.network import CLIENT
from mrclient.explain import causes, stories
from mrclient.explain.stories import READ_THROUGH, Bookmark, chunk_of

PAGE_LINES = 200
MAX_CHRONICLED = 60_000


class Subject(Message, frozen=True):
    """What to tell of. A file, a job and a NameNode are told together, and a node narrows them."""

    path: str = ""
    offset: Count | None = None
    """Of the one chunk of that file to tell of."""
    start: Count = 0
    """A long file is told a thousand chunks at a time, from this offset."""
    job: str = ""
    namenode: str = ""
    node: str = ""
    before: Annotated[str, Meta(pattern=r"\A([0-9]{1,18}(-[0-9]{1,18})?)?\Z")] = ""
    """The `earlier` of the page after this one."""


class Story(Message, frozen=True):
    """One page of a story."""

    lines: list[Line]
    """Oldest first."""
    earlier: str = ""
    """Set if there is more before it."""
    is_complete: bool = True
    """Whether the log still reaches back to when each chunk was written."""
    chunks: list[tuple[int, int]] = []  # noqa: RUF012 - msgspec copies it
    """The number and offset of each chunk in this part of the file."""
    next_start: int = 0
    """Set if the file goes on."""
    is_old: bool = False
    """Set if it is the last that was heard, since no NameNode is active."""


def story_page(source: ClusterSource, jobs: JobWatch, subject: Subject) -> Story:
    marks = [int(mark) for mark in subject.before.split("-") if mark]
    if not (subject.path or subject.job or subject.namenode):
        sieve = stories.sieve_for(source, subject.node) if subject.node else list
        entries, bookmark = stories.look_back(source, Bookmark(*marks), PAGE_LINES, sieve)
        places = stories.places_of(source, map(chunk_of, entries))
        earlier = "" if bookmark == READ_THROUGH else "-".join(map(str, bookmark))
        return Story([line_of(entry, places) for entry in entries], earlier)
    page, of_file, places = _file(source, subject) if subject.path else (Story([]), {}, {})
    of_job, of_namenode = [], []
    if subject.job:
        report = jobs.report(subject.job)
        meanwhile = causes.during(report.started, report.ended, stories.upsets(source))
        of_job = sorted([*causes.events_in(report), *meanwhile], key=lambda entry: entry.time)
    if subject.namenode:
        of_namenode = stories.story_of_namenodes(source, [subject.namenode])
    entries = [
        entry
        for entry in dict.fromkeys(heapq.merge(of_file, of_job, of_namenode, key=lambda e: e.time))
        if not subject.node or subject.node in of_file.get(entry, causes.nodes_named(entry.event))
    ]
    end = min([len(entries), *marks[:1]])  # Counted from its start, so that a page stays put.
    begin = max(0, end - PAGE_LINES)
    lines = [line_of(entry, places) for entry in entries[begin:end]]
    return replace(page, lines=lines, earlier=str(begin or ""))


def _file(
    source: ClusterSource, subject: Subject
) -> tuple[Story, causes.Woven, dict[int, ChunkPlace]]:
    """All of the page but its lines, the events for those, and the names of their chunks."""
    path = subject.path
    try:
        size, chunks, first = _chunks_around(source, path, subject.offset or subject.start)
    except (NotFound, IsAFolder):  # A write that was given up, say, or a folder's coding.
        if not (of_path := stories.story_of_file(source, path, []).of_path):
            raise
        return Story([]), {entry: set() for entry in of_path}, {}
    places = {c.replica.chunk: ChunkPlace(path, n, c.offset) for n, c in enumerate(chunks, first)}
    told = [chunk for chunk in chunks if subject.offset in (None, chunk.offset)]
    if chunks and not told:
        raise NotFound(f"none of its chunks starts at byte {subject.offset:,}", path)
    story = stories.story_of_file(source, path, told)
    woven: causes.Woven = {entry: set() for entry in story.failovers}
    if subject.offset is None:
        woven |= {entry: set() for entry in story.of_path}
    for each in story.chunks:
        woven |= each.events
    end = chunks[-1].offset + chunks[-1].size if chunks else size
    page = Story(
        [],
        is_complete=all(each.is_complete for each in story.chunks),
        chunks=[(place.number, place.offset) for place in places.values()],
        next_start=end if end < size else 0,
    )
    return page, dict(sorted(woven.items(), key=lambda item: item[0].number)), places


def _chunks_around(
    source: ClusterSource, path: str, offset: int
) -> tuple[int, list[LocatedChunk], int]:
    """The file's size, a page of its chunks that holds `offset`, and the number of the first."""
    opened = source.ask(NAMENODE, files.OpenFile(path, CLIENT))
    status, chunks = opened.status, opened.chunks
    if not chunks or not chunks[-1].offset + chunks[-1].size <= offset < status.size:
        return status.size, chunks, 1
    chunks = source.ask(NAMENODE, files.LocateChunks(status.id, offset, CLIENT, status.snapshot))
    for place in source.ask(NAMENODE, files.NameChunks([chunks[0].replica.chunk], path)).values():
        return status.size, chunks, place.number
    raise NotFound("it was replaced just now", path)


class Chronicler(Narrator):
    """A narrator that keeps the events, to say in the end which stories each line belongs to.

    A story only ever grows at its end. So a replay has it at any moment by cutting it short.
    """

    def __init__(self, source: ClusterSource) -> None:
        super().__init__(source)
        self._entries: list[LoggedEvent] = []
        self._holders: dict[int, list[Piece] | None] = {}
        """Of each chunk when it was first met, or None if that was as it was being written."""

    def follow(self, chunks: Iterable[str]) -> None:
        """These chunks have stories too, though no event may name them."""
        self._meet(map(chunk_id, chunks))

    def in_stories(self, lines: list[Line]) -> list[Line]:
        """The same lines, each with its `stories`."""
        names: dict[int, set[str]] = defaultdict(set)
        for name, entry in self._memberships(lines):
            names[entry.number].add(name)
        return [replace(line, stories=tuple(sorted(names[line.number]))) for line in lines]

    def _lines_of(self, entries: list[LoggedEvent]) -> list[Line]:
        kept = entries[: max(0, MAX_CHRONICLED - len(self._entries))]
        self._entries += kept
        self._holders |= {chunk_of(entry): None for entry in kept if causes.has_beginning([entry])}
        self._meet(filter(None, map(chunk_of, kept)))
        return super()._lines_of(entries)

    def _meet(self, chunks: Iterable[int]) -> None:
        """At once, since a NameNode that takes office never hears what dead nodes held."""
        new = sorted(set(chunks).difference(self._holders))
        with suppress(TryAgain, NotRunning):
            self._holders |= dict.fromkeys(new) | stories.holders_of(self._source, new)

    def _memberships(self, lines: list[Line]) -> Iterator[tuple[str, LoggedEvent]]:
        others = [e for e in self._entries if not chunk_of(e) and not e.is_from_scheduler]
        by_job: dict[str, list[LoggedEvent]] = defaultdict(list)
        for entry in self._entries:
            yield from ((f"node {node}", entry) for node in causes.nodes_named(entry.event))
            if job := getattr(entry.event, "job", ""):
                by_job[job].append(entry)
        yield from ((f"file {path}", e) for e in others if (path := getattr(e.event, "path", "")))
        for name in {getattr(entry.event, "namenode", "") for entry in others} - {""}:
            yield from ((f"namenode {name}", e) for e in causes.about_namenodes([name], others))
        upsets = causes.upsets_among(others)
        for job, own in by_job.items():
            last = own[-1].event
            has_ended = isinstance(last, events.JobChanged) and last.state != "running"
            meanwhile = causes.during(own[0].time, own[-1].time if has_ended else None, upsets)
            yield from ((f"job {job}", entry) for entry in own + meanwhile)
        yield from self._of_chunks(lines, others)

    def _of_chunks(
        self, lines: list[Line], others: list[LoggedEvent]
    ) -> Iterator[tuple[str, LoggedEvent]]:
        """A chunk is in the story of each path that it has had."""
        of_nodes, failovers = causes.troubles(others), causes.failovers_among(others)
        by_chunk: dict[int, list[LoggedEvent]] = {chunk: [] for chunk in self._holders}
        for entry in filter(chunk_of, self._entries):
            by_chunk.setdefault(chunk_of(entry), []).append(entry)
        places_then = {line.number: line.place for line in lines}
        places_now = stories.places_of(self._source, by_chunk)
        for chunk, own in by_chunk.items():
            places = {places_now.get(chunk), *(places_then.get(entry.number) for entry in own)}
            woven = causes.weave(own, of_nodes, self._holders.get(chunk))
            first = own[0].number if causes.has_beginning(own) else 0
            told = [*woven, *(entry for entry in failovers if entry.number > first)]
            yield from ((f"id {chunk_name(chunk)}", entry) for entry in told)
            for place in filter(None, places):
                for name in f"file {place.path}", f"chunk {place.offset} {place.path}":
                    yield from ((name, entry) for entry in told)
            for entry, nodes in woven.items():
                yield from ((f"node {node}", entry) for node in nodes)
