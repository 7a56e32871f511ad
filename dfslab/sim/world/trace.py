"""The record of a run: the cores' own events, the faults, and what only the models can see."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from dfslab.sim.world.timeline import Timeline
from dfswire.events import Event, LoggedEvent
from dfswire.events.narration import narrate
from dfswire.messages import Message

FaultKind = Literal[
    "crash",
    "power-cut",
    "pause",
    "partition",
    "loss",
    "rot",
    "bad-network",
    "wrong-clock",
    "full-disk",
    "failing-disk",
    "return",
]


class Fault(Message, frozen=True, tag=True):
    """Something that the simulator did to the cluster. A `return` undoes an earlier one."""

    kind: FaultKind
    targets: tuple[str, ...]
    """Daemons or clients, by name. None are named if it is the whole network."""
    text: str
    chunk: int | None = None


class Remark(Message, frozen=True, tag=True):
    """Something that a modelled node or client did, and that no core knows of."""

    text: str
    chunk: int | None = None
    job: str | None = None
    path: str | None = None


class Entry(Message, frozen=True):
    """One line of a trace."""

    time_s: float
    what: Event | Fault | Remark

    @property
    def is_harm(self) -> bool:
        return isinstance(self.what, Fault) and self.what.kind != "return"

    def __str__(self) -> str:
        what = self.what
        text = what.text if isinstance(what, Fault | Remark) else narrate(what)
        return f"{self.time_s:8.3f} s {'!' if self.is_harm else ' '} {text}"


class Trace:
    """All that has happened in a run, in order."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.entries: list[Entry] = []

    def add(self, what: Event | Fault | Remark) -> None:
        self.entries.append(Entry(self._timeline.now_s, what))

    def add_page(self, page: list[LoggedEvent]) -> int:
        """Returns the number of its last event."""
        for logged in page:
            self.add(logged.event)
        return page[-1].number


def digest_of(entries: Iterable[Entry]) -> str:
    """The start of the SHA-256 of the trace as it is printed."""
    return hashlib.sha256("".join(f"{entry}\n" for entry in entries).encode()).hexdigest()[:16]
