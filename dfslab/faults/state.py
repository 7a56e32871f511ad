"""Which faults are on. They are kept in one small file, which the seams read before each act."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from dfswire.cluster.home import ClusterHome
from dfswire.cluster.settings import NodeSettings
from dfswire.messages import Message

FAULTS_FILE = "faults.json"
POLL_S = 0.01

DiskFault = Literal["full", "failing", "lying"]
"""A lying disk says that it has synced, and has not."""

Link = tuple[str, str]
"""Whom bytes come from and whom they go to, whichever of the two opened the connection."""


class UplinkLimit(Message, frozen=True):
    bytes_per_s: int
    rack_of: dict[str, str]

    def applies_to(self, link: Link) -> bool:
        """Clients, the NameNode and the scheduler are on no rack."""
        racks = {self.rack_of.get(end) for end in link}
        return len(racks) == 2 and None not in racks


class Stoppage(Message, frozen=True):
    since_s: float | None = None
    """When the clocks were stopped, by the machine's monotonic clock, if they are stopped now."""
    earlier_s: float = 0
    """How long they have stood still before."""


class Faults(Message, frozen=True):
    disks: dict[str, DiskFault] = msgspec.field(default_factory=dict)
    disk_delays_s: dict[str, float] = msgspec.field(default_factory=dict)
    cut_links: frozenset[Link] = frozenset()
    noisy_links: frozenset[Link] = frozenset()
    uplink: UplinkLimit | None = None
    stoppage: Stoppage = Stoppage()


@dataclass(frozen=True)
class Switchboard:
    """Turns faults on and off. Any process may read it, but only one thread switches at a time."""

    cluster_folder: Path

    def read(self) -> Faults:
        try:
            content = (self.cluster_folder / FAULTS_FILE).read_bytes()
        except FileNotFoundError:
            return Faults()
        return msgspec.json.decode(content, type=Faults)

    def break_disk(self, node: str, fault: DiskFault) -> None:
        faults = self.read()
        self._write(replace(faults, disks={**faults.disks, node: fault}))

    def slow_disk(self, node: str, delay_s: float = 86_400) -> None:
        """Delay each read, write and sync. By default they hang until `heal`."""
        faults = self.read()
        self._write(replace(faults, disk_delays_s={**faults.disk_delays_s, node: delay_s}))

    def restore_disk_speed(self, node: str) -> None:
        faults = self.read()
        delays_s = {name: s for name, s in faults.disk_delays_s.items() if name != node}
        self._write(replace(faults, disk_delays_s=delays_s))

    def cut(self, source: str, destination: str, *, one_way: bool = False) -> None:
        faults = self.read()
        links = self._links(source, destination)
        if not one_way:
            links |= self._links(destination, source)
        self._write(replace(faults, cut_links=faults.cut_links | links))

    def flip_bits(self, source: str, destination: str) -> None:
        """Spoil one bit in each piece of bulk data that goes this way."""
        faults = self.read()
        self._write(
            replace(faults, noisy_links=faults.noisy_links | self._links(source, destination))
        )

    def limit_uplink(self, nodes: Iterable[NodeSettings], bytes_per_s: int) -> None:
        """All traffic between nodes of different racks shares this rate."""
        limit = UplinkLimit(bytes_per_s, {node.name: node.rack for node in nodes})
        self._write(replace(self.read(), uplink=limit))

    @contextmanager
    def clocks_stopped(self) -> Iterator[None]:
        """Meanwhile no time passes for the NameNode and the scheduler."""
        since_s, earlier_s = time.monotonic(), self.read().stoppage.earlier_s
        self._write(replace(self.read(), stoppage=Stoppage(since_s, earlier_s)))
        try:
            yield
        finally:
            stoppage = Stoppage(None, earlier_s + time.monotonic() - since_s)
            self._write(replace(self.read(), stoppage=stoppage))

    def heal(self) -> None:
        self._write(Faults(stoppage=self.read().stoppage))

    def wait_while(self, holds: Callable[[Faults], bool], limit_s: float) -> bool:
        """Returns whether the fault ended in time."""
        give_up_at = time.monotonic() + limit_s
        while holds(self.read()):
            if time.monotonic() >= give_up_at:
                return False
            time.sleep(POLL_S)
        return True

    def _links(self, source: str, destination: str) -> set[Link]:
        """A kind, such as `namenode`, stands for each daemon of it."""
        home = ClusterHome(self.cluster_folder)
        return set(product(home.names_for(source), home.names_for(destination)))

    def _write(self, faults: Faults) -> None:
        draft = self.cluster_folder / f"{FAULTS_FILE}.new"
        draft.write_bytes(msgspec.json.encode(faults))
        draft.replace(self.cluster_folder / FAULTS_FILE)
