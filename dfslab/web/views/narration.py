"""The narration: each event's sentence, with the names that the page filters and draws it by."""

from collections.abc import Mapping
from contextlib import suppress

from dfslab.web.views.source import ClusterSource
from dfslab.web.views.verdict import Tone
from dfswire import events
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Message
from dfswire.messages.admin import ReadEvents
from dfswire.messages.chunks import chunk_name
from dfswire.messages.files import ChunkPlace
from dfswire.text import count_of, printable
from mrclient.explain.causes import nodes_named
from mrclient.explain.stories import chunk_of, places_of, sentence, shown

_TONE_OF_STATE: dict[str, Tone] = {
    "live": "good", "succeeded": "good",
    "stale": "warn", "killed": "warn", "lost": "warn",
    "dead": "bad", "failed": "bad",
    "a standby": "good", "joining": "warn", "copying a database": "warn", "out of room": "warn",
    "away": "bad", "different": "bad",
}  # fmt: skip


class Line(Message, frozen=True, omit_defaults=True):
    time: float
    kind: str
    """The event's class."""
    tone: Tone
    text: str
    nodes: tuple[str, ...] = ()
    source: str = ""
    """Set if bytes are to move from here to `nodes[0]`."""
    chunk: str = ""
    path: str = ""
    job: str = ""
    place: ChunkPlace | None = None
    name: str = ""
    """The words of `text` that name the chunk by its place."""
    number: int = 0
    """The event's, in its log."""
    stories: tuple[str, ...] = ()
    """In a recording, those that it belongs to, such as `node r1n1`."""


def line_of(entry: LoggedEvent, places: Mapping[int, ChunkPlace]) -> Line:
    event, chunk = entry.event, chunk_of(entry)
    return Line(
        entry.time,
        type(event).__name__,
        _tone_of(event),
        printable(sentence(entry, places)),
        nodes=nodes_named(event),
        source=getattr(event, "source", ""),
        chunk=chunk_name(chunk) if chunk else "",
        path=getattr(event, "path", ""),
        job=getattr(event, "job", ""),
        place=places.get(chunk),
        name=printable(str(places.get(chunk, ""))),
        number=entry.number,
    )


def _tone_of(event: events.Event) -> Tone:
    match event:
        case events.ReplicaDamaged() | events.ReplicaLost():
            return "bad"
        case events.NameNodeElected() | events.SchedulerChosen():
            return "good"
        case events.FileEvicted() | events.AttemptPreempted():
            return "warn"
        case events.CopyEnded(error=error):
            return "warn" if error else "good"
        case events.WriteEnded(published=published):
            return "good" if published else "warn"
        case events.SafeModeChanged(on=on):
            return "warn" if on else "good"
    return _TONE_OF_STATE.get(getattr(event, "state", ""), "plain")


class Narrator:
    """Turns new events into lines. When it is more than two pages behind, it skips, and says so."""

    def __init__(self, source: ClusterSource) -> None:
        self._source = source
        self._after: dict[str, int | None] = {NAMENODE: None, SCHEDULER: None}

    def poll(self) -> list[Line]:
        lines: list[Line] = []
        for daemon in self._after:
            with suppress(TryAgain, NotRunning):
                lines += self._fresh_lines(daemon)
        return sorted(lines, key=lambda line: line.time)

    def _fresh_lines(self, daemon: str) -> list[Line]:
        after = self._after[daemon]
        page = self._source.ask(daemon, ReadEvents(after))
        lines = self._lines_of(shown(page))
        if after is not None and len(page) == PAGE_ITEMS:
            seen = page[-1].number
            page = self._source.ask(daemon, ReadEvents(None))
            if (skipped := page[0].number - seen - 1) > 0:
                text = f"{count_of(skipped, 'event')} left out here; `dfs explain` has them"
                time = lines[-1].time if lines else self._source.now()
                lines.append(Line(time, "Gap", "plain", text))
            lines += self._lines_of([entry for entry in shown(page) if entry.number > seen])
        self._after[daemon] = page[-1].number if page else after or 0
        return lines

    def _lines_of(self, entries: list[LoggedEvent]) -> list[Line]:
        places = places_of(self._source, map(chunk_of, entries))
        return [line_of(entry, places) for entry in entries]
