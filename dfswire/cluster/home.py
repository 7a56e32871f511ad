"""The folder that `DFS_HOME` names, as clients and daemons see it."""

import os
import sys
from pathlib import Path

from dfswire.cluster.formats import read_json
from dfswire.cluster.settings import FORMAT_VERSION, MACHINE_FILE, Settings, read_machine
from dfswire.errors import BadRequest, NotRunning
from dfswire.messages.namenodes import namenode_names
from dfswire.platform import locks

NAMENODE = "namenode"
SCHEDULER = "scheduler"
WEB = "web"
MASTERS = (NAMENODE, SCHEDULER, WEB)
SETTINGS_FILE = "cluster.json"
TOKEN_FILE = "token"
LOG_FILE = "log"

NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "ncpfs"),
    *("ceph", "glusterfs", "lustre", "gpfs", "beegfs", "panfs", "9p", "drvfs", "vboxsf"),
    *("sshfs", "rclone", "s3fs", "gcsfuse", "ceph-fuse", "gvfsd-fuse", "vmhgfs-fuse"),
}


def is_namenode(daemon: str) -> bool:
    return daemon in namenode_names(5)


def require_posix() -> None:
    """Daemons and their clients rely on fork, signals and file locks, which Windows lacks."""
    if not hasattr(os, "fork"):
        raise NotRunning(
            "this needs a cluster, which Windows cannot run or reach: use WSL2. "
            "Jobs on local files run here with -r local"
        )


def check_local_disk(folder: Path) -> None:
    """Refuse a network file system: it fakes the locks and shared memory that SQLite needs."""
    import psutil  # Slow to import, and only for commands that start daemons.

    require_posix()
    real = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of mounts on one folder, the last hides the others.
    kind = max(reversed(mounts), key=lambda m: len(m.mountpoint)).fstype if mounts else ""
    if kind.removeprefix("fuse.") in NETWORK_FILE_SYSTEMS:
        raise BadRequest(
            f"this is on a network file system ({kind}), where the metadata would not be safe; "
            "set DFS_HOME to a folder on a local disk",
            str(folder),
        )


def default_folder() -> Path:
    if chosen := os.environ.get("DFS_HOME"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/minidfs"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "minidfs"


class ClusterHome:
    """A cluster's folder: its settings and token, and where each daemon lives and listens."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        require_posix()
        self.folder = default_folder() if folder is None else Path(folder).absolute()
        try:
            self.settings = read_json(self.folder / SETTINGS_FILE, Settings, FORMAT_VERSION)
        except (FileNotFoundError, NotADirectoryError):
            raise NotRunning(
                f"there is no cluster in {self.folder}; start one with `dfs cluster up`"
            ) from None
        self.token = (self.folder / TOKEN_FILE).read_text().strip()
        self.timers = self.settings.timers
        self.machine = read_machine(self.folder / MACHINE_FILE)
        """None for a cluster that is all on this machine."""
        self.is_master = self.machine is None or self.machine.is_master

    def daemons(self) -> list[str]:
        """Those on this machine that store and compute. `web` only looks on."""
        nodes = [node.name for node in self.settings.nodes]
        return [*self.namenodes(), SCHEDULER, *nodes] if self.is_master else nodes

    def namenodes(self) -> list[str]:
        """Those on this machine."""
        return self.names_for(NAMENODE) if self.is_master else []

    def names_for(self, daemon: str) -> list[str]:
        """All that may be the active one of a kind, on any machine. Or else just that name."""
        return namenode_names(self.settings.namenodes) if daemon == NAMENODE else [daemon]

    def processes(self) -> list[str]:
        return [*self.daemons(), WEB] if self.is_master else self.daemons()

    def port_of(self, daemon: str) -> int:
        """0 on a local cluster, for any that is free."""
        if self.machine is None:
            return 0
        if daemon in MASTERS:
            return self.machine.port + MASTERS.index(daemon)
        first = self.machine.node_port or self.machine.port + len(MASTERS)
        return first + [node.name for node in self.settings.nodes].index(daemon)

    def url_of(self, daemon: str) -> str | None:
        """Of a master, or of a node on this machine. None if it is known to be stopped."""
        if self.machine and not self.is_master and daemon in MASTERS:
            return f"https://{self.machine.master}:{self.port_of(daemon)}"
        found = self.find(daemon)
        return found.url if found else None

    def folder_of(self, daemon: str) -> Path:
        if daemon == "nn1":
            return self.folder / NAMENODE
        is_node = daemon not in MASTERS and not is_namenode(daemon)
        return self.folder / (f"nodes/{daemon}" if is_node else daemon)

    def find(self, daemon: str) -> locks.Presence | None:
        return locks.find(self.folder_of(daemon))

    def is_down(self) -> bool:
        return not any(map(self.find, self.daemons()))

    def not_running(self, daemon: str) -> NotRunning:
        if self.is_down():
            return NotRunning(
                f"the cluster in {self.folder} is stopped; start it with `dfs cluster up`"
            )
        return NotRunning(f"{daemon} is not running; start it with `dfs cluster start {daemon}`")
