"""One start of some daemons, seen from the command: it runs `launcher.py`, and learns who died."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from dfslab.local import processes
from dfswire.cluster.home import LOG_FILE, ClusterHome
from dfswire.errors import DfsError, NotRunning
from dfswire.rpc.client import pauses

START_TIMEOUT_S = 300

Fork = Callable[[list[str]], list[int]]
"""Starts these daemons, and returns the pid of each."""


def launcher_words(home: ClusterHome) -> list[str]:
    """What is on the command line of each daemon that was launched for this cluster."""
    return ["-m", "dfslab.local.launcher", str(home.folder), home.settings.cluster_id]


class Launch:
    """Starts those of the daemons that are stopped, and waits until each listens or has died."""

    def __init__(self, home: ClusterHome, fork: Fork, daemons: list[str]) -> None:
        self._home = home
        stopped = [daemon for daemon in daemons if not home.find(daemon)]
        self._logs = {daemon: _LogTail(home, daemon) for daemon in daemons}
        for daemon in stopped:
            home.folder_of(daemon).mkdir(0o700, parents=True, exist_ok=True)
        self.pids = dict(zip(stopped, fork(stopped), strict=True)) if stopped else {}
        for daemon, pid in self.pids.items():
            _await_listening(home, daemon, pid)

    def deaths(self) -> dict[str, str]:
        """For each daemon that is not running by now, a sentence that says why."""
        dead = [daemon for daemon in self._logs if not self._home.find(daemon)]
        # A daemon that fails gives up its address first, and logs the reason last.
        dying = (processes.process_of(self.pids[name]) for name in dead if name in self.pids)
        processes.all_leave([process for process in dying if process], "running")
        return {name: f"{name} did not start: {self._logs[name].cause_of_death()}" for name in dead}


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


def run_launcher(home: ClusterHome, seams: str, daemons: list[str]) -> list[int]:
    # -P, because the user may have a scheduler.py of their own in the current folder.
    launcher = subprocess.run(
        [sys.executable, "-P", *launcher_words(home), seams, *daemons],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if launcher.returncode:
        raise DfsError(f"the daemons cannot be started: {_last_line(launcher.stderr)}")
    return list(map(int, launcher.stdout.split()))


def _await_listening(home: ClusterHome, daemon: str, pid: int) -> None:
    process = processes.process_of(pid)
    for _ in pauses(START_TIMEOUT_S):
        if home.find(daemon) or processes.state_of(process) == "stopped":
            return
    raise NotRunning(f"{daemon} is still not listening; see {home.folder_of(daemon) / LOG_FILE}")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
