"""`addresses.json`: where the NameNodes of a cluster of several machines are, as last heard.

The truth is the roster in the edit log. Each reply of a NameNode or a scheduler carries a copy in a
header, and whoever finds that newer than its own stores it for all the processes of its machine.
So anyone who has spoken to the cluster since a machine took a seat can find that machine.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dfswire.cluster.formats import read_json, write_json
from dfswire.cluster.settings import MACHINE_FILE, Machine
from dfswire.errors import Damaged
from dfswire.messages import Message
from dfswire.messages.namenodes import FIRST_MACHINE, Addresses, Seat
from dfswire.platform.locks import lock

FORMAT_VERSION = 1
ADDRESSES_FILE = "addresses.json"


class _Stored(Message, frozen=True):
    """The file."""

    format: int
    addresses: Addresses
    first: tuple[str, int]
    """`master` and `port`, as `machine.toml` had them then. If those are edited, they win."""


class AddressBook:
    """The newest addresses that any process of this machine has heard. Threads may share it."""

    def __init__(self, folder: Path, machine: Machine) -> None:
        self._file = folder / ADDRESSES_FILE
        self._first = machine.master, machine.port
        self._known = Addresses((Seat("nn1", host=machine.master, port=machine.port),))
        self._file_stamp = (0, 0)
        self._last_header = ""

    def read(self) -> Addresses:
        """A file that is missing or damaged is written again at the next reply."""
        with suppress(FileNotFoundError, Damaged):
            status = self._file.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns)) != self._file_stamp:
                stored = self._read_file()
                self._known = max(stored, self._known, key=lambda addresses: addresses.version)
                self._file_stamp = stamp
        return self._known

    def learn(self, heard: Addresses) -> None:
        if heard.version <= self.read().version:
            return
        # Other processes may be learning too. If the disk takes no writes, this one still knows.
        with suppress(OSError), open(self._file.with_name(MACHINE_FILE), "rb") as turnstile:
            lock(turnstile.fileno())
            if heard.version > self.read().version:
                write_json(self._file, _Stored(FORMAT_VERSION, heard, self._first))
        self._known = max(self._known, heard, key=lambda addresses: addresses.version)

    def as_header(self) -> str:
        return msgspec.json.encode(self.read()).decode()

    def learn_from_header(self, header: str) -> None:
        if header and header != self._last_header:
            self.learn(msgspec.json.decode(header, type=Addresses))
            self._last_header = header

    def _read_file(self) -> Addresses:
        stored = read_json(self._file, _Stored, FORMAT_VERSION)
        if stored.first == self._first:
            return stored.addresses
        host, port = self._first
        seats = (
            replace(seat, host=host, port=port) if seat.machine == FIRST_MACHINE else seat
            for seat in stored.addresses.seats
        )
        return replace(stored.addresses, seats=tuple(seats))
