"""A frame: how the whole cluster stands at one moment. Its cost does not grow with the files."""

from contextlib import suppress

from msgspec.structs import replace

from dfslab.local.status import node_state
from dfslab.web.views.namenodes import NameNodeFrame, namenodes_of
from dfslab.web.views.source import HALTED, ClusterSource
from dfslab.web.views.verdict import Verdict, concerns_of, verdict_on, without_active
from dfswire.cluster.home import NAMENODE, SCHEDULER, beside
from dfswire.errors import DfsError, NotRunning, TryAgain
from dfswire.messages import Message
from dfswire.messages.admin import ClusterReport, GetReport
from dfswire.messages.files import GetQuota, QuotaReport
from dfswire.messages.nodes import DiskState
from dfswire.messages.workers import GetShare, GetSlots, Share, SlotReport
from dfswire.paths import home_folder


class NodeFrame(Message, frozen=True):
    name: str
    rack: str
    process: str
    """Empty unless it is a process on this machine."""
    state: str
    """The NameNode's opinion, or `unknown`."""
    silent_s: int
    disk: DiskState | None
    """As last heard. None if the NameNode does not know."""
    slots: SlotReport | None


class OwnFrame(Message, frozen=True):
    """A user's own part of a shared cluster. What a daemon that is away would tell is None."""

    quota: QuotaReport | None
    share: Share | None


class Frame(Message, frozen=True):
    time: float
    verdict: Verdict
    namenode: str
    """The state of its process. Where there are several, of the liveliest."""
    scheduler: str
    chunks: int | None
    nodes: list[NodeFrame]
    namenodes: list[NameNodeFrame]
    schedulers: list[str]
    """The state of the process of each."""
    has_scheduler: bool
    """Whether an active one answers."""
    own: OwnFrame | None = None


def take_frame(source: ClusterSource, user: str = "") -> Frame:
    """`user` is whom the source asks as, unless that is the administrator."""
    report: ClusterReport | None = None
    slots: dict[str, SlotReport] | None = None
    with suppress(TryAgain, NotRunning):
        report = source.ask(NAMENODE, GetReport())
    namenodes = namenodes_of(source, has_active=report is not None)
    with suppress(TryAgain, NotRunning):
        slots = source.ask(SCHEDULER, GetSlots())
    nodes, has_scheduler = _nodes(source, report, slots or {}), slots is not None
    namenode, scheduler = source.process(NAMENODE), source.process(SCHEDULER)
    if report:
        halted = [node.name for node in nodes if node.process in HALTED]
        concerns = concerns_of(report, source.settings().replication, namenodes, has_scheduler)
        verdict = verdict_on(report, halted, concerns)
    else:
        verdict = without_active(namenode, namenodes)
    schedulers = [*filter(None, (source.process(beside(nn.name, SCHEDULER)) for nn in namenodes))]
    own = _own(source, user, report is not None, has_scheduler) if user else None
    return Frame(
        source.now(), verdict, namenode, scheduler, report.chunks if report else None,
        nodes, namenodes, schedulers, has_scheduler, own,
    )  # fmt: skip


def _nodes(
    source: ClusterSource, report: ClusterReport | None, slots: dict[str, SlotReport]
) -> list[NodeFrame]:
    local = {node.name: node.rack for node in source.settings().nodes}
    known = {node.name: node for node in report.nodes} if report else {}
    nodes = []
    for name, rack in ({name: node.rack for name, node in known.items()} | local).items():
        process = source.process(name) if name in local else ""
        state, silent_s, disk = "unknown", 0, None
        if node := known.get(name):
            state = node_state(node)
            silent_s = int(node.silent_s) if node.liveness == "stale" else 0
        if process == "wiped":
            disk = DiskState()
        elif node and node.is_disk_known:
            disk = replace(node.disk, device="")  # It names the host, and replays get passed on.
        nodes.append(NodeFrame(name, rack, process, state, silent_s, disk, slots.get(name)))
    return nodes


def _own(source: ClusterSource, user: str, has_namenode: bool, has_scheduler: bool) -> OwnFrame:
    quota = share = None
    with suppress(DfsError):  # Their home may have been removed, and the rest is still to be seen.
        quota = source.ask(NAMENODE, GetQuota(home_folder(user))) if has_namenode else None
    with suppress(TryAgain, NotRunning):
        share = source.ask(SCHEDULER, GetShare()) if has_scheduler else None
    return OwnFrame(quota, share)
