"""Starting, stopping and disturbing the daemons of a cluster on this machine."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from msgspec.structs import replace

from dfslab.local import processes
from dfslab.local.folder import (
    check_node_count,
    check_shape,
    create_cluster,
    new_settings,
    rack_named,
    remove_cluster,
)
from dfslab.local.members import active_now
from dfswire.cluster.formats import write_json
from dfswire.cluster.home import (
    LOG_FILE,
    NAMENODE,
    SCHEDULER,
    SETTINGS_FILE,
    ClusterHome,
    check_local_disk,
)
from dfswire.cluster.settings import NodeSettings, Settings
from dfswire.errors import BadRequest, Busy, DfsError, NotFound, NotRunning, TryAgain
from dfswire.messages.admin import PING, GetReport, ReserveNode
from dfswire.platform.locks import lock, sole_use_of
from dfswire.rpc.client import Caller, pauses
from dfswire.topology import next_node_name
from mrclient.files.filesystem import connect, require_running
from mrclient.terminal import STOP_SIGNALS
from namenode.backup import restore_backup

REAL_SEAMS = "dfslab.local.seams:real_seams"
START_TIMEOUT_S = 300
ACTIVE = "active"
"""As a target, the NameNode that is active."""


def to_revive(*targets: str) -> list[str]:
    """One that is stopped or paused is not active for long, so here `active` is any NameNode."""
    return [NAMENODE if target == ACTIVE else target for target in targets]


class _LogTail:
    """What a daemon logs from now on. What is there already may tell of some earlier death."""

    def __init__(self, home: ClusterHome, daemon: str) -> None:
        self._file = home.folder_of(daemon) / LOG_FILE
        self._start = self._file.stat().st_size if self._file.exists() else 0

    def cause_of_death(self) -> str:
        text = ""
        with suppress(OSError), open(self._file, "rb") as log:
            log.seek(self._start)
            text = log.read().decode(errors="replace")
        if "CRITICAL: " not in text:
            return f"it was killed, or cannot write {self._file}"
        return _last_line(text).rpartition("CRITICAL: ")[2]


class LocalCluster:
    """The daemons of one cluster that are on this machine, each a process.

    `seams` names the function that gives each its clock, network and disk, as `module:function`.
    """

    def __init__(self, folder: Path | None = None, seams: str = REAL_SEAMS) -> None:
        self.home = ClusterHome(folder)
        self._seams = seams

    @classmethod
    def create(cls, folder: Path, settings: Settings, seams: str = REAL_SEAMS) -> "LocalCluster":
        """The cluster in `folder`, which is made with `settings` if there is none yet."""
        check_local_disk(folder)
        if folder.exists() and not folder.is_dir():
            raise BadRequest("this is a file; set DFS_HOME to a folder", str(folder))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with _one_command_at_a_time(folder):
            if not (folder / SETTINGS_FILE).exists():
                create_cluster(folder, settings)
        return cls(folder, seams)

    @classmethod
    def as_described(
        cls,
        folder: Path,
        racks: int | None,
        nodes_per_rack: int | None,
        chunk_size: int | None,
        replication: int | None,
    ) -> "LocalCluster":
        """The cluster in `folder`, new or old, with this shape. None stands for no preference."""
        local = cls.create(folder, new_settings(racks, nodes_per_rack, chunk_size, replication))
        check_shape(local.home, racks, nodes_per_rack)
        settings = local.home.settings
        local.set_defaults(chunk_size or settings.chunk_size, replication or settings.replication)
        return local

    def reload(self) -> None:
        """Learn of nodes that another process has added."""
        self.home = ClusterHome(self.home.folder)

    def select(self, *targets: str) -> list[str]:
        """The daemons here that these names of daemons, kinds and racks, or `active`, stand for."""
        daemons: list[str] = []
        for target in targets:
            rack = [node.name for node in self.home.settings.nodes if node.rack == target]
            names = [self.active()] if target == ACTIVE else rack or self.home.names_for(target)
            if not (names := [name for name in names if name in self.home.processes()]):
                here = " on this machine" if self.home.machine else ""
                raise NotFound(
                    f"there is no node or rack called {target}{here}; see `dfs cluster status`"
                )
            daemons += names
        return list(dict.fromkeys(daemons))

    def active(self, kind: str = NAMENODE) -> str:
        """The name of the active NameNode, or scheduler. It waits for an election."""
        require_running(self.home, kind)
        with closing(Caller(self.home)) as caller:
            return caller.locate(kind).name

    def process(self, daemon: str) -> psutil.Process | None:
        """For a kind it is the active one's, or while none is active that of any which is alive."""
        names = self.select(daemon) if daemon == ACTIVE else self.home.names_for(daemon)
        if len(names) > 1 and (active := active_now(self.home, daemon)):
            names = [active]
        presence = next(filter(None, map(self.home.find, names)), None)
        return processes.process_of(presence.pid) if presence else None

    def require_running(self, *targets: str) -> None:
        if not self._processes(*targets):
            raise self.home.not_running(targets[0])

    def up(self) -> None:
        """Returns when a put would succeed, or the cluster waits for an operator in safe mode."""
        self.start(*self.home.processes())

    def down(self) -> None:
        with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
            # Another command may have added a node. An unreadable file must not keep us running.
            with suppress(DfsError):
                self.reload()
            processes.end(self._processes(*self.home.processes()), signal.SIGTERM)

    def destroy(self) -> None:
        with self._current_settings():  # So that no `up` slips in between.
            processes.end(self._processes(*self.home.processes()), signal.SIGTERM)
            remove_cluster(self.home)

    def start(self, *targets: str) -> None:
        """Returns once they all run and, unless the NameNode is down, have reported to it."""
        daemons = self.select(*to_revive(*targets))
        check_local_disk(self.home.folder)
        with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
            self.resume(*daemons)
            stopped = [daemon for daemon in daemons if not self.home.find(daemon)]
            logs = {daemon: _LogTail(self.home, daemon) for daemon in daemons}
            launched = _launch(self.home, self._seams, stopped)
            for daemon, pid in launched.items():
                _await_listening(self.home, daemon, pid)
        self._require_alive(logs, launched)
        await_meeting(self.home)
        self._require_alive(logs, launched)

    def kill(self, *targets: str) -> None:
        processes.end(self._processes(*targets), signal.SIGKILL)

    def pause(self, *targets: str) -> None:
        processes.pause(self._processes(*targets))

    def resume(self, *targets: str) -> None:
        processes.resume(self._processes(*to_revive(*targets)))

    def add_node(self, rack: str) -> str:
        """Add a chunkserver to a rack, old or new, and start it. Returns its name."""
        name = self.enrol_node(rack)
        self.start(name)
        return name

    def enrol_node(self, rack: str) -> str:
        rack = rack_named(rack)
        with self._current_settings() as settings:
            check_node_count(len(settings.nodes) + 1)
            if self.home.machine:  # Only the NameNode knows the names on other machines.
                with connect(self.home.folder) as fs:
                    name = fs.ask(ReserveNode(rack))
            else:
                name = next_node_name(rack, self.home.daemons())
            self._save(replace(settings, nodes=(*settings.nodes, NodeSettings(name, rack))))
        return name

    def set_defaults(self, chunk_size: int, replication: int) -> None:
        """Change the settings for new files. Those that exist keep their own."""
        with self._current_settings() as settings:
            if (chunk_size, replication) != (settings.chunk_size, settings.replication):
                self._require_stopped(NAMENODE, "to change its defaults")
                self._save(replace(settings, chunk_size=chunk_size, replication=replication))

    def restore_metadata(self, backup: Path) -> Path:
        """Returns the folder in which the replaced metadata is kept."""
        folder = self.home.folder_of(self.select(NAMENODE)[0])
        with _one_command_at_a_time(self.home.folder):
            for daemon in (NAMENODE, SCHEDULER):
                self._require_stopped(daemon, "to restore its metadata")
            folder.mkdir(0o700, exist_ok=True)
            with sole_use_of(folder):
                return restore_backup(backup, folder, self.home.settings.cluster_id)

    def _require_alive(self, logs: dict[str, _LogTail], launched: dict[str, int]) -> None:
        dead = [daemon for daemon in logs if not self.home.find(daemon)]
        # A daemon that fails gives up its address first, and logs the reason last.
        dying = (processes.process_of(launched[daemon]) for daemon in dead if daemon in launched)
        processes.all_leave([process for process in dying if process], "running")
        if self.home.namenodes() and set(self.home.namenodes()) <= set(
            dead
        ):  # The rest would be of no use, so leave things as they were.
            with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
                processes.end(self._processes(*launched), signal.SIGTERM)
        if dead:
            reasons = (f"{name} did not start: {logs[name].cause_of_death()}" for name in dead)
            raise NotRunning("; ".join(reasons))

    def _require_stopped(self, daemon: str, purpose: str) -> None:
        if any(map(self.home.find, self.home.names_for(daemon))):
            raise Busy(f"the cluster is running; {purpose}, run `dfs cluster down` first")

    @contextmanager
    def _current_settings(self) -> Iterator[Settings]:
        """Read the settings afresh, and lock out other commands, which may add nodes too."""
        with _one_command_at_a_time(self.home.folder):
            self.reload()
            yield self.home.settings

    def _save(self, settings: Settings) -> None:
        write_json(self.home.folder / SETTINGS_FILE, settings)
        self.reload()

    def _processes(self, *targets: str) -> list[psutil.Process]:
        return [process for name in self.select(*targets) if (process := self.process(name))]


