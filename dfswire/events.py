"""Each decision of the NameNode and the scheduler, with its reason, and the log that keeps them.

Whatever explains the system reads these. Nothing parses log text or works a reason out again.
"""

from collections import deque
from itertools import islice

from dfswire.clock import Clock
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Count, Message
from dfswire.topology import Locality

LOG_CAPACITY = 50_000


class _Event(Message, frozen=True, tag=True, gc=False):
    pass


class NodeChanged(_Event, frozen=True):
    node: str
    state: str
    reason: str


class SafeModeChanged(_Event, frozen=True):
    on: bool
    reason: str


class ReplicaPlaced(_Event, frozen=True):
    chunk: Count
    stamp: Count
    path: str
    node: str
    reason: str


class ChunkSealed(_Event, frozen=True):
    chunk: Count
    size: Count
    nodes: tuple[str, ...]


class ReplicaDamaged(_Event, frozen=True):
    chunk: Count
    node: str
    reason: str


class CopyOrdered(_Event, frozen=True):
    chunk: Count
    node: str
    reason: str


class CopyEnded(_Event, frozen=True):
    chunk: Count
    node: str
    size: Count
    error: str


class DeletionOrdered(_Event, frozen=True):
    chunk: Count
    node: str
    reason: str


class WriteEnded(_Event, frozen=True):
    path: str
    published: bool
    reason: str


class JobChanged(_Event, frozen=True):
    job: str
    state: str
    reason: str


class AttemptAssigned(_Event, frozen=True):
    job: str
    attempt: str
    node: str
    locality: Locality | None
    reason: str


class AttemptEnded(_Event, frozen=True):
    job: str
    attempt: str
    node: str
    state: str
    reason: str


class StepCommitted(_Event, frozen=True):
    job: str
    step: Count
    output: str


Event = (
    NodeChanged
    | SafeModeChanged
    | ReplicaPlaced
    | ChunkSealed
    | ReplicaDamaged
    | CopyOrdered
    | CopyEnded
    | DeletionOrdered
    | WriteEnded
    | JobChanged
    | AttemptAssigned
    | AttemptEnded
    | StepCommitted
)


class LoggedEvent(Message, frozen=True, gc=False):
    number: Count
    time: float
    event: Event


class EventLog:
    """The latest events, numbered from 1."""

    def __init__(self, clock: Clock, capacity: int = LOG_CAPACITY) -> None:
        self._clock = clock
        self._entries: deque[LoggedEvent] = deque(maxlen=capacity)
        self._last_number = 0

    def emit(self, event: Event) -> None:
        self._last_number += 1
        self._entries.append(LoggedEvent(self._last_number, self._clock.wall_s(), event))

    def page_after(self, number: int) -> list[LoggedEvent]:
        start = max(0, len(self._entries) - (self._last_number - min(number, self._last_number)))
        return list(islice(self._entries, start, start + PAGE_ITEMS))
