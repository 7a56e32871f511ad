"""A chunkserver's folder, and the label that says whose it is.

The label keeps a node from starting on another cluster's replicas. It holds nothing that cannot be
worked out again, so one that is lost or damaged is written anew.
"""

import json
import logging
import os
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import xxhash
from msgspec.structs import asdict, replace

from chunkserver.storage.disk import INCOMING_FOLDER, JOBS_FOLDER
from dfswire.cluster.formats import check_cluster, read_json, write_json
from dfswire.errors import Damaged, Incompatible
from dfswire.messages import Message
from dfswire.platform import fsync
from dfswire.replicas import layout

log = logging.getLogger(__name__)

LABEL_FILE = "node.json"
SUBFOLDERS = layout.REPLICAS_FOLDER, INCOMING_FOLDER, JOBS_FOLDER
REPLICAS_ASKED = 1000
"""Without a label, so many replicas are enough to tell whose a folder is."""


class _Label(Message, frozen=True):
    """What `node.json` holds: whose folder this is."""

    format: int
    cluster_id: str
    node: str
    checksum: str | None = None
    """It tells a damaged label from another's. A label may lack it, and is then believed."""

    def with_checksum(self) -> "_Label":
        fields = f"{self.format} {self.cluster_id} {self.node}".encode()
        return replace(self, checksum=xxhash.xxh3_64_hexdigest(fields))


def is_whole(folder: Path) -> bool:
    return all(os.path.exists(f"{folder}/{name}") for name in (LABEL_FILE, *SUBFOLDERS))


def claim_folder(folder: Path, cluster_id: str, node: str) -> None:
    """Check that a folder is this node's, or no one's, and make whatever it lacks."""
    label_file = folder / LABEL_FILE
    ours = _Label(layout.FORMAT_VERSION, cluster_id, node).with_checksum()
    if label := _read_label(label_file, ours):
        check_cluster(label_file, label.cluster_id, cluster_id)
        if label.node != node:
            raise Incompatible(f"this folder belongs to {label.node}, not {node}", str(folder))
    else:
        _check_replicas_are_ours(folder, cluster_id)
    for name in SUBFOLDERS:
        (folder / name).mkdir(exist_ok=True)
    if label != ours:
        with suppress(OSError):  # A node whose disk is full or read-only can still serve reads.
            write_json(label_file, ours)
    fsync.sync_path(folder)
    fsync.sync_path(folder.parent)


def _read_label(label_file: Path, ours: _Label) -> _Label | None:
    try:
        label = read_json(label_file, _Label, layout.FORMAT_VERSION)
        if label.checksum is None or label == label.with_checksum():
            return label
    except FileNotFoundError:
        return None
    except Damaged:
        pass
    except Incompatible:
        # The checksum covers the format, so a truly newer label differs in more than its number.
        if json.loads(label_file.read_bytes()) | {"format": ours.format} != asdict(ours):
            raise
    log.warning("%s is damaged", label_file)
    return None


def _check_replicas_are_ours(folder: Path, cluster_id: str) -> None:
    """Each checksum file names its cluster. Any of them may be damaged too, so most decide.

    Safe if a stranger's replica slips through: the NameNode deletes no chunk that it never issued.
    """
    named: Counter[str | None] = Counter()
    files = (folder / layout.REPLICAS_FOLDER).glob(f"*{layout.CHECKSUMS_SUFFIX}")
    for path in islice(files, REPLICAS_ASKED):
        with suppress(OSError), path.open("rb") as file:
            named[layout.cluster_named_in(file.read(200))] += 1
    for owner, count in named.items():
        if owner and count > named[cluster_id]:
            raise Incompatible(
                f"this folder holds replicas but no {LABEL_FILE} that can be read, and they are "
                f"another cluster's ({owner}); move them away, and the node will start empty",
                str(folder),
            )