@contextmanager
def temporary_cluster(
    settings: Settings | None = None, seams: str = REAL_SEAMS
) -> Iterator[LocalCluster]:
    """A running cluster in a folder of its own, which is gone when the block ends."""
    with TemporaryDirectory(prefix="minidfs-") as folder:
        settings = replace(settings or new_settings(), temporary=True)
        cluster = LocalCluster.create(Path(folder), settings, seams)
        try:
            cluster.up()
            yield cluster
        finally:
            cluster.down()


@contextmanager
def _one_command_at_a_time(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _launch(home: ClusterHome, seams: str, daemons: list[str]) -> dict[str, int]:
    """Fork these daemons from one launcher, and return the pid of each."""
    if not daemons:
        return {}
    for daemon in daemons:
        home.folder_of(daemon).mkdir(0o700, parents=True, exist_ok=True)
    # -P, because the user may have a scheduler.py of their own in the current folder.
    command = [sys.executable, "-P", "-m", "dfslab.local.launcher", str(home.folder)]
    launcher = subprocess.run(
        [*command, seams, *daemons],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if launcher.returncode:
        raise DfsError(f"the daemons cannot be started: {_last_line(launcher.stderr)}")
    return dict(zip(daemons, map(int, launcher.stdout.split()), strict=True))


def _await_listening(home: ClusterHome, daemon: str, pid: int) -> None:
    """Wait until it listens, or has died."""
    process = processes.process_of(pid)
    for _ in pauses(START_TIMEOUT_S):
        if home.find(daemon) or processes.state_of(process) == "stopped":
            return
    raise NotRunning(f"{daemon} is still not listening; see {home.folder_of(daemon) / LOG_FILE}")


def await_meeting(home: ClusterHome) -> None:
    """Wait until the daemons that can talk have found one another. Any may die meanwhile."""
    if not home.is_master:
        require_running(home, NAMENODE)
    with closing(Caller(home)) as caller:
        for _ in pauses(START_TIMEOUT_S):
            urls = {
                daemon: presence.url
                for daemon in home.daemons()
                if (presence := home.find(daemon))
                and processes.state_of(processes.process_of(presence.pid)) == "running"
            }
            if (
                home.is_master and 2 * len(urls.keys() & home.namenodes()) <= len(home.namenodes())
            ) or _have_met(caller, urls):
                return
    raise TryAgain("the daemons are running but have not found one another; see their logs")


def _have_met(caller: Caller, urls: dict[str, str]) -> bool:
    try:
        if SCHEDULER in urls:
            caller.ask(SCHEDULER, PING, retry_s=0)
        nodes = caller.ask(NAMENODE, GetReport(), retry_s=0).nodes
    except (TryAgain, NotRunning):
        return False
    ready = {(node.name, node.url) for node in nodes if node.reported and node.liveness == "live"}
    return all(
        node in ready
        for node in urls.items()
        if node[0] not in (*caller.home.namenodes(), SCHEDULER)
    )


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back, so that it leaves no daemon behind.

    A daemon that is launched but not yet listening cannot be found, and so cannot be stopped.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
