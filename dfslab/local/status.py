"""A local cluster at a glance: its processes, and what the NameNode thinks of its nodes."""

from contextlib import closing

from dfslab.local import processes
from dfswire.cluster.home import NAMENODE, SCHEDULER, TOKEN_FILE, WEB, ClusterHome
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages import Message
from dfswire.messages.admin import ClusterReport, GetReport, NodeReport
from dfswire.rpc.client import Caller

ELSEWHERE = "elsewhere"


class DaemonStatus(Message, frozen=True):
    process: str
    """running, paused or stopped; or elsewhere, for one on another machine."""
    pid: int | None
    url: str | None


class NodeStatus(DaemonStatus, frozen=True):
    name: str
    rack: str
    state: str
    """The NameNode's opinion, which lags behind the process: that is what heartbeats are."""
    data_dir: str
    replicas: int
    used_bytes: int


class ClusterStatus(Message, frozen=True):
    home: str
    web_url: str | None
    token_file: str
    safe_mode: str | None
    namenode: DaemonStatus
    scheduler: DaemonStatus
    web: DaemonStatus
    nodes: list[NodeStatus]


def cluster_status(home: ClusterHome) -> ClusterStatus:
    namenode = daemon_status(home, NAMENODE)
    report = _report(home) if namenode.process in ("running", ELSEWHERE) else None
    known = {node.name: node for node in report.nodes} if report else {}
    nodes = []
    for node in home.settings.nodes:
        daemon, seen = daemon_status(home, node.name), known.get(node.name)
        unseen_state = "stopped" if daemon.process == "stopped" else "unknown"
        nodes.append(
            NodeStatus(
                daemon.process,
                daemon.pid,
                daemon.url,
                node.name,
                node.rack,
                state=node_state(seen) if seen else unseen_state,
                data_dir=str(home.folder_of(node.name)),
                replicas=seen.disk.replicas if seen else 0,
                used_bytes=seen.disk.used_bytes if seen else 0,
            )
        )
    here = {node.name for node in nodes}
    nodes += [
        NodeStatus(
            ELSEWHERE, None, far.url, far.name, far.rack, node_state(far), far.folder,
            far.disk.replicas, far.disk.used_bytes,
        )
        for far in known.values()
        if far.name not in here
    ]  # fmt: skip
    safe_mode = report.safe_mode.explanation if report and report.safe_mode else None
    token_file, scheduler = str(home.folder / TOKEN_FILE), daemon_status(home, SCHEDULER)
    web = daemon_status(home, WEB)
    return ClusterStatus(
        str(home.folder), web.url, token_file, safe_mode, namenode, scheduler, web, nodes
    )


def node_state(node: NodeReport) -> str:
    if node.service == "retired" or (node.service == "retiring" and node.liveness == "live"):
        return node.service
    if node.liveness == "live" and node.disk.fault:
        return "failing"
    if node.liveness == "live" and node.reported and not node.disk.free_bytes:
        return "full"
    return node.liveness


def daemon_status(home: ClusterHome, daemon: str) -> DaemonStatus:
    if presence := home.find(daemon):
        state = processes.state_of(processes.process_of(presence.pid))
        return DaemonStatus(state, presence.pid, presence.url)
    url = None if home.is_master else home.url_of(daemon)
    return DaemonStatus(ELSEWHERE if url else "stopped", None, url)


def _report(home: ClusterHome) -> ClusterReport | None:
    with closing(Caller(home)) as caller:
        try:
            return caller.ask(NAMENODE, GetReport(), retry_s=0, timeout_s=home.timers.stale_s)
        except (TryAgain, NotRunning):
            return None
