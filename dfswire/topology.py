"""Racks and nodes, and how near one node is to another."""

from collections.abc import Container
from itertools import count
from typing import Literal

from dfswire.messages import Message, Name

RACK_PATTERN = r"r[1-9][0-9]{0,3}"

Locality = Literal["node", "rack", "remote"]
NEAREST_FIRST: tuple[Locality, ...] = ("node", "rack", "remote")


class Peer(Message, frozen=True):
    """A daemon, and where it listens just now. Its name is its identity; the URL may change."""

    name: Name
    url: str
    rack: str = ""


def locality(one: Peer, other: Peer) -> Locality:
    if one.name == other.name:
        return "node"
    return "rack" if one.rack == other.rack else "remote"


def next_node_name(rack: str, taken: Container[str]) -> str:
    return next(name for number in count(1) if (name := f"{rack}n{number}") not in taken)
