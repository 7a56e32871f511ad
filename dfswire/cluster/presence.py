"""Which daemon is running where, told by file locks.

The kernel drops a lock when its process ends, however it ends. So a locked `address.json` is
current, and an unlocked one is never believed: its pid may by now be another program's, and its
port that of a stranger who must not be sent the token.
"""

import fcntl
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
    pid: int
    url: str


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    with open(folder / LOCK_FILE, "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            other = find(folder)
            who = f"another daemon (pid {other.pid})" if other else "another process"
            raise Busy(f"{who} is using this folder; stop it first", str(folder)) from None
        yield


@contextmanager
def announce(folder: Path, url: str) -> Iterator[None]:
    draft = folder / f"{ADDRESS_FILE}.new"
    with open(draft, "wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(msgspec.json.encode(Presence(os.getpid(), url)))
        draft.replace(folder / ADDRESS_FILE)
        yield


def find(folder: Path) -> Presence | None:
    try:
        with open(folder / ADDRESS_FILE, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return msgspec.json.decode(file.read(), type=Presence)
    except FileNotFoundError:
        pass
    return None
