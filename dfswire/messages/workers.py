"""The conversation between a chunkserver's task slots and the scheduler.

Each beat states all that the node is doing, and the reply all that should change, so a lost
message needs no repair. When the scheduler has work for a node, it nudges the node to beat at once.
"""

from typing import Annotated

from msgspec import Meta

from dfswire.limits import MAX_SLOTS
from dfswire.messages import Count, Message, Name, Request
from dfswire.messages.accounts import ADMINISTRATOR, Principal
from dfswire.messages.tasks import Task, TaskFailure, TaskLimits, TaskResult
from dfswire.topology import Peer


class Launch(Message, frozen=True):
    """An order to start an attempt at a task."""

    attempt: Name
    task: Task
    interpreter: str
    python: str
    limits: TaskLimits
    is_last_step: bool
    sources: tuple[Peer, ...] = ()
    """The nodes that hold a reduce task's input."""
    user: Principal = ADMINISTRATOR


class AttemptStatus(Message, frozen=True):
    """How far an attempt has come, and its outcome once it has ended."""

    attempt: Name
    fraction_done: float = 0
    outcome: TaskResult | TaskFailure | None = None


class StepId(Message, frozen=True):
    """The name of one step of one job."""

    job: Name
    step: Count


class WorkerOrders(Message, frozen=True):
    """The scheduler's reply to a beat: what to start, to kill and to clear away."""

    launch: tuple[Launch, ...] = ()
    kill: tuple[Name, ...] = ()
    clean: tuple[StepId, ...] = ()
    """Steps that are over, whose map output can go."""


class WorkerBeat(Request[WorkerOrders], frozen=True):
    """A node's heartbeat to the scheduler, which states all that its slots are doing."""

    node: Peer
    boot: Count
    sequence: Count
    slots: Annotated[int, Meta(ge=0, le=MAX_SLOTS)]
    attempts: tuple[AttemptStatus, ...]
    """Those that run, and those that have ended since the last beat that was answered."""
    steps: tuple[StepId, ...]
    """Those of which the node keeps files."""
    cannot_confine: str = ""
    """Why the node cannot confine tasks, if it cannot. It then gets only the administrator's."""


ANOTHERS_TASK = "another user's task"


class SlotReport(Message, frozen=True):
    """A node's task slots, and what runs in them."""

    slots: Count
    running: tuple[str, ...]
    """The tasks in them, as in `map 3`, or `ANOTHERS_TASK`."""
    cannot_confine: str = ""


class GetSlots(Request[dict[str, SlotReport]], frozen=True):
    """Ask the scheduler about the slots of each node that it has heard from."""


class Share(Message, frozen=True):
    """One user's part of the slots. It tells only how many others there are, and not who."""

    held: Count
    slots: Count
    """Of all the live nodes that may run this user's tasks."""
    place: Count | None
    """In the line for the next slot, from 1. None if the user has no task waiting."""
    waiting_users: Count


class GetShare(Request[Share], frozen=True):
    """Ask the scheduler for the caller's own share of the slots."""


class Nudge(Request[None], frozen=True):
    """Ask a node to beat at once, since the scheduler has orders for it."""


class PermitLogs(Request[str], frozen=True):
    """Ask the scheduler for a permit to read the logs of one's own job."""

    job: Name


def logs_statement(job: str) -> str:
    """What such a permit is a signature of."""
    return f"may read the logs of {job}"


class ReadTaskLog(Request[bytes], frozen=True):
    """Ask the node that ran an attempt for what the attempt printed."""

    job: Name
    attempt: Name
    permit: str = ""
