"""Signalling daemons, and the tasks below them, and waiting until it has taken effect."""

import signal
from collections.abc import Iterable
from contextlib import suppress

import psutil

from dfswire.errors import DfsError
from dfswire.rpc.client import pauses

GRACE_S = 5


def process_of(pid: int) -> psutil.Process | None:
    """A `Process` remembers its start time, so it never signals a later owner of its pid."""
    try:
        return psutil.Process(pid)
    except psutil.NoSuchProcess:
        return None


def started_with(words: list[str]) -> list[psutil.Process]:
    """The processes whose command lines have these words, one after another."""
    wanted = "\0".join(["", *words, ""])
    commands = {p: p.info["cmdline"] or () for p in psutil.process_iter(["cmdline"])}
    return [process for process, command in commands.items() if wanted in "\0".join(command)]


def state_of(process: psutil.Process | None) -> str:
    try:
        status = process.status() if process and process.is_running() else psutil.STATUS_DEAD
        # A process shows as a zombie once its first thread has gone. The rest still hold its locks.
        if process and status == psutil.STATUS_ZOMBIE and process.num_threads() > 1:
            return "running"
    except psutil.NoSuchProcess:
        return "stopped"
    if status in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE):
        return "stopped"
    return "paused" if status == psutil.STATUS_STOPPED else "running"


def with_descendants(daemons: list[psutil.Process]) -> list[psutil.Process]:
    everyone = list(daemons)
    for daemon in daemons:
        with suppress(psutil.NoSuchProcess):
            everyone += daemon.children(recursive=True)
    return everyone


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def all_leave(processes: list[psutil.Process], *states: str) -> bool:
    return any(all(state_of(p) not in states for p in processes) for _ in pauses(GRACE_S))


def end(daemons: list[psutil.Process], number: signal.Signals) -> None:
    """Tasks end by themselves when their daemon does. Whatever lingers is killed."""
    everyone = with_descendants(daemons)
    send(daemons, number)
    send(everyone, signal.SIGCONT)
    if not all_leave(everyone, "running", "paused"):
        send(everyone, signal.SIGKILL)
        if not all_leave(everyone, "running", "paused"):
            stuck = [str(p.pid) for p in everyone if state_of(p) != "stopped"]
            raise DfsError(f"process {', '.join(stuck)} will not die; is a disk hanging?")


def pause(daemons: list[psutil.Process]) -> None:
    """A frozen machine runs no tasks either. The daemons go first, so that they start no more."""
    send(daemons, signal.SIGSTOP)
    all_leave(daemons, "running")
    send(with_descendants(daemons), signal.SIGSTOP)


def resume(daemons: list[psutil.Process]) -> None:
    send(with_descendants(daemons), signal.SIGCONT)
