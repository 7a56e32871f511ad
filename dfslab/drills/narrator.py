"""Telling a drill as it happens: its own words, and the cluster's decisions without the repeats."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeVar

from dfswire import events
from dfswire.events import Event, LoggedEvent
from dfswire.events.narration import narrate
from dfswire.paths import JOBS_FOLDER
from mrclient.explain.stories import EventFollower

Kind = Literal[
    "say", "intent", "action", "picture", "fault", "prediction", "event", "held", "failed"
]
"""An intent is told before the drill acts, and an action afterwards."""
SomeEvent = TypeVar("SomeEvent")

TOLD_OF_A_KIND = 2
"""Between two of the drill's own remarks. The rest of that kind are only counted."""


class Line(NamedTuple):
    kind: Kind
    text: str
    time: float
    """Seconds since 1970, as in the cluster's events."""
    elapsed_s: float
    """Since the drill began, not counting the time spent on predictions."""


class Narrator:
    """Tells a listener what the drill does and what the cluster decides, and keeps the events."""

    def __init__(self, follower: EventFollower, listener: Callable[[Line], None]) -> None:
        self.chunk_labels: dict[int, str] = {}
        """For the chunks of the drill's files. Those of a job's staging go unmentioned."""
        self._follower = follower
        self._listener = listener
        self._log: list[LoggedEvent] = []
        self._has_job = False
        self._counts: Counter[str] = Counter()
        self._breaks: list[tuple[float, float]] = []
        follower.poll()  # The cluster's start is no part of the story.
        self._started = time.time()

    def tell(self, kind: Kind, text: str, at: float | None = None) -> Line:
        if kind != "event":
            self._sum_up()
        at = at or time.time()
        self._listener(line := Line(kind, text, at, self.elapsed_s(at)))
        return line

    def elapsed_s(self, at: float) -> float:
        breaks_s = sum(min(at, end) - start for start, end in self._breaks if start < at)
        return at - self._started - breaks_s

    @contextmanager
    def taking_a_break(self) -> Iterator[None]:
        self._sum_up()
        start = time.time()
        yield
        self._breaks.append((start, time.time()))

    def catch_up(self) -> None:
        for entry in self._follower.poll():
            event = entry.event
            self._has_job |= isinstance(event, events.JobChanged)
            if isinstance(event, events.NodeChanged) and entry.is_from_scheduler:
                if self._has_job:  # It has heartbeats of its own, and its own opinion.
                    self.tell("event", f"to the scheduler, {narrate(event)}", entry.time)
                continue
            self._log.append(entry)
            if kind := self._kind_of(event):
                self._counts[kind] += 1
                if self._counts[kind] <= TOLD_OF_A_KIND:
                    self.tell("event", self._sentence(event), entry.time)

    def seen(self, kind: type[SomeEvent], since: float = 0) -> list[tuple[float, SomeEvent]]:
        """The events of one type, told or not, each with its time."""
        return [
            (e.time, e.event) for e in self._log if isinstance(e.event, kind) and e.time >= since
        ]

    def _sum_up(self) -> None:
        counts, self._counts = self._counts, Counter()
        untold = [
            f"{kind}: {n - TOLD_OF_A_KIND}" for kind, n in counts.items() if n > TOLD_OF_A_KIND
        ]
        if untold:
            self.tell("event", f"(more of the same; {', '.join(untold)})")

    def _sentence(self, event: Event) -> str:
        sentence = narrate(event, self.chunk_labels.get(getattr(event, "chunk", -1), ""))
        if job := getattr(event, "job", None):
            return sentence.replace(f"{job}-", "").replace(f"{job} ", "the job ")
        return sentence

    def _kind_of(self, event: Event) -> str:
        """What to count it under, or "" if it is routine."""
        if isinstance(event, events.ReplicaPlaced) and not event.path.startswith(JOBS_FOLDER):
            self.chunk_labels.setdefault(event.chunk, f"a chunk of {event.path}")
        if hasattr(event, "chunk") and event.chunk not in self.chunk_labels:
            return ""
        match event:
            case events.NodeChanged(state=state):
                return f"nodes {state}"
            case events.NameNodeChanged(state=state):
                return f"NameNodes {state}"
            case events.CopyOrdered() | events.CopyEnded() if self._has_job:
                return ""  # Repair goes on beside the job, but is another drill's lesson.
            case events.CopyOrdered(fragment=int()):
                return "fragments ordered"
            case events.CopyEnded(error=error, fragment=int()):
                return "fragments failed" if error else "fragments built"
            case events.ReplicaPlaced(stamp=stamp, node=node):
                return f"placed again on {node}" if stamp > 1 else ""
            case events.WriteEnded(path, published):
                return "" if published or path.startswith(JOBS_FOLDER) else "writes given up"
            case events.CopyEnded(error=error):
                return "copies failed" if error else "copies made"
            case events.AttemptAssigned(attempt=attempt):
                kind = "maps" if "-map-" in attempt else "reduces"
                return f"{kind} started" + ("" if attempt.endswith("-a1") else " again")
            case events.AttemptEnded(state=state):
                return "" if state == "succeeded" else f"attempts {state}"
        return _KINDS.get(type(event), "")


_KINDS: dict[type, str] = {
    events.NameNodeElected: "elections",
    events.SchedulerChosen: "schedulers chosen",
    events.SafeModeChanged: "changes of safe mode",
    events.ReplicaDamaged: "replicas damaged",
    events.ReplicaLost: "replicas lost",
    events.CopyOrdered: "copies ordered",
    events.DeletionOrdered: "deletions ordered",
    events.JobChanged: "changes to the job",
    events.StepCommitted: "steps published",
}
