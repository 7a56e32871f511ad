"""A frame: how the whole cluster stands at one moment. Its cost does not grow with the files."""

from contextlib import suppress

from msgspec.structs import replace

from dfslab.local.status import node_state
from dfslab.web.watching.source import Source
from dfslab.web.watching.verdict import Verdict, lost_namenode, verdict_on
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages import Message
from dfswire.messages.admin import ClusterReport, GetReport
from dfswire.messages.nodes import DiskState
from dfswire.messages.workers import GetSlots, SlotReport


class NodeFrame(Message, frozen=True):
    name: str
    rack: str
    process: str
    """Empty unless it is a process on this machine."""
    state: str
    """The NameNode's opinion, or `unknown`."""
    silent_s: int
    disk: DiskState | None
    slots: SlotReport | None


class Frame(Message, frozen=True):
    time: float
    verdict: Verdict
    namenode: str
    """The state of its process."""
    scheduler: str
    chunks: int | None
    nodes: list[NodeFrame]


def take_frame(source: Source) -> Frame:
    report: ClusterReport | None = None
    slots: dict[str, SlotReport] = {}
    with suppress(TryAgain, NotRunning):
        report = source.ask(NAMENODE, GetReport())
    with suppress(TryAgain, NotRunning):
        slots = source.ask(SCHEDULER, GetSlots())
    nodes = _nodes(source, report, slots)
    namenode, scheduler = source.process(NAMENODE), source.process(SCHEDULER)
    halted = [node.name for node in nodes if node.process in ("stopped", "paused")]
    verdict = verdict_on(report, halted) if report else lost_namenode(namenode)
    chunks = report.chunks if report else None
    return Frame(source.now(), verdict, namenode, scheduler, chunks, nodes)


def _nodes(
    source: Source, report: ClusterReport | None, slots: dict[str, SlotReport]
) -> list[NodeFrame]:
    local = {node.name: node.rack for node in source.settings().nodes}
    known = {node.name: node for node in report.nodes} if report else {}
    nodes = []
    for name, rack in ({name: node.rack for name, node in known.items()} | local).items():
        process = source.process(name) if name in local else ""
        state, silent_s, disk = "unknown", 0, None
        if node := known.get(name):
            state = node_state(node)
            disk = replace(node.disk, device="")  # It names the host, and replays get passed on.
            silent_s = int(node.silent_s) if node.liveness == "stale" else 0
        nodes.append(NodeFrame(name, rack, process, state, silent_s, disk, slots.get(name)))
    return nodes
