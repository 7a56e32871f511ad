"""Each decision of the NameNode and the scheduler, with its reason.

Whatever explains the system reads these. Nothing parses log text or works a reason out again.
The NameNode stores its events, so a field that is added later needs a default.
"""

from typing import Protocol

from dfswire.messages import Count, Message
from dfswire.topology import Locality


class _Event(Message, frozen=True, tag=True, gc=False):
    """The base of all events. Each is tagged with its class's name, and stored under it."""


class NodeChanged(_Event, frozen=True):
    """A node's liveness, its service or the health of its disk has changed."""

    node: str
    state: str
    reason: str


class NameNodeElected(_Event, frozen=True):
    """A NameNode has become the active one."""

    namenode: str
    term: Count
    reason: str


class NameNodeChanged(_Event, frozen=True):
    """A NameNode has joined or left the members, or the active one finds it in another state."""

    namenode: str
    state: str
    reason: str


class SchedulerChosen(_Event, frozen=True):
    """The NameNode has made a scheduler the active one."""

    scheduler: str
    epoch: Count
    reason: str


class SafeModeChanged(_Event, frozen=True):
    """The NameNode has entered or left safe mode."""

    on: bool
    reason: str


class ReplicaPlaced(_Event, frozen=True):
    """A node was chosen for the pipeline of a chunk that is being written."""

    chunk: Count
    stamp: Count
    path: str
    node: str
    reason: str
    source: str = ""
    """Who passes the bytes to `node`: the writer, or the node before it in the pipeline."""


class ChunkSealed(_Event, frozen=True):
    """A chunk is on the disk of every node of its pipeline, and will never change."""

    chunk: Count
    size: Count
    nodes: tuple[str, ...]


class ReplicaDamaged(_Event, frozen=True):
    """A replica was found to be corrupt, or of the wrong size."""

    chunk: Count
    node: str
    reason: str
    fragment: int | None = None
    """Its index, here and below, if it is a fragment and not a whole replica."""


class ReplicaLost(_Event, frozen=True):
    """A node came back without a replica that it had held."""

    chunk: Count
    node: str
    fragment: int | None = None


class CopyOrdered(_Event, frozen=True):
    """A node was told to fetch a chunk, to repair or convert it, or to balance the disks."""

    chunk: Count
    node: str
    reason: str
    source: str = ""
    """The holder that `node` is told to try first."""
    fragment: int | None = None


class CopyEnded(_Event, frozen=True):
    """A node has finished a copy, or has failed with `error`."""

    chunk: Count
    node: str
    size: Count
    error: str
    fragment: int | None = None


class DeletionOrdered(_Event, frozen=True):
    """A node was told to delete its replica."""

    chunk: Count
    node: str
    reason: str
    fragment: int | None = None


class WriteEnded(_Event, frozen=True):
    """A write was published as a file, or given up."""

    path: str
    published: bool
    reason: str


class TailKept(_Event, frozen=True):
    """An append has spared a file's short last chunk, which it would otherwise have replaced."""

    chunk: Count
    path: str
    reason: str


class FileEvicted(_Event, frozen=True):
    """A replaced file has left the trash before its term."""

    path: str
    size: Count
    reason: str


class SnapshotChanged(_Event, frozen=True):
    """A snapshot, which this path leads to, was taken or deleted."""

    path: str
    state: str


class CodingChanged(_Event, frozen=True):
    """A file or folder is to be coded under this policy, or, with none, replicated again."""

    path: str
    coding: str
    reason: str


class JobChanged(_Event, frozen=True):
    """A job has begun a step, or has ended."""

    job: str
    state: str
    reason: str


class AttemptAssigned(_Event, frozen=True):
    """An attempt at a task was given to a node."""

    job: str
    attempt: str
    node: str
    locality: Locality | None
    reason: str


class AttemptEnded(_Event, frozen=True):
    """An attempt at a task has succeeded or failed, or was killed or lost."""

    job: str
    attempt: str
    node: str
    state: str
    reason: str


class AttemptPreempted(_Event, frozen=True):
    """An attempt must give up its slot to a user who is short of a fair share."""

    job: str
    attempt: str
    node: str
    reason: str


class StepCommitted(_Event, frozen=True):
    """The output of one step of a job was published."""

    job: str
    step: Count
    output: str


class Withheld(_Event, frozen=True):
    """Stands in a page for an event that is about another's file or job. It is never stored."""


Event = (
    NodeChanged
    | NameNodeElected
    | NameNodeChanged
    | SchedulerChosen
    | SafeModeChanged
    | ReplicaPlaced
    | ChunkSealed
    | ReplicaDamaged
    | ReplicaLost
    | CopyOrdered
    | CopyEnded
    | DeletionOrdered
    | WriteEnded
    | TailKept
    | FileEvicted
    | SnapshotChanged
    | CodingChanged
    | JobChanged
    | AttemptAssigned
    | AttemptEnded
    | AttemptPreempted
    | StepCommitted
    | Withheld
)


SCHEDULER_EPOCH_SHIFT = 32
"""A scheduler's numbers begin at its epoch, shifted so, and thus rise through a failover."""


class LoggedEvent(Message, frozen=True, gc=False):
    """An event with its number in the log, and its date in seconds since 1970."""

    number: Count
    time: float
    event: Event

    @property
    def is_from_scheduler(self) -> bool:
        return bool(self.number >> SCHEDULER_EPOCH_SHIFT)


class EventLog(Protocol):
    """The latest events, with rising numbers."""

    def emit(self, event: Event) -> None: ...

    def page_after(self, number: int | None) -> list[LoggedEvent]:
        """With None, the last page."""
