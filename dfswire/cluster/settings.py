"""The cluster file, `cluster.json`: what a cluster is made of and how patient it is."""

from typing import Annotated

from msgspec import Meta

from dfswire.messages import Count, Message, Name
from dfswire.text import MIB

FORMAT_VERSION = 1
Seconds = Annotated[float, Meta(gt=0)]


class Timers(Message, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    heartbeat_s: Seconds = 1
    stale_s: Seconds = 3
    """A node silent for this long gets no new work, and readers try it last."""
    dead_s: Seconds = 10
    """A node silent for this long is given up: its chunks are copied, its tasks run again."""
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
    name: Name
    rack: Name


class Settings(Message, frozen=True, forbid_unknown_fields=True):
    format: int
    cluster_id: Name
    chunk_size: Count
    replication: Count
    nodes: tuple[NodeSettings, ...]
    timers: Timers = Timers()
    copy_bytes_per_s: Annotated[int, Meta(gt=0)] = 100 * MIB
    """The most that one node pulls for repair and balancing."""
    temporary: bool = False
    """Its data is about to be thrown away, so the dashboard may offer to destroy some."""
