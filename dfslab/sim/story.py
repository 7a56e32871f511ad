"""The story of a broken promise: those lines of a run's trace that explain it."""

from collections.abc import Collection

from dfslab.sim.checks.ledger import Violation
from dfslab.sim.hosts import schedulers
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.world.trace import Entry, Fault, Remark
from dfswire import events
from dfswire.messages.chunks import ReplicaId, chunk_name

MAX_STORY_LINES = 40


def story_of(violation: Violation, entries: list[Entry], cluster: Cluster) -> list[str]:
    """All that befell its chunk, job or file, and the faults of those that had a hand in it."""
    chunk, ledger = violation.chunk, cluster.ledger
    if chunk is None and violation.job is None and violation.path is None:
        return last_lines(
            [e for e in entries if isinstance(e.what, Fault | events.NameNodeElected)]
        )
    own = [entry for entry in entries if _is_about(entry, violation)]
    cast: set[str] = set(schedulers.NAMES if violation.job else cluster.namenodes.hosts)
    cast.update(getattr(entry.what, "node", "") for entry in own)
    opening, since_s = [], own[0].time_s if own and not violation.path else 0.0
    if chunk is not None and not any(isinstance(e.what, events.ReplicaPlaced) for e in own):
        first = ledger.first_on(ReplicaId(chunk, 1))
        opening = [Entry(0, Remark(f"chunk {chunk_name(chunk)} lies on {', '.join(first)}"))]
        cast.update(first)
        since_s = 0
    told = [e for e in entries if _is_about(e, violation) or _bears_on(e, cast, since_s)]
    return last_lines(opening + told)


def _is_about(entry: Entry, violation: Violation) -> bool:
    if violation.chunk is not None:
        return getattr(entry.what, "chunk", None) == violation.chunk
    if violation.job:
        return getattr(entry.what, "job", None) == violation.job
    return isinstance(entry.what, Remark) and entry.what.path == violation.path


def _bears_on(entry: Entry, cast: Collection[str], since_s: float) -> bool:
    match entry.what:
        case Fault(targets=()):
            return True
        case _ if entry.time_s < since_s:
            return False
        case Fault(targets=targets, chunk=None):
            return any(target in cast for target in targets)
        case events.NodeChanged(node, "dead"):
            return node in cast
        case events.NameNodeElected(namenode):
            return namenode in cast
    return False


def last_lines(entries: list[Entry]) -> list[str]:
    left_out = len(entries) - MAX_STORY_LINES
    gap = [f"({left_out} earlier lines are left out; see --trace)"] if left_out > 0 else []
    return gap + [str(entry) for entry in entries[-MAX_STORY_LINES:]]
