"""How a run went."""

from collections import Counter
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from dfslab.sim.checks.ledger import Ledger, Violation
from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.trace import Entry, Fault, Remark
from dfswire import events
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.events import CopyEnded
from dfswire.messages import Message
from dfswire.messages.chunks import ReplicaId, chunk_name
from dfswire.messages.jobs import JobReport


class Breach(Message, frozen=True):
    kind: str
    text: str
    time_s: float
    story: list[str]


class Figures(Message, frozen=True):
    seed: int
    nodes: int
    racks: int
    chunks: int
    """At the start."""
    virtual_s: float
    steps: int
    faults: dict[str, int]
    message_faults: dict[str, int]
    replicas_copied: int
    cross_rack_bytes: int
    jobs: dict[str, int]
    """How many ended in each way."""
    mean_job_s: float | None
    node_local_share: float | None
    """Of the map attempts that succeeded."""
    rack_safe_share: float
    """Of the files' chunks, those that were first placed on more than one rack."""
    fullest_to_mean: float
    """Of the bytes on each running node at the end."""


class Outcome(NamedTuple):
    figures: Figures
    violation: Breach | None
    trace: list[Entry]


def figures_of(scenario: Scenario, cluster: Cluster, reports: list[JobReport]) -> Figures:
    site, happened = cluster.site, [entry.what for entry in cluster.site.trace.entries]
    faults = Counter[str](w.kind for w in happened if isinstance(w, Fault) and w.kind != "return")
    times_s = [r.ended - r.started for r in reports if r.ended and r.state == "succeeded"]
    maps = [a for r in reports for a in r.attempts if a.kind == "map" and a.state == "succeeded"]
    used = [m.server.core.store.inventory.used_bytes for m in site.machines.values() if m.server]
    return Figures(
        scenario.seed,
        *scenario.shape(),
        chunks=scenario.chunks_at_start(),
        virtual_s=site.timeline.now_s,
        steps=site.timeline.steps,
        faults=dict(faults),
        message_faults=dict(site.network.mishaps),
        replicas_copied=sum(isinstance(what, CopyEnded) and not what.error for what in happened),
        cross_rack_bytes=site.network.cross_rack_bytes,
        jobs=dict(Counter(report.state for report in reports)),
        mean_job_s=fmean(times_s) if times_s else None,
        node_local_share=fmean(attempt.locality == "node" for attempt in maps) if maps else None,
        rack_safe_share=_rack_safe_share(cluster),
        fullest_to_mean=max(used) / fmean(used) if any(used) else 1,
    )


def _rack_safe_share(cluster: Cluster) -> float:
    ledger, machines = cluster.ledger, cluster.machines
    return fmean(
        len({machines[node].rack for node in ledger.first_on(chunk.replica)}) > 1
        for file in ledger.files.values()
        for chunk in file.chunks
    )


# The part of a trace that explains a violation.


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
        first = ledger.first_on(ReplicaId(chunk, 1))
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
