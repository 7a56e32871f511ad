"""Which daemon is running where, told by file locks.

The kernel drops a lock when its process ends, however it ends. So a locked `address.json` is
current, and an unlocked one is never believed: its pid may by now be another program's, and its
port that of a stranger who must not be sent the token.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from dfswire.errors import Busy
from dfswire.messages import Message

LOCK_FILE = "lock"
ADDRESS_FILE = "address.json"


class Presence(Message, frozen=True):
    """`address.json`: a running daemon's process, and where it listens."""

    pid: int
    url: str


def lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> None:
    """Lock a file until it is closed. Without `wait`, a taken lock is a `BlockingIOError`."""
    import fcntl  # Windows has none, and imports this module for what needs no cluster.

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    """Hold a daemon's folder, so that no second daemon can start on it."""
    with open(folder / LOCK_FILE, "ab") as file:
        try:
            lock(file.fileno(), wait=False)
        except BlockingIOError:
            other = find(folder)
            who = f"another daemon (pid {other.pid})" if other else "another process"
            raise Busy(f"{who} is using this folder; stop it first", str(folder)) from None
        yield


@contextmanager
def announce(folder: Path, url: str) -> Iterator[None]:
    """Keep `address.json` written and locked, so that `find` finds this process."""
    draft = folder / f"{ADDRESS_FILE}.new"
    with open(draft, "wb", buffering=0) as file:
        lock(file.fileno())
        file.write(msgspec.json.encode(Presence(os.getpid(), url)))
        draft.replace(folder / ADDRESS_FILE)
        yield


def find(folder: Path) -> Presence | None:
    try:
        with open(folder / ADDRESS_FILE, "rb") as file:
            try:
                lock(file.fileno(), shared=True, wait=False)
            except BlockingIOError:
                return msgspec.json.decode(file.read(), type=Presence)
    except FileNotFoundError:
        pass
    return None
