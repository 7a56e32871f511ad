"""A local cluster at a glance: its processes, and what the NameNode thinks of its nodes."""

import time
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from dfslab.local import processes
from dfslab.local.members import Role, Survey, ask_each
from dfslab.machines.advice import advice_on_machines
from dfswire.cluster.home import CHUNKSERVER, NAMENODE, SCHEDULER, TOKEN_FILE, WEB, ClusterHome
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages import Message, Reply, Request
from dfswire.messages.admin import GetReport, NodeReport
from dfswire.messages.namenodes import IsActive
from dfswire.messages.workers import GetSlots
from dfswire.rpc.client import Caller

ELSEWHERE = "elsewhere"
NO_NODE_YET = (
    "There is no node yet, so nothing can be stored or run. Run `dfs cluster invite`, and then "
    "`dfs cluster join minidfs.join --rack r1`, here or on another machine."
)
NEW_NODE_POLL_S = 0.05


class DaemonStatus(Message, frozen=True):
    process: str
    """running, paused or stopped; or elsewhere, for one on another machine."""
    pid: int | None
    url: str | None


class MemberStatus(DaemonStatus, frozen=True):
    """One NameNode, or one scheduler."""

    name: str
    role: Role
    data_dir: str
    problem: str
    """What ails it, if it runs and anything does."""


class NodeStatus(DaemonStatus, frozen=True):
    name: str
    rack: str
    state: str
    """The NameNode's opinion, which lags behind the process: that is what heartbeats are."""
    data_dir: str
    replicas: int | None
    """As last heard, like `used_bytes`. None if it is not known: a 0 would look like lost data."""
    used_bytes: int | None
    cannot_confine: str = ""
    """Why it runs only the administrator's tasks, if it does."""


class ClusterStatus(Message, frozen=True):
    home: str
    web_url: str | None
    token_file: str
    safe_mode: str | None
    namenode: DaemonStatus
    """The active one."""
    namenodes: list[MemberStatus]
    scheduler: DaemonStatus
    schedulers: list[MemberStatus]
    web: DaemonStatus
    nodes: list[NodeStatus]
    advice: list[str]
    """On several machines: what would stop the cluster, or keeps users' tasks off a node."""
    degraded_chunks: int = 0


def cluster_status(home: ClusterHome) -> ClusterStatus:
    survey, claims = Survey(home), ask_each(home, SCHEDULER, IsActive())
    namenodes = [
        _member_status(home, name, survey.role_of(name), survey.problem_of(name))
        for name in home.names_for(NAMENODE)
    ]
    roles: dict[str, Role] = {name: "active" if yes else "standby" for name, yes in claims.items()}
    schedulers = [_member_status(home, n, roles.get(n), "") for n in home.names_for(SCHEDULER)]
    report = _ask_once(home, survey.leader.name, GetReport()) if survey.leader else None
    known = {node.name: node for node in report.nodes} if report else {}
    nodes = []
    for node in home.settings.nodes:
        daemon, seen = daemon_status(home, node.name), known.get(node.name)
        unseen_state = "stopped" if daemon.process == "stopped" else "unknown"
        replicas, used_bytes = (0, 0) if is_wiped(home, node.name) else _holdings(seen)
        nodes.append(
            NodeStatus(
                daemon.process,
                daemon.pid,
                daemon.url,
                node.name,
                node.rack,
                state=node_state(seen) if seen else unseen_state,
                data_dir=str(home.folder_of(node.name)),
                replicas=replicas,
                used_bytes=used_bytes,
            )
        )
    here = {node.name for node in nodes}
    nodes += [
        NodeStatus(
            ELSEWHERE, None, far.url, far.name, far.rack, node_state(far), far.folder,
            *_holdings(far),
        )
        for far in known.values()
        if far.name not in here
    ]  # fmt: skip
    advice = []
    if home.machine and not home.user:
        slots = _ask_once(home, SCHEDULER, GetSlots()) if any(claims.values()) else None
        why = {name: found.cannot_confine for name, found in (slots or {}).items()}
        nodes = [replace(node, cannot_confine=why.get(node.name, "")) for node in nodes]
        advice = [*advice_on_machines(home, survey), *_advice_on_confining(nodes)]
        if report and not nodes:
            advice.append(NO_NODE_YET)
    safe_mode = report.safe_mode.explanation if report and report.safe_mode else None
    web = daemon_status(home, WEB)
    return ClusterStatus(
        str(home.folder), web.url, str(home.folder / TOKEN_FILE), safe_mode,
        _active_among(namenodes) or daemon_status(home, NAMENODE), namenodes,
        _active_among(schedulers) or daemon_status(home, SCHEDULER), schedulers, web, nodes,
        advice, report.degraded_chunks if report else 0,
    )  # fmt: skip


def _holdings(node: NodeReport | None) -> tuple[int | None, int | None]:
    if node and node.is_disk_known:
        return node.disk.replicas, node.disk.used_bytes
    return None, None


def is_wiped(home: ClusterHome, daemon: str) -> bool:
    """Whether it is a node of this machine whose folder is gone. The NameNode cannot know that."""
    return daemon in home.names_here(CHUNKSERVER) and not home.folder_of(daemon).exists()


def advice_on_new_node(home: ClusterHome, name: str) -> list[str]:
    """Whether it cannot confine, which it tells the scheduler in its first heartbeat."""
    deadline = time.monotonic() + home.timers.stale_s
    while home.machine and time.monotonic() < deadline:
        if slots := (_ask_once(home, SCHEDULER, GetSlots()) or {}).get(name):
            return [_cannot_run_on(name, slots.cannot_confine)] if slots.cannot_confine else []
        time.sleep(NEW_NODE_POLL_S)
    return []


def _cannot_run_on(names: str, why: str) -> str:
    return f"Users' tasks cannot run on {names}: {why}"


def _advice_on_confining(nodes: list[NodeStatus]) -> Iterator[str]:
    for why in dict.fromkeys(node.cannot_confine for node in nodes if node.cannot_confine):
        names = ", ".join(node.name for node in nodes if node.cannot_confine == why)
        yield _cannot_run_on(names, why)


def _member_status(home: ClusterHome, name: str, role: Role, problem: str) -> MemberStatus:
    found = daemon_status(home, name)
    folder = "" if found.process == ELSEWHERE else str(home.folder_of(name))
    problem = "" if found.process in ("paused", "stopped") else problem
    return MemberStatus(found.process, found.pid, found.url, name, role, folder, problem)


def _active_among(members: list[MemberStatus]) -> DaemonStatus | None:
    return next(
        (DaemonStatus(m.process, m.pid, m.url) for m in members if m.role == "active"), None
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
    """It asks no one. So for a kind with several daemons, it tells only how the liveliest does."""
    if (names := home.names_for(daemon)) != [daemon]:
        each = [daemon_status(home, name) for name in names]
        if len(each) == 1:
            return each[0]
        states = (status.process for status in each)
        liveliest = min(states, key=("running", ELSEWHERE, "paused", "stopped").index)
        return DaemonStatus(liveliest, None, None)
    if presence := home.find(daemon):
        state = processes.state_of(processes.process_of(presence.pid))
        return DaemonStatus(state, presence.pid, presence.url)
    url = home.url_of(daemon)
    return DaemonStatus(ELSEWHERE if url else "stopped", None, url)


def _ask_once(home: ClusterHome, daemon: str, request: Request[Reply]) -> Reply | None:
    with closing(Caller(home)) as caller:
        try:
            return caller.ask(daemon, request, retry_s=0, timeout_s=home.timers.stale_s)
        except (TryAgain, NotRunning):
            return None
