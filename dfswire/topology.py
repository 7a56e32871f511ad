"""Racks and nodes, and how near one node is to another."""

from typing import Literal

from dfswire.messages import Message, Name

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
