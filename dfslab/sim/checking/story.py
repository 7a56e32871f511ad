"""The part of a trace that explains a violation."""

from collections.abc import Collection

from dfslab.sim.checking.ledger import Ledger, Violation
from dfslab.sim.world.trace import Entry, Fault, Remark
from dfswire import events
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.messages.chunks import ReplicaId, chunk_name

MAX_LINES = 40


def story_of(violation: Violation, entries: list[Entry], ledger: Ledger) -> list[str]:
    """All that befell its chunk or job, and the faults of the machines that had a hand in it."""
    chunk, job = violation.chunk, violation.job
    if chunk is None and job is None:
        return _lines([entry for entry in entries if isinstance(entry.what, Fault)])
    own = [entry for entry in entries if _is_about(entry, chunk, job)]
    cast = {NAMENODE if job is None else SCHEDULER}
    cast.update(getattr(entry.what, "node", "") for entry in own)
    opening, since_s = [], own[0].time_s if own else 0.0
    if chunk is not None and not any(isinstance(e.what, events.ReplicaPlaced) for e in own):
        first = [disk.node for disk in ledger.ever_on[ReplicaId(chunk, 1)][:3]]
        opening = [Entry(0, Remark(f"chunk {chunk_name(chunk)} lies on {', '.join(first)}"))]
        cast.update(first)
        since_s = 0
    told = [
        entry
        for entry in entries
        if _is_about(entry, chunk, job) or _bears_on(entry, cast, since_s)
    ]
    return _lines(opening + told)


def _is_about(entry: Entry, chunk: int | None, job: str | None) -> bool:
    if chunk is not None:
        return getattr(entry.what, "chunk", None) == chunk
    return getattr(entry.what, "job", None) == job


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
    return False


def _lines(entries: list[Entry]) -> list[str]:
    left_out = len(entries) - MAX_LINES
    gap = [f"({left_out} earlier lines are left out; see --trace)"] if left_out > 0 else []
    return gap + [str(entry) for entry in entries[-MAX_LINES:]]
