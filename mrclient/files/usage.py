"""Adding up space: below a path, and over the whole cluster."""

from dfswire.messages import Message
from dfswire.messages.admin import ClusterReport
from dfswire.messages.files import FileStatus
from mrclient.files.filesystem import FileSystem


class Usage(Message, frozen=True):
    """The totals of a path and all that is below it, as `du` shows them."""

    path: str
    size: int
    raw_size: int
    """With all the replicas that the files ask for."""
    files: int
    folders: int


class Space(Message, frozen=True):
    """The bytes of the whole cluster's disks, as `df` shows them."""

    capacity: int
    used: int
    free: int


def usage_of(fs: FileSystem, top: FileStatus) -> Usage:
    size, raw_size = top.size, top.size * top.replication
    entries, folders = 1, int(top.is_folder)
    for entry in fs.walk(top.path) if top.is_folder else ():
        size += entry.size
        raw_size += entry.size * entry.replication
        entries += 1
        folders += entry.is_folder
    return Usage(top.path, size, raw_size, entries - folders, folders)


def cluster_space(report: ClusterReport) -> Space:
    """Nodes that share a disk, as those of a local cluster do, count its space once."""
    nodes = [n for n in report.nodes if n.liveness != "dead" and n.service != "retired"]
    disks = {node.disk.device: node.disk for node in nodes}.values()
    return Space(
        capacity=sum(disk.capacity_bytes for disk in disks),
        used=sum(node.disk.used_bytes for node in nodes),
        free=sum(disk.free_bytes for disk in disks),
    )
