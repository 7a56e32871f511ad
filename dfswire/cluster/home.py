"""The folder that `DFS_HOME` names, as clients and daemons see it."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dfswire.cluster.formats import read_json
from dfswire.cluster.settings import FORMAT_VERSION, Settings
from dfswire.errors import NotRunning

if TYPE_CHECKING:
    from dfswire.cluster.presence import Presence

NAMENODE = "namenode"
SCHEDULER = "scheduler"
WEB = "web"
SETTINGS_FILE = "cluster.json"
TOKEN_FILE = "token"
LOG_FILE = "log"


def default_folder() -> Path:
    if chosen := os.environ.get("DFS_HOME"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/minidfs"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "minidfs"


class ClusterHome:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = default_folder() if folder is None else Path(folder).absolute()
        try:
            self.settings = read_json(self.folder / SETTINGS_FILE, Settings, FORMAT_VERSION)
        except (FileNotFoundError, NotADirectoryError):
            raise NotRunning(
                f"there is no cluster in {self.folder}; start one with `dfs cluster up`"
            ) from None
        self.token = (self.folder / TOKEN_FILE).read_text().strip()
        self.timers = self.settings.timers

    def daemons(self) -> list[str]:
        """Those that store and compute. `web` only looks on, and outlives any fault in them."""
        return [NAMENODE, SCHEDULER, *(node.name for node in self.settings.nodes)]

    def folder_of(self, daemon: str) -> Path:
        is_node = daemon not in (NAMENODE, SCHEDULER, WEB)
        return self.folder / (f"nodes/{daemon}" if is_node else daemon)

    def find(self, daemon: str) -> "Presence | None":
        from dfswire.cluster import presence  # It needs POSIX, which local jobs must not.

        return presence.find(self.folder_of(daemon))

    def is_down(self) -> bool:
        return not any(map(self.find, self.daemons()))

    def not_running(self, daemon: str) -> NotRunning:
        if self.is_down():
            return NotRunning(
                f"the cluster in {self.folder} is stopped; start it with `dfs cluster up`"
            )
        return NotRunning(f"{daemon} is not running; start it with `dfs cluster start {daemon}`")
