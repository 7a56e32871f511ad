"""`machine.toml`: this machine's part in a cluster that spans several.

Where this file exists, every connection is TLS. Where it does not, daemons listen on loopback only.
So no setting can put the token or the data on a network unencrypted.
"""

import socket
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from dfswire.errors import BadRequest, Unreachable
from dfswire.messages import Message

MACHINE_FILE = "machine.toml"
DEFAULT_PORT = 9820

HOST_PATTERN = r"[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*"
Host = Annotated[str, Meta(pattern=rf"\A{HOST_PATTERN}\Z")]
"""A name, or an IPv4 address."""
Port = Annotated[int, Meta(ge=1, le=65_000)]


class Machine(Message, frozen=True, forbid_unknown_fields=True):
    master: Host
    """How the others reach the machine that runs the NameNode, the scheduler and the web page."""
    port: Port = DEFAULT_PORT
    """The NameNode's. The scheduler and the web page take the next two."""
    is_master: bool = False
    advertise: Host | None = None
    """How the others reach this machine. By default, its address on the way to the master."""
    listen: Host | None = None
    """By default, the advertised address."""
    node_port: Port | None = None
    """Of this machine's first chunkserver. By default, the one after the master's."""
    slots: Annotated[int, Meta(ge=1, le=1024)] = 1

    def advertised_host(self) -> str:
        if self.is_master or self.advertise:
            return self.advertise or self.master
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            try:
                probe.connect((self.master, self.port))  # It picks a route, and sends nothing.
            except OSError as error:
                raise Unreachable(
                    f"there is no route to {self.master} ({error.strerror})"
                ) from None
            return str(probe.getsockname()[0])


def read_machine(path: Path) -> Machine | None:
    if not path.exists():
        return None
    try:
        return msgspec.toml.decode(path.read_bytes().decode("utf-8-sig"), type=Machine)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"cannot read this file: {error}", str(path)) from None
