"""What a new cluster is made of: its racks, its nodes and its defaults."""

import re
import secrets
from collections import Counter

from dfswire.cluster.home import (
    ClusterHome,
)
from dfswire.cluster.settings import FORMAT_VERSION, NodeSettings, Settings, Timers
from dfswire.errors import BadRequest
from dfswire.limits import check_chunk_size, check_replication
from dfswire.text import MIB, count_of
from dfswire.topology import RACK_PATTERN

DEFAULT_RACKS = 3
DEFAULT_NODES_PER_RACK = 2
DEFAULT_CHUNK_BYTES = 64 * MIB
DEFAULT_REPLICATION = 3
MAX_NODES = 200


def node_layout(racks: int, nodes_per_rack: int) -> tuple[NodeSettings, ...]:
    check_node_count(racks * nodes_per_rack)
    return tuple(
        NodeSettings(f"r{rack}n{node}", f"r{rack}")
        for rack in range(1, racks + 1)
        for node in range(1, nodes_per_rack + 1)
    )


def rack_named(text: str) -> str:
    rack = f"r{text}" if text.isdecimal() else text
    if not re.fullmatch(RACK_PATTERN, rack):
        raise BadRequest(f"racks are called r1, r2 and so on, not {text!r}")
    return rack


def check_node_count(count: int) -> None:
    if not 1 <= count <= MAX_NODES:
        raise BadRequest(f"a local cluster has from 1 to {MAX_NODES} nodes, not {count}")


def new_settings(
    racks: int | None = None,
    nodes_per_rack: int | None = None,
    chunk_size: int | None = None,
    replication: int | None = None,
    timers: Timers | None = None,
) -> Settings:
    settings = Settings(
        FORMAT_VERSION,
        cluster_id=secrets.token_hex(8),
        chunk_size=DEFAULT_CHUNK_BYTES if chunk_size is None else chunk_size,
        replication=DEFAULT_REPLICATION if replication is None else replication,
        nodes=node_layout(racks or DEFAULT_RACKS, nodes_per_rack or DEFAULT_NODES_PER_RACK),
        timers=timers or Timers(),
    )
    check_chunk_size(settings.chunk_size)
    check_replication(settings.replication)
    return settings


def shape_of(settings: Settings) -> str:
    racks = {node.rack for node in settings.nodes}
    return f"{count_of(len(settings.nodes), 'node')} on {count_of(len(racks), 'rack')}"


def check_shape(home: ClusterHome, racks: int | None, nodes_per_rack: int | None) -> None:
    """Asking for another shape must not quietly give the one that is there."""
    sizes = Counter(node.rack for node in home.settings.nodes)
    if racks not in (None, len(sizes)) or any(
        nodes_per_rack not in (None, n) for n in sizes.values()
    ):
        raise BadRequest(
            f"this cluster has {shape_of(home.settings)}; grow it with `dfs cluster add`, "
            "or set DFS_HOME to make another",
            str(home.folder),
        )
