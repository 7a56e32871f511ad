"""Launching daemons, and waiting until they are of use."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from dfslab.local import processes
from dfswire.cluster.home import LOG_FILE, NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import DfsError, NotRunning, TryAgain
from dfswire.messages.admin import PING, GetReport
from dfswire.rpc.client import Caller, pauses
from mrclient.files.filesystem import require_running
from mrclient.terminal import STOP_SIGNALS

START_TIMEOUT_S = 300


def launch(home: ClusterHome, seams: str, daemons: list[str]) -> dict[str, int]:
    """Returns the pid of each."""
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


class LogTail:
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


def await_listening(home: ClusterHome, daemon: str, pid: int) -> None:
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
            if (home.is_master and NAMENODE not in urls) or _have_met(caller, urls):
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
    return all(node in ready for node in urls.items() if node[0] not in (NAMENODE, SCHEDULER))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


@contextmanager
def interrupts_deferred() -> Iterator[None]:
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
