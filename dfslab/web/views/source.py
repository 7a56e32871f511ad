"""All that the dashboard needs of a cluster, and the live cluster that provides it."""

import time
from typing import Protocol

from dfslab.local.status import daemon_status
from dfswire.cluster.home import MASTERS, ClusterHome, kind_of
from dfswire.cluster.settings import Settings
from dfswire.errors import NotRunning
from dfswire.messages import Reply, Request
from dfswire.rpc.client import Caller

PATIENCE_S = 2


class ClusterSource(Protocol):
    """A cluster as the dashboard sees it, be it real or simulated."""

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        """Asks once. Raises `NotRunning` or `TryAgain` if the daemon is away."""

    def process(self, daemon: str) -> str:
        """running, paused, stopped or elsewhere; empty if it is unknown. Of a kind, the best."""

    def settings(self) -> Settings: ...

    def now(self) -> float:
        """By the clock that the events' times are read from."""


class LiveSource:
    """The `ClusterSource` of a running cluster."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        # A paused daemon would keep every frame waiting.
        if (state := self.process(daemon)) in ("paused", "stopped"):
            raise NotRunning(f"{daemon} is {state}")
        return self._caller.ask(daemon, request, retry_s=0, timeout_s=PATIENCE_S)

    def process(self, daemon: str) -> str:
        home, kind = self._caller.home, kind_of(daemon)
        if kind in MASTERS and daemon not in (kind, *home.names_for(kind)):
            return ""
        return daemon_status(home, daemon).process

    def settings(self) -> Settings:
        return ClusterHome(self._caller.home.folder).settings  # Afresh, since nodes can be added.

    def now(self) -> float:
        return time.time()
