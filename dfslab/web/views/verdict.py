"""The banner. It is green only if the data is safe, and the cluster can do all that it should.

What befalls the data comes first. Then come the *concerns*, such as a lost scheduler, which leave
the data as it is. All counts are the NameNode's own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from dfslab.local.status import node_state
from dfslab.web.views.namenodes import NameNodeFrame
from dfslab.web.views.source import HALTED
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import Message
from dfswire.messages.admin import ClusterReport, NodeReport
from dfswire.text import count_of

Tone = Literal["good", "plain", "warn", "bad"]
MAX_NAMES = 4


class Verdict(Message, frozen=True):
    tone: Tone
    headline: str
    detail: str


class Concern(NamedTuple):
    """Something amiss besides the data. Its `detail` must make sense under any headline."""

    headline: str
    detail: str


def without_active(process: str, namenodes: list[NameNodeFrame]) -> Verdict:
    """The banner when no NameNode answers. `process` is the state of the liveliest."""
    halted = [f"{each.name} is {each.process}" for each in namenodes if each.process in HALTED]
    if len(namenodes) <= 1 or len(halted) == len(namenodes):
        alone = f"It is {process}" if process in HALTED else "It does not answer"
        why = ", ".join(halted) or alone
        return Verdict("bad", "The NameNode is lost", f"{why}. No file can be opened meanwhile.")
    majority = len(namenodes) // 2 + 1
    needed = f"It takes {majority} of {len(namenodes)} to open or change any file."
    if len(namenodes) - len(halted) < majority:
        return Verdict("bad", "The NameNodes have no majority", f"{', '.join(halted)}. {needed}")
    return Verdict("bad", "No NameNode is active", f"{_election(namenodes)} {needed}")


def _election(namenodes: list[NameNodeFrame]) -> str:
    """How far it has come, told by those who are furthest on in the latest term."""
    claims = {each.name: each.claim for each in namenodes if each.claim}
    term = max((claim.term for claim in claims.values()), default=0)
    stages = {
        "leader": "Elected in term {term}, and not serving: {names}.",
        "candidate": "Standing for election in term {term}: {names}.",
        "trial": "Asking whether the others would vote: {names}.",
        "follower": "Waiting to hear from a leader: {names}.",
    }
    for role, sentence in stages.items():
        if names := [name for name, c in claims.items() if (c.role, c.term) == (role, term)]:
            return sentence.format(term=term, names=", ".join(names))
    return "None of them answers."


def verdict_on(
    report: ClusterReport, halted: list[str], concerns: Iterable[Concern] = ()
) -> Verdict:
    """`halted` are the nodes whose processes have stopped, which the NameNode learns only later."""
    mode = report.safe_mode
    if mode and mode.kind == "starting":
        return Verdict("warn", "The NameNode is starting", f"Safe mode: {mode.explanation}.")
    data, concerns = _on_chunks(report, halted), list(concerns)
    tone: Tone = "bad" if data.tone == "bad" else "warn"
    details = [concern.detail for concern in concerns]
    if mode:
        headline = f"{data.headline}, and the cluster is read-only"
        return Verdict(tone, headline, " ".join([f"Safe mode: {mode.explanation}.", *details]))
    if data.tone == "good" and concerns:
        return Verdict(tone, concerns[0].headline, " ".join([*details, data.detail]))
    return Verdict(data.tone, data.headline, " ".join([data.detail, *details]))


def _on_chunks(report: ClusterReport, halted: list[str]) -> Verdict:
    chunks, members = count_of(report.chunks, "chunk"), _members(report)
    dead = [node.name for node in members if node.liveness == "dead"]
    live = [node for node in members if node.liveness == "live"]
    silent = [node.name for node in members if node.liveness == "stale"]
    silent += (node.name for node in live if node.name in halted)
    losses = f" Dead: {_some(dead, report)}." if dead else ""
    # A cluster that was built as one rack has nowhere else to put a copy.
    on_one_rack = report.one_rack_chunks if len({node.rack for node in members}) > 1 else 0
    crowded = f"Every copy is on one rack for {on_one_rack:,} of {chunks}."
    if report.missing_chunks:
        detail = f"No good copy is in reach for {report.missing_chunks:,} of {chunks}.{losses}"
        return Verdict("bad", "Some data cannot be read", detail)
    if report.exposed_chunks:
        degraded = report.degraded_chunks
        short = report.exposed_chunks - degraded
        found = {
            f"Too few copies or racks for {short:,} of {chunks}.": short,
            f"Degraded: {degraded:,} of {chunks}, short of fragments but still readable.": degraded,
            crowded: on_one_rack,
        }
        headline = "Healing the data" if report.pending_orders else "The data is at risk"
        return Verdict("warn", headline, " ".join(filter(found.get, found)) + losses)
    if on_one_rack:
        return Verdict("warn", "The data is at risk", f"{crowded} No other can take one.{losses}")
    if silent:
        detail = f"Silent: {_some(silent, report)}. The NameNode waits before it gives a node up."
        return Verdict("warn", "The data may be at risk", detail)
    if reporting := [node.name for node in live if not node.reported]:
        detail = f"Yet to report its replicas: {_some(reporting, report)}.{losses}"
        return Verdict("warn", "Checking the data", detail)
    # Any write leaves a few chunks to be judged for a moment, and that is no cause for alarm.
    if report.chunks_to_repair > (0 if dead else PAGE_ITEMS):
        detail = f"{report.chunks_to_repair:,} of {chunks} to go.{losses}"
        return Verdict("warn", "Checking the data", detail)
    if not report.chunks:
        return Verdict("good", "Ready for data", f"No chunk is stored yet.{losses}")
    detail = f"{chunks}, each with all the copies that its file asks for.{losses}"
    return Verdict("good", "The data is safe", detail)


def concerns_of(
    report: ClusterReport, replication: int, namenodes: list[NameNodeFrame], has_scheduler: bool
) -> Iterator[Concern]:
    """The gravest first. `replication` is what a new file asks for."""
    if not has_scheduler:
        yield Concern("No job can run", "No scheduler is active, so jobs wait.")
    yield from _on_room(report, replication)
    yield from _on_namenodes(namenodes)


def _on_room(report: ClusterReport, replication: int) -> Iterator[Concern]:
    members = _members(report)
    states = {node.name: node_state(node) for node in members}
    for state, headline in ("failing", "A disk is failing"), ("full", "A disk is full"):
        if names := [name for name in states if states[name] == state]:
            yield Concern(headline, f"{state.capitalize()}: {_some(names, report)}.")
    takers = [node for node in members if states[node.name] in ("live", "stale")]
    if len(takers) < replication:
        asked = count_of(replication, "copy", "copies")
        detail = f"A new file asks for {asked}, and {count_of(len(takers), 'node')} can take one."
        yield Concern("Too few nodes", detail)
    elif replication > 1 and len({n.rack for n in takers}) == 1 < len({n.rack for n in members}):
        yield Concern("One rack is left", f"New copies can go only to rack {takers[0].rack}.")


def _on_namenodes(namenodes: list[NameNodeFrame]) -> Iterator[Concern]:
    """It takes three to have a spare, so a cluster that was built with fewer is as it should be."""
    active = next((each.claim for each in namenodes if each.role == "active"), None)
    unfit = [each.name for each in namenodes if not each.role]
    if active and len(namenodes) >= 3 and len(namenodes) - len(unfit) <= active.voters // 2 + 1:
        detail = f"Not standing by: {', '.join(unfit)}. One more NameNode lost stops the cluster."
        yield Concern("No NameNode to spare", detail)


def _members(report: ClusterReport) -> list[NodeReport]:
    return [node for node in report.nodes if node.service != "retired"]


def _some(nodes: list[str], report: ClusterReport) -> str:
    """A rack stands for its nodes if it has several, and all are meant."""
    racks: dict[str, set[str]] = defaultdict(set)
    for node in report.nodes:
        racks[node.rack].add(node.name)
    whole = {rack: held for rack, held in racks.items() if len(held) > 1 and held <= set(nodes)}
    names = [f"rack {rack}" for rack in sorted(whole)]
    names += sorted(set(nodes).difference(*whole.values()))
    rest = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + rest
