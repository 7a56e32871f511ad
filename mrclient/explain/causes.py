"""Which events belong together, so that no story parts a cause from its effect. No I/O is here."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise

from dfswire import events
from dfswire.events import LoggedEvent
from dfswire.messages.files import Piece
from dfswire.messages.jobs import JobReport

RECOVERIES = ("live", "active")
LOSSES = ("dead", "retiring", "retired")
"""A node's states in which its replicas no longer count."""
REPAIRS = (events.CopyOrdered, events.CopyEnded, events.DeletionOrdered)

Woven = dict[LoggedEvent, set[str]]
"""Events in order, each with the nodes that it names or that brought it about."""


def nodes_named(event: events.Event) -> tuple[str, ...]:
    return (node,) if (node := getattr(event, "node", "")) else getattr(event, "nodes", ())


def troubles(of_nodes: Iterable[LoggedEvent]) -> list[LoggedEvent]:
    """The changes to nodes, without the restarts that no one had to wait for."""
    troubled: set[str] = set()
    found = []
    for entry in of_nodes:
        if isinstance(event := entry.event, events.NodeChanged):
            if event.state not in RECOVERIES:
                troubled.add(event.node)
            elif event.node in troubled:
                troubled.remove(event.node)
            else:
                continue
            found.append(entry)
    return found


def has_beginning(of_chunk: Iterable[LoggedEvent]) -> bool:
    """The log is bounded, so the writing of an old chunk may be forgotten."""
    return any(isinstance(entry.event, events.ReplicaPlaced) for entry in of_chunk)


def weave(
    of_chunk: list[LoggedEvent], of_nodes: list[LoggedEvent], holders: Iterable[Piece] | None = None
) -> Woven:
    """A chunk's events, and what befell each node while it held the chunk, short of a silence.

    If its beginning is forgotten, pass its `holders` as they were at any time since.
    """
    chunk, story = _Chunk(set() if holders is None else _first_holders(of_chunk, holders)), {}
    for entry in sorted(of_chunk + of_nodes, key=lambda entry: entry.number):
        event = entry.event
        if not isinstance(event, events.NodeChanged) or chunk.is_touched_by(event):
            story[entry] = {*nodes_named(event), *chunk.follow(event)}
    return story


def _first_holders(of_chunk: list[LoggedEvent], later: Iterable[Piece]) -> set[Piece]:
    """Undo the events, the latest first."""
    held = set(later)
    for entry in reversed(of_chunk):
        match entry.event:
            case events.CopyEnded(node=node, error="", fragment=index):
                held.discard((node, index))
            case events.DeletionOrdered() | events.ReplicaLost() | events.ReplicaDamaged() as loss:
                held.add((loss.node, loss.fragment))
    return held


class _Chunk:
    """Who holds one chunk as its story goes on, and on whose account it is copied and trimmed."""

    def __init__(self, held: set[Piece]) -> None:
        self._held = held
        self._troubled: set[str] = set()
        self._missed: set[Piece] = set()
        """The pieces that no longer count, until there are as many new ones."""
        self._made: Counter[int | None] = Counter()
        self._copying_for: dict[Piece, set[str]] = {}
        self._replaced: set[str] = set()
        """The nodes for whose loss a copy has been ordered."""
        self._returned: list[str] = []
        """Those of them that are back, each with a piece too many."""

    def is_touched_by(self, change: events.NodeChanged) -> bool:
        if change.state == "stale" or all(change.node != node for node, _ in self._held):
            return False
        return change.state not in RECOVERIES or change.node in self._troubled

    def follow(self, event: events.Event) -> set[str]:
        """Take in the next event. Returns the nodes whose loss or return caused it."""
        match event:
            case events.NodeChanged(node, state) if state in RECOVERIES:
                self._troubled.discard(node)
                self._missed = {piece for piece in self._missed if piece[0] != node}
                self._returned += self._replaced & {node}
                self._replaced.discard(node)
            case events.NodeChanged(node, state):
                self._troubled.add(node)
                if state in LOSSES and node not in self._replaced:
                    self._missed |= {piece for piece in self._held if piece[0] == node}
            case events.ChunkSealed(nodes=nodes):
                self._held = {(node, None) for node in nodes}
            case events.ReplicaDamaged(node=node, fragment=index):
                self._missed.add((node, index))
            case events.ReplicaLost(node=node, fragment=index):
                self._held = {piece for piece in self._held if piece[0] != node}
                if node in self._returned:
                    self._returned.remove(node)
                else:
                    self._missed.add((node, index))
            case events.CopyOrdered(node=node, fragment=index):
                lost = {holder for holder, its_index in self._missed if its_index == index}
                self._copying_for[node, index] = lost
                self._replaced |= lost & self._troubled
                return lost
            case events.CopyEnded(node=node, error=error, fragment=index):
                if not error:
                    self._add((node, index))
                return self._copying_for.pop((node, index), set())
            case events.DeletionOrdered(node=node, fragment=index):
                self._held.discard((node, index))
                returned = set(self._returned)
                del self._returned[:1]
                return returned
        return set()

    def _add(self, piece: Piece) -> None:
        """Replicas are all alike, so when two are missed, both copies are owed to both losses."""
        self._held.add(piece)
        index = piece[1]
        alike = {each for each in self._missed if each[1] == index}
        self._made[index] += 1
        if self._made[index] >= len(alike):
            self._missed -= alike
            del self._made[index]


def failovers_among(entries: Iterable[LoggedEvent]) -> list[LoggedEvent]:
    """The elections in which one NameNode took over from another."""
    elections = [
        (entry, entry.event.namenode)
        for entry in entries
        if isinstance(entry.event, events.NameNodeElected)
    ]
    return [entry for (_, before), (entry, winner) in pairwise(elections) if winner != before]


def about_namenodes(names: Container[str], entries: Iterable[LoggedEvent]) -> list[LoggedEvent]:
    """All that is told of these NameNodes, and each election that put one of them out of office."""
    story, active = [], ""
    for entry in entries:
        match entry.event:
            case events.NameNodeElected(winner):
                if winner in names or active in names:
                    story.append(entry)
                active = winner
            case events.NameNodeChanged(name) if name in names:
                story.append(entry)
    return story


def upsets_among(entries: list[LoggedEvent]) -> list[LoggedEvent]:
    """What a job may feel: the troubles of nodes, and each change of NameNode or scheduler."""
    chosen = (entry for entry in entries if isinstance(entry.event, events.SchedulerChosen))
    found = [*troubles(entries), *failovers_among(entries), *chosen]
    return sorted(found, key=lambda entry: entry.number)


def during(started: float, ended: float | None, entries: list[LoggedEvent]) -> list[LoggedEvent]:
    return [e for e in entries if started <= e.time and (ended is None or e.time <= ended)]


def events_in(report: JobReport) -> Iterator[LoggedEvent]:
    """A job's events, from its report, which outlasts the scheduler's log. They have no numbers."""
    job = report.job
    yield LoggedEvent(0, report.started, events.JobChanged(job, "running", "it was submitted"))
    for each in report.attempts:
        began = events.AttemptAssigned(job, each.attempt, each.node, each.locality, each.why_here)
        yield LoggedEvent(0, each.started, began)
        if each.ended is not None:
            ended = events.AttemptEnded(job, each.attempt, each.node, each.state, each.reason)
            yield LoggedEvent(0, each.ended, ended)
    if report.ended is not None:
        reason = report.error or "its last step is published"
        yield LoggedEvent(0, report.ended, events.JobChanged(job, report.state, reason))
