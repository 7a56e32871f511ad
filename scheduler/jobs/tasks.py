"""A task is a piece of work. An attempt is one try at it, on one node."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from dfswire.messages.jobs import AttemptReport, AttemptState
from dfswire.messages.tasks import TaskKind, TaskLimits, TaskResult
from dfswire.topology import Locality, Peer
from scheduler.instructions import LocatedSplit
from scheduler.policy import Worker


@dataclass(eq=False)
class TaskState:
    job: str
    step: int
    kind: TaskKind
    index: int
    split: LocatedSplit
    limits: TaskLimits
    attempts: list["Attempt"] = field(default_factory=list)
    winner: "Attempt | None" = None
    """The one attempt whose output and counters count."""
    output_lost: bool = False
    failures: int = 0
    failed_fetches: int = 0
    avoid: set[str] = field(default_factory=set)

    @property
    def holders(self) -> Collection[str]:
        return [holder.name for holder in self.split.holders]

    @property
    def is_done(self) -> bool:
        return self.winner is not None and not self.output_lost

    @property
    def running(self) -> list["Attempt"]:
        return [attempt for attempt in self.attempts if attempt.state == "running"]

    @property
    def fraction_done(self) -> float:
        return 1 if self.is_done else max((a.fraction_done for a in self.running), default=0)

    def locality_on(self, worker: Worker) -> Locality:
        if not self.split.holders or worker.name in self.holders:
            return "node"
        return "rack" if any(h.rack == worker.rack for h in self.split.holders) else "remote"


@dataclass(eq=False)
class Attempt:
    name: str
    task: TaskState
    node: Peer
    locality: Locality
    speculative: bool
    why_here: str
    started: float
    started_s: float
    """By the scheduler's own timer, where `started` is the time of day."""
    shuffle_bytes_by_rack: dict[str, int]
    state: AttemptState = "running"
    fraction_done: float = 0
    ended: float | None = None
    duration_s: float = 0
    reason: str = ""
    traceback: str = ""
    result: TaskResult = field(default_factory=lambda: TaskResult({}))

    def report(self) -> AttemptReport:
        task = self.task
        return AttemptReport(
            self.name, task.step, task.kind, task.index, self.node.name, self.state,
            self.locality, task.split.chunk, self.speculative, self.started, self.ended,
            self.reason, self.why_here, self.shuffle_bytes_by_rack, self.traceback,
        )  # fmt: skip


class TaskQueue:
    """Tasks that wait for a slot, indexed by the nodes that hold their input."""

    def __init__(self) -> None:
        self.retries: dict[TaskState, None] = {}
        self._fresh: OrderedDict[TaskState, None] = OrderedDict()
        self._fresh_by_node: dict[str, OrderedDict[TaskState, None]] = defaultdict(OrderedDict)

    def __bool__(self) -> bool:
        return bool(self.retries or self._fresh)

    def everywhere(self) -> Iterable[TaskState]:
        return self._fresh

    def on(self, node: str) -> Collection[TaskState]:
        return self._fresh_by_node.get(node, ())

    def add(self, task: TaskState) -> None:
        if task.avoid:
            self.retries[task] = None
            return
        self._fresh[task] = None
        for node in task.holders:
            self._fresh_by_node[node][task] = None

    def discard(self, task: TaskState) -> None:
        self.retries.pop(task, None)
        self._fresh.pop(task, None)
        for node in task.holders:
            self._fresh_by_node[node].pop(task, None)
