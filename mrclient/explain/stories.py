"""The daemons' events, read back: the story of a file, a node, a NameNode or a job.

`dfs explain` prints these stories, and the dashboard draws them. `causes.py` says what is in each.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Protocol

from dfswire import events
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.events.narration import narrate
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Reply, Request
from dfswire.messages.admin import GetReport, ReadEvents, ReadStory
from dfswire.messages.chunks import LocatedChunk
from dfswire.messages.files import ChunkPlace, ListHolders, NameChunks, Piece
from dfswire.rpc.client import Caller
from mrclient.explain import causes
from mrclient.explain.causes import Woven

MOST_PAGES_BACK = 20
"""How far one look goes for a user's or a node's events, among all the others."""

Sieve = Callable[[list[LoggedEvent]], list[LoggedEvent]]
"""Picks from one page of a log."""


class Daemons(Protocol):
    """Whatever can ask the NameNode and the scheduler, as a `Caller` can."""

    def ask(self, daemon: str, request: Request[Reply]) -> Reply: ...


class Impatient:
    """`Daemons` that does not wait for those named, if they are away."""

    def __init__(self, caller: Caller, *daemons: str) -> None:
        self._caller = caller
        self._daemons = daemons

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        if daemon not in self._daemons:
            return self._caller.ask(daemon, request)
        patience_s = self._caller.home.timers.heartbeat_s
        return self._caller.ask(daemon, request, retry_s=0, timeout_s=patience_s)


def events_about(daemons: Daemons, subjects: Sequence[int | str]) -> Iterator[LoggedEvent]:
    after = 0
    while True:
        page = daemons.ask(NAMENODE, ReadStory(list(subjects), after))
        yield from shown(page)
        if len(page) < PAGE_ITEMS:
            return
        after = page[-1].number


def shown(page: list[LoggedEvent]) -> list[LoggedEvent]:
    """Events about others' files and jobs only hold their places, for paging."""
    return [entry for entry in page if not isinstance(entry.event, events.Withheld)]


# Words


def chunk_of(entry: LoggedEvent) -> int:
    """0 if it is about none."""
    return getattr(entry.event, "chunk", 0)


def places_of(daemons: Daemons, chunks: Iterable[int]) -> dict[int, ChunkPlace]:
    """A chunk has none if it is in no file any more, or while the NameNode is away."""
    wanted = sorted(set(chunks) - {0})
    places: dict[int, ChunkPlace] = {}
    with suppress(TryAgain, NotRunning):
        for start in range(0, len(wanted), PAGE_ITEMS):
            places |= daemons.ask(NAMENODE, NameChunks(wanted[start : start + PAGE_ITEMS]))
    return places


def sentence(entry: LoggedEvent, places: Mapping[int, ChunkPlace]) -> str:
    text = narrate(entry.event, str(places.get(chunk_of(entry), "")))
    if entry.is_from_scheduler and isinstance(entry.event, events.NodeChanged):
        return f"to the scheduler, {text}"  # It has its own heartbeats.
    return text


def fragments_text(chunk: LocatedChunk) -> str:
    """Such as `D0 on r1n1, D1 on r2n1 (dead), ...`."""
    return ", ".join(
        f"{h.fragment.label} on {h.node.name}" + f" ({h.state})" * (h.state != "good")
        for h in chunk.fragments
    )


# Files


class ChunkStory(NamedTuple):
    """A chunk, and the events about it and the nodes that held it, oldest first."""

    chunk: LocatedChunk
    events: Woven

    @property
    def is_complete(self) -> bool:
        return causes.has_beginning(self.events)


class FileStory(NamedTuple):
    """The stories of a file's chunks, and what else has happened since the first was placed."""

    chunks: list[ChunkStory]
    of_path: list[LoggedEvent]
    failovers: list[LoggedEvent]


def story_of_file(daemons: Daemons, path: str, chunks: Sequence[LocatedChunk]) -> FileStory:
    """It says why each of these chunks was put where it was, and all that has befallen it."""
    others = _of_daemons(daemons, path)
    woven = _weave_each(daemons, [chunk.replica.chunk for chunk in chunks], others)
    stories = [ChunkStory(chunk, woven[chunk.replica.chunk]) for chunk in chunks]
    beginnings = (next(iter(story.events)).number if story.is_complete else 0 for story in stories)
    first = min(beginnings, default=math.inf)
    of_path = [e for e in others if hasattr(e.event, "path") and (e.number > first or not chunks)]
    failovers = [entry for entry in causes.failovers_among(others) if entry.number > first]
    return FileStory(stories, of_path, failovers)


def _of_daemons(daemons: Daemons, *paths: str) -> list[LoggedEvent]:
    """What the NameNode has noted of the nodes, the NameNodes, the schedulers and these paths."""
    nodes = [node.name for node in daemons.ask(NAMENODE, GetReport()).nodes]
    return list(events_about(daemons, [*nodes, NAMENODE, SCHEDULER, *paths]))


def _weave_each(daemons: Daemons, chunks: list[int], others: list[LoggedEvent]) -> dict[int, Woven]:
    of_nodes = causes.troubles(others)
    by_chunk: dict[int, list[LoggedEvent]] = defaultdict(list)
    for start in range(0, len(chunks), PAGE_ITEMS):
        for entry in events_about(daemons, chunks[start : start + PAGE_ITEMS]):
            by_chunk[chunk_of(entry)].append(entry)
    holders = holders_of(daemons, [c for c in chunks if not causes.has_beginning(by_chunk[c])])
    return {chunk: causes.weave(by_chunk[chunk], of_nodes, holders.get(chunk)) for chunk in chunks}


