"""Starting, stopping and disturbing the daemons of a cluster on this machine."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from msgspec.structs import replace

from dfslab.local import processes
from dfslab.local.folder import (
    check_folders_are_free,
    check_node_count,
    check_shape,
    check_tls_files_are_ours,
    create_cluster,
    masters_beside,
    new_settings,
    rack_named,
    remove_cluster,
    remove_path,
)
from dfslab.local.launch import Fork, Launch, launcher_words, run_launcher
from dfslab.local.meeting import await_meeting, await_roster
from dfslab.local.members import Survey, active_now, is_paused
from dfslab.machines.seat import seek_seat, settle_identity
from dfswire.access.credentials import hash_of
from dfswire.cluster.formats import write_json
from dfswire.cluster.home import (
    CHUNKSERVER,
    NAMENODE,
    SCHEDULER,
    SETTINGS_FILE,
    ClusterHome,
    check_local_disk,
)
from dfswire.cluster.settings import NodeSettings, Settings
from dfswire.errors import BadRequest, Busy, DfsError, NotFound, NotRunning
from dfswire.messages.accounts import Enrol
from dfswire.messages.admin import ReserveNode
from dfswire.messages.namenodes import (
    HandOver,
    NameNodeCount,
    NameNodeState,
    SetNameNodes,
    TakeCheckpoint,
    namenode_names,
)
from dfswire.platform.locks import holding
from dfswire.rpc.client import Caller
from dfswire.rpc.readiness import require_running
from dfswire.rpc.seats import offer_machine
from dfswire.topology import next_node_name
from mrclient.files.filesystem import connect
from mrclient.terminal import STOP_SIGNALS
from namenode.backup import force_new_log, restore_backup

REAL_SEAMS = "dfslab.local.seams:real_seams"
ACTIVE = "active"
"""As a target, the NameNode that is active."""

_one_command_at_a_time = holding


def to_revive(*targets: str) -> list[str]:
    """One that is stopped or paused is not active for long, so here `active` is any NameNode."""
    return [NAMENODE if target == ACTIVE else target for target in targets]


class LocalCluster:
    """The daemons of one cluster that are on this machine, each a process.

    `seams` names the function that gives each its clock, network and disk, as `module:function`.
    """

    def __init__(self, folder: Path | None = None, seams: str = REAL_SEAMS) -> None:
        self.home = ClusterHome(folder)
        self.fork: Fork = partial(run_launcher, self.home, seams)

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
        namenodes: NameNodeCount | None = None,
    ) -> "LocalCluster":
        """The cluster in `folder`, new or old, with this shape. None stands for no preference."""
        shape = new_settings(racks, nodes_per_rack, chunk_size, replication, namenodes=namenodes)
        local = cls.create(folder, shape)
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

    def up(self, namenodes: NameNodeCount | None = None) -> None:
        """Returns when a put would succeed, or the cluster waits for an operator in safe mode.

        The settings never name fewer NameNodes than keep the log, so they are raised first and
        lowered last. If this is cut short, the next `up` brings the log into line with them.
        """
        with self._current_settings() as settings:
            if namenodes and namenodes > settings.namenodes:
                check_folders_are_free(self.home, masters_beside(namenode_names(namenodes)))
                self._save(replace(settings, namenodes=namenodes))
            elif namenodes == 1 < settings.namenodes and not self.home.machine:
                # A start reads all its files, and so finds rot while there are peers to copy.
                processes.end(self._processes("nn1"), signal.SIGTERM)
        seek_seat(self.home)
        leader = self._start(self.home.processes()).leader
        with self._current_settings() as settings:
            count = namenodes or settings.namenodes
            if leader and not self.home.machine:
                seats = [seat.name for seat in leader.roster.seats]
                if not count == settings.namenodes == leader.roster.wanted == len(seats):
                    await_roster(self.home, count)
                    await_meeting(self.home, ())  # One that left may have handed over.
            elif namenodes:
                if self.home.own_seats():  # A cluster's first offer sets the number too.
                    ports = (self.home.port_of(NAMENODE),)
                    offer_machine(self.home, ports, retry_s=self.home.timers.retry_s)
                with closing(Caller(self.home)) as caller:
                    caller.ask(NAMENODE, SetNameNodes(namenodes))
            if count < settings.namenodes and not self.home.machine:
                self._dismiss_namenodes(count)
        if leader:
            settle_identity(self.home)

    def down(self) -> None:
        with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
            # Another command may have added a node. An unreadable file must not keep us running.
            with suppress(DfsError):
                self.reload()
            self._stop_all()

    def destroy(self) -> None:
        with self._current_settings():  # So that no `up` slips in between.
            self._stop_all()
            remove_cluster(self.home)

    def start(self, *targets: str) -> None:
        """Returns once they all run and, if a NameNode can be active, have joined it."""
        self._start(self.select(*to_revive(*targets)))

    def kill(self, *targets: str) -> None:
        processes.end(self._processes(*targets), signal.SIGKILL)

    def pause(self, *targets: str) -> None:
        processes.pause(self._processes(*targets))

    def resume(self, *targets: str) -> None:
        processes.resume(self._processes(*to_revive(*targets)))

    def hand_over(self, heir: str | None = None) -> tuple[str, str]:
        """Have a standby take over, by default the first. Returns who was active, and who is."""
        names, before = self.home.names_for(NAMENODE), self.active()
        if heir is None:
            survey = Survey(self.home)
            heir = next((name for name in names if survey.is_fit_heir(name)), None)
        if heir not in names:
            problem = f"there is no NameNode called {heir}" if heir else "there is no standby"
            raise NotFound(f"{problem}; see `dfs cluster status`")
        with closing(Caller(self.home)) as caller:
            caller.ask(NAMENODE, HandOver(heir))
        return before, heir

    def force_active(self, name: str | None = None) -> NameNodeState:
        """Give up a lost majority: stop the daemons here, and start a new log from one member.

        Returns how that member stood. The NameNodes here are started first, since a majority that
        is only stopped is not lost.
        """
        launch = self._launch(self.select(NAMENODE))
        try:
            survivor = await_meeting(self.home, ()).survivor(name)
            if survivor.name not in self.home.namenodes():
                raise BadRequest(f"{survivor.name} is on another machine; run this command there")
        finally:
            self._take_back(launch)
        with self._current_settings():
            self._stop_all()
            force_new_log(self.home, survivor.name)
        return survivor

    def add_node(self, rack: str) -> str:
        """Add a chunkserver to a rack, old or new, and start it. Returns its name."""
        name = self.enrol_node(rack)
        self.start(name)
        return name

    def enrol_node(self, rack: str) -> str:
        rack = rack_named(rack)
        with self._current_settings() as settings:
            check_node_count(len(settings.nodes) + 1)
            if self.home.machine_name is None:  # A client, whose account takes its node's name.
                check_tls_files_are_ours(self.home)
                with connect(self.home.folder) as fs:
                    name = fs.ask(Enrol(hash_of(self.home.token), rack=rack))
            elif self.home.machine:  # Only the NameNode knows the names on other machines.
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

    def restore_metadata(self, backup: Path) -> Path | None:
        """Returns the folder in which the replaced metadata is kept, if there was any."""
        with _one_command_at_a_time(self.home.folder):
            for daemon in (NAMENODE, SCHEDULER):
                self._require_stopped(daemon, "to restore its metadata")
            return restore_backup(self.home, backup)

    def _start(self, daemons: list[str]) -> Survey:
        launch = self._launch(daemons)
        survey = await_meeting(self.home, daemons)
        deaths, namenodes = launch.deaths(), self.home.names_for(NAMENODE)
        if survey.leader is None and set(namenodes) <= set(daemons):
            self._take_back(launch)  # The rest would be of no use.
            why = [deaths.get(name) or f"{name}: {survey.problem_of(name)}" for name in namenodes]
            if len(namenodes) > 1 and survey.states:
                why.append(survey.advice())
            raise NotRunning("; ".join(why))
        if deaths:
            raise NotRunning("; ".join(deaths.values()))
        return survey

    def _launch(self, daemons: list[str]) -> Launch:
        check_local_disk(self.home.folder)
        check_folders_are_free(self.home, daemons)
        with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
            self.resume(*(daemon for daemon in daemons if is_paused(self.home, daemon)))
            return Launch(self.home, self.fork, daemons)

    def _take_back(self, launch: Launch) -> None:
        """Leave things as they were."""
        with _one_command_at_a_time(self.home.folder), _interrupts_deferred():
            processes.end(self._processes(*launch.pids), signal.SIGTERM)

    def _stop_all(self) -> None:
        """One that has just lost its folder cannot be found by it, but only by its command line."""
        found = self._processes(*self.home.processes())
        if len(found) < len(self.home.processes()):
            found += processes.started_with(launcher_words(self.home))
        processes.end(found, signal.SIGTERM)

    def _dismiss_namenodes(self, count: NameNodeCount) -> None:
        """Safe: a roster without them is committed, so those that stay hold every edit. If only one
        stays, it has just verified its files, and it is given a checkpoint to go back to.
        """
        if count == 1:
            with closing(Caller(self.home)) as caller:
                caller.ask(NAMENODE, TakeCheckpoint())
        staying = [*masters_beside(namenode_names(count)), *self.home.names_here(CHUNKSERVER)]
        leavers = [daemon for daemon in self.home.processes() if daemon not in staying]
        with _interrupts_deferred():
            processes.end(self._processes(*leavers), signal.SIGTERM)
            for name in leavers:
                remove_path(self.home.folder_of(name))
            self._save(replace(self.home.settings, namenodes=count))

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
