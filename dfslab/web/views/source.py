"""All that the dashboard needs of a cluster, and the live cluster that provides it."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Protocol

from dfslab.local.status import daemon_status, is_wiped
from dfswire.cluster.home import MASTERS, NAMENODE, ClusterHome, kind_of
from dfswire.cluster.settings import Settings
from dfswire.errors import NotRunning, Standby, Unauthorized, Unreachable
from dfswire.messages import Reply, Request
from dfswire.rpc.client import Caller

PATIENCE_S = 2
GLANCE_S = 0.5
"""How long a frame waits for one NameNode of several."""
HALTED = ("stopped", "paused", "wiped")


class ClusterSource(Protocol):
    """A cluster as the dashboard sees it, be it real or simulated."""

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        """Asks once. A kind stands for its active one. `NotRunning` or `TryAgain` if it is away."""

    def process(self, daemon: str) -> str:
        """running, elsewhere, or one of `HALTED`; empty if it is unknown. Of a kind, the best."""

    def settings(self) -> Settings: ...

    def now(self) -> float:
        """By the clock that the events' times are read from."""


class LiveSource:
    """The `ClusterSource` of a running cluster. It does not wait for a daemon that is frozen."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._overdue: dict[str, Future[Any]] = {}
        """For each NameNode that has not answered in time, the latest question to it."""

    def ask(self, daemon: str, request: Request[Reply]) -> Reply:
        states = {name: self.process(name) for name in self._caller.home.names_for(daemon)}
        awake = [name for name, state in states.items() if state not in HALTED]
        if not awake:
            raise NotRunning(f"{daemon} is {self.process(daemon)}")
        if daemon != NAMENODE and kind_of(daemon) == NAMENODE:
            return self._glance_at(daemon, request)
        # Left to itself, the caller would wait on a paused one all through the election.
        for name in awake if "paused" in states.values() else [daemon]:
            with suppress(Standby, Unreachable, NotRunning):
                return self._ask_once(name, request)
        # The caller's own words would advise starting the one that was killed on purpose.
        kind = "NameNode" if daemon == NAMENODE else daemon
        raise Unreachable(f"No active {kind} answers at this moment.")

    def process(self, daemon: str) -> str:
        home, kind = self._caller.home, kind_of(daemon)
        if kind in MASTERS and daemon not in (kind, *home.names_for(kind)):
            return ""
        return "wiped" if is_wiped(home, daemon) else daemon_status(home, daemon).process

    def settings(self) -> Settings:
        return ClusterHome(self._caller.home.folder).settings  # Afresh, since nodes can be added.

    def now(self) -> float:
        return time.time()

    def _ask_once(self, daemon: str, request: Request[Reply]) -> Reply:
        return self._caller.ask(daemon, request, retry_s=0, timeout_s=PATIENCE_S)

    def _glance_at(self, namenode: str, request: Request[Reply]) -> Reply:
        """One frozen on another machine holds up one frame. It is then asked on the side."""
        earlier = self._overdue.get(namenode)
        if earlier is None or earlier.done():
            thread = ThreadPoolExecutor(1)
            self._overdue[namenode] = asked = thread.submit(self._ask_once, namenode, request)
            thread.shutdown(wait=False)
            if wait([asked], 0 if earlier and earlier.exception() else GLANCE_S).done:
                self._overdue.pop(namenode, None)
                with suppress(Unauthorized):  # A lost machine's address may be a stranger's.
                    return asked.result()
        raise Unreachable(f"{namenode} does not answer")