def holders_of(daemons: Daemons, chunks: list[int]) -> dict[int, list[Piece]]:
    holders: dict[int, list[Piece]] = {}
    for start in range(0, len(chunks), PAGE_ITEMS):
        holders |= daemons.ask(NAMENODE, ListHolders(chunks[start : start + PAGE_ITEMS]))
    return holders


# NameNodes and jobs


def story_of_namenodes(daemons: Daemons, names: Sequence[str]) -> list[LoggedEvent]:
    return causes.about_namenodes(names, events_about(daemons, [NAMENODE]))


def upsets(daemons: Daemons) -> list[LoggedEvent]:
    """A job's story is its report, and those of these that came while it ran."""
    return causes.upsets_among(_of_daemons(daemons))


# Nodes, and the whole cluster. No index leads to their events, so the logs are read backwards.


class Bookmark(NamedTuple):
    """For each log, the number below which it has yet to be read: None for all, and 0 for none."""

    namenode: int | None = None
    scheduler: int | None = None


READ_THROUGH = Bookmark(0, 0)


def sieve_for(daemons: Daemons, node: str) -> Sieve:
    """What names the node, the copies that its loss caused, and the trims that its return did."""
    others = cache(lambda: _of_daemons(daemons))

    def sieve(page: list[LoggedEvent]) -> list[LoggedEvent]:
        repaired = {chunk_of(entry) for entry in page if isinstance(entry.event, causes.REPAIRS)}
        woven = _weave_each(daemons, sorted(repaired), others()) if repaired else {}
        return [
            entry
            for entry in page
            if node in causes.nodes_named(entry.event)
            or node in woven.get(chunk_of(entry), {}).get(entry, ())
        ]

    return sieve


def story_of_node(daemons: Daemons, node: str) -> list[LoggedEvent]:
    sieve, bookmark, parts = sieve_for(daemons, node), Bookmark(), []
    while bookmark != READ_THROUGH:
        part, bookmark = look_back(daemons, bookmark, PAGE_ITEMS, sieve)
        parts.append(part)
    return [entry for part in reversed(parts) for entry in part]


def look_back(
    daemons: Daemons, bookmark: Bookmark, count: int, sieve: Sieve = list
) -> tuple[list[LoggedEvent], Bookmark]:
    """Up to `count` events from just before the bookmark, oldest first, and where to go on.

    Its cost is bounded, so it may find fewer, or none, although there are earlier ones.
    """
    logs = [_read_back(daemons, NAMENODE, bookmark.namenode, count, sieve), ([], 0)]
    with suppress(TryAgain, NotRunning):  # Its events are in its memory, and go with it.
        logs[1] = _read_back(daemons, SCHEDULER, bookmark.scheduler, count, sieve)
    merged = list(heapq.merge(*(found for found, _ in logs), key=lambda entry: entry.time))
    taken = merged[-count:]
    left = set(merged[:-count])
    marks = (
        max((entry.number + 1 for entry in found if entry in left), default=unread_below)
        for found, unread_below in logs
    )
    return taken, Bookmark(*marks)


def _read_back(
    daemons: Daemons, daemon: str, below: int | None, count: int, sieve: Sieve
) -> tuple[list[LoggedEvent], int]:
    """Whole pages, until they have yielded `count`. Also the number below which it has not read."""
    found: list[LoggedEvent] = []
    for _ in range(MOST_PAGES_BACK):
        if below == 0 or (below and len(found) >= count):
            break
        after = None if below is None else max(0, below - 1 - PAGE_ITEMS)
        page = [e for e in daemons.ask(daemon, ReadEvents(after)) if not below or e.number < below]
        found[:0] = sieve(shown(page))
        below = page[0].number if len(page) == PAGE_ITEMS else 0
    return found, below or 0


class EventFollower:
    """A reader of the NameNode's and the scheduler's events, merged, as they happen.

    It starts with the last page of each log, and carries on through restarts of either.
    """

    def __init__(self, caller: Caller) -> None:
        self.daemons = Impatient(caller, NAMENODE, SCHEDULER)
        self._after: dict[str, int | None] = {NAMENODE: None, SCHEDULER: None}

    def latest(self, count: int) -> list[LoggedEvent]:
        """The last `count` events that the caller may see. Polling goes on after them."""
        found: list[LoggedEvent] = []
        for daemon in self._after:
            with suppress(TryAgain, NotRunning):
                page = self._next_page(daemon)
                found[:0] = last = shown(page)
                if len(page) == PAGE_ITEMS:
                    wanted = count - len(last)
                    found[:0] = _read_back(self.daemons, daemon, page[0].number, wanted, list)[0]
        return sorted(found, key=lambda entry: entry.time)[max(0, len(found) - count) :]

    def poll(self) -> list[LoggedEvent]:
        """What has happened since the last call. A daemon that is away is asked next time."""
        fresh: list[LoggedEvent] = []
        for daemon in self._after:
            with suppress(TryAgain, NotRunning):
                while page := self._next_page(daemon):
                    fresh += shown(page)
                    if len(page) < PAGE_ITEMS:
                        break
        return sorted(fresh, key=lambda entry: entry.time)

    def _next_page(self, daemon: str) -> list[LoggedEvent]:
        page = self.daemons.ask(daemon, ReadEvents(self._after[daemon]))
        self._after[daemon] = page[-1].number if page else self._after[daemon] or 0
        return page
