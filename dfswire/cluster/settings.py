"""The settings: `cluster.json`, and `machine.toml` if the cluster spans machines."""

import socket
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from dfswire.errors import BadRequest, Unreachable
from dfswire.limits import MAX_SLOTS
from dfswire.messages import Count, Message, Name
from dfswire.messages.namenodes import NameNodeCount
from dfswire.text import MIB

FORMAT_VERSION = 2
"""In format 1, the metadata has yet to be upgraded for several NameNodes."""
MACHINE_FILE = "machine.toml"
DEFAULT_PORT = 9820

HOST_PATTERN = r"[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*"
Host = Annotated[str, Meta(pattern=rf"\A{HOST_PATTERN}\Z")]
"""A name, or an IPv4 address."""
Port = Annotated[int, Meta(ge=1, le=65_000)]
Seconds = Annotated[float, Meta(gt=0)]


class Timers(Message, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How often a cluster does things, and how patient it is."""

    heartbeat_s: Seconds = 1
    stale_s: Seconds = 3
    """A node silent for this long gets no new work, and readers try it last."""
    dead_s: Seconds = 10
    """A node silent for this long is given up: its chunks are copied, its tasks run again."""
    election_s: Seconds = 1
    """When the active NameNode has been silent for this long, or a little more, another stands."""
    checkpoint_s: Seconds = 600
    """How often the NameNodes make checkpoints, and compare them."""
    vacant_s: Seconds = 600
    """A NameNode's machine that is silent for this long is not just rebooting, and loses its seat
    to any other that asks. One that has just joined gets the seat after `dead_s`."""
    stall_s: Seconds = 10
    """How long an open connection may carry nothing before the peer is suspected."""
    retry_s: Seconds = 60
    """How long a client keeps trying before it gives up."""
    lease_s: Seconds = 30
    """How long a silent writer keeps its open file."""
    trash_s: Seconds = 24 * 3600
    scrub_pause_s: Seconds = 10
    """The rest between two passes of the scrubber."""
    locality_wait_s: Seconds = 3
    """How long a map task waits for a slot near its data."""


class NodeSettings(Message, frozen=True):
    """One chunkserver of this machine."""

    name: Name
    rack: Name


class Settings(Message, frozen=True, forbid_unknown_fields=True):
    """`cluster.json`: what a cluster is made of, and its defaults for new files."""

    format: int
    cluster_id: Name
    chunk_size: Count
    replication: Count
    nodes: tuple[NodeSettings, ...]
    timers: Timers = Timers()
    copy_bytes_per_s: Annotated[int, Meta(gt=0)] = 100 * MIB
    """The most that one node pulls for repair and balancing."""
    namenodes: NameNodeCount = 3
    temporary: bool = False
    """Its data is about to be thrown away, so the dashboard may offer to destroy some."""


class Machine(Message, frozen=True, forbid_unknown_fields=True):
    """`machine.toml`: this machine's part in a cluster that spans several.

    Where this file exists, every connection is TLS. Where it does not, daemons listen on loopback
    only. So no setting can put the token or the data on a network unencrypted.
    """

    master: Host
    """How to reach the first machine, which tells of the others. See `addresses.py`."""
    port: Port = DEFAULT_PORT
    """The first machine's NameNode's. The scheduler and the web page take the next two."""
    is_master: bool = False
    """Whether this is the first machine."""
    advertise: Host | None = None
    """How the others reach this machine. By default, its address on the way to them."""
    listen: Host | None = None
    """By default, the advertised address."""
    namenode_port: Port | None = None
    """Of a NameNode on this machine. By default `port`, or another that was free."""
    node_port: Port | None = None
    """Of this machine's first chunkserver. By default, `port` + 3."""
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)] = 1
    task_memory_mb: Annotated[int, Meta(ge=1)] | None = None
    """The most that a user's task gets, whatever its job asks. By default, a slot's share."""
    user_scratch_mb: Annotated[int, Meta(ge=1)] | None = None
    """The most that one user's tasks keep on a node's disk. By default, a share of what is free."""
    hidden_from_tasks: tuple[Annotated[str, Meta(pattern=r"\A/")], ...] | None = None
    """Files and folders that users' tasks must not see, though they lie in what a sandbox shows."""
    user: Name | None = None
    """Whose join file this was set up with, if not the administrator's. It names the home folder;
    what the caller may do depends on the token alone."""

    def advertised_host(self, *others: str) -> str:
        """`others` are hosts of the cluster, since the first machine's name may be gone with it."""
        if self.is_master or self.advertise:
            return self.advertise or self.master
        for host in (*others, self.master):
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                try:
                    probe.connect((host, self.port))  # It picks a route, and sends nothing.
                    return str(probe.getsockname()[0])
                except OSError as error:
                    reason = error.strerror
        raise Unreachable(f"there is no route to {self.master} ({reason})")


def read_machine(path: Path) -> Machine | None:
    if not path.exists():
        return None
    try:
        return msgspec.toml.decode(path.read_bytes().decode("utf-8-sig"), type=Machine)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"cannot read this file: {error}", str(path)) from None
