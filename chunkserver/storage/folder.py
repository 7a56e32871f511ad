"""A chunkserver's folder, and the label that says whose it is."""

from pathlib import Path

from dfswire.cluster.formats import check_cluster, read_json, write_json
from dfswire.errors import Incompatible
from dfswire.messages import Message
from dfswire.platform.fsync import sync_path
from dfswire.replicas.layout import FORMAT_VERSION, REPLICAS_FOLDER

LABEL_FILE = "node.json"
INCOMING_FOLDER = "incoming"
"""Replicas that are still arriving. Nothing in it was ever acknowledged."""
JOBS_FOLDER = "jobs"


class Label(Message, frozen=True):
    format: int
    cluster_id: str
    node: str


def claim_folder(folder: Path, cluster_id: str, node: str) -> None:
    """Label a new folder as this node's, or check that an old one is."""
    label_file = folder / LABEL_FILE
    if label_file.exists():
        label = read_json(label_file, Label, FORMAT_VERSION)
        check_cluster(label_file, label.cluster_id, cluster_id)
        if label.node != node:
            raise Incompatible(f"this folder belongs to {label.node}, not {node}", str(folder))
    elif any(folder.glob(f"{REPLICAS_FOLDER}/*")):
        raise Incompatible(
            f"this folder holds replicas but no {LABEL_FILE}, so they may be another cluster's; "
            "move them away, and the node will start empty",
            str(folder),
        )
    else:
        write_json(label_file, Label(FORMAT_VERSION, cluster_id, node))
    for name in (REPLICAS_FOLDER, INCOMING_FOLDER, JOBS_FOLDER):
        (folder / name).mkdir(exist_ok=True)
    sync_path(folder)
    sync_path(folder.parent)
