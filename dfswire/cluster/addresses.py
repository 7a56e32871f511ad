"""`addresses.json`: where the NameNodes of a cluster of several machines are, as last heard.

The truth is the roster in the edit log. Each reply of a NameNode or a scheduler carries a copy in a
header, and whoever finds that newer than its own stores it for all the processes of its machine.
So anyone who has spoken to the cluster since a machine took a seat can find that machine.
"""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dfswire.cluster.formats import read_json, write_json
from dfswire.cluster.settings import MACHINE_FILE, Machine
from dfswire.errors import Damaged, Incompatible
from dfswire.messages import Message
from dfswire.messages.namenodes import FIRST_MACHINE, NEVER_HEARD, Addresses, Seat
from dfswire.platform.locks import lock

FORMAT_VERSION = 1
ADDRESSES_FILE = "addresses.json"


class _Stored(Message, frozen=True):
    """The file."""

    format: int
    addresses: Addresses
    first: tuple[str, int]
    """`master` and `port`, as `machine.toml` had them then. If those are edited, they win."""
    checksum: int
    """Without it, a flipped bit could raise the version so high that no news would count."""


class AddressBook:
    """The newest addresses that any process of this machine has heard. Threads may share it."""

    def __init__(self, folder: Path, machine: Machine) -> None:
        self._file = folder / ADDRESSES_FILE
        self._first = machine.master, machine.port
        self._known = Addresses((Seat("nn1", host=machine.master, port=machine.port),))
        self._cached: tuple[object, Addresses | None] = None, None

    def read(self) -> Addresses:
        self._keep_newer(self._read_file())
        return self._known

    def learn(self, heard: Addresses) -> None:
        """Store them if they are newer than the file, or if that is missing or damaged."""
        if not self._is_news(heard):
            return
        self._keep_newer(heard)
        # Other processes may be learning too. If the disk takes no writes, this one still knows.
        with suppress(OSError), open(self._file.with_name(MACHINE_FILE), "rb") as turnstile:
            lock(turnstile.fileno())
            if self._is_news(known := self._known):
                checksum = _checksum(known, self._first)
                write_json(self._file, _Stored(FORMAT_VERSION, known, self._first, checksum))

    def as_header(self) -> str:
        return msgspec.json.encode(self.read()).decode()

    def learn_from_header(self, header: str) -> None:
        if header:
            self.learn(msgspec.json.decode(header, type=Addresses))

    def _keep_newer(self, other: Addresses | None) -> None:
        if other and other.version > self._known.version:
            self._known = other

    def _is_news(self, heard: Addresses) -> bool:
        stored = self._read_file()
        return heard.version > (stored.version if stored else NEVER_HEARD)

    def _read_file(self) -> Addresses | None:
        """Every request comes here, so the file is decoded only when it has changed."""
        try:
            status = self._file.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._cached[0]:
                self._cached = stamp, self._checked(read_json(self._file, _Stored, FORMAT_VERSION))
        except (FileNotFoundError, Damaged, Incompatible):
            return None
        return self._cached[1]

    def _checked(self, stored: _Stored) -> Addresses | None:
        if stored.checksum != _checksum(stored.addresses, stored.first):
            return None
        if stored.first == self._first:
            return stored.addresses
        host, port = self._first
        seats = (
            replace(seat, host=host, port=port) if seat.machine == FIRST_MACHINE else seat
            for seat in stored.addresses.seats
        )
        return replace(stored.addresses, seats=tuple(seats))


def _checksum(addresses: Addresses, first: tuple[str, int]) -> int:
    return zlib.crc32(msgspec.json.encode((addresses, first)))
