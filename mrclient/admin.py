"""Operations on a whole cluster that take many requests, or a wait."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from dfswire.cluster.durable import sync, sync_path
from dfswire.cluster.home import NAMENODE
from dfswire.errors import DataUnavailable, Unreachable
from dfswire.messages.admin import Balance, CheckRetirement, GetReport, SetRetiring
from dfswire.rpc.client import pauses
from dfswire.text import count_of
from mrclient.files.filesystem import FileSystem
from mrclient.transfer.download import creating_whole


def decommission(fs: FileSystem, node: str) -> Iterator[int]:
    """Ends when the node can go. Until then it gives the chunks left, whenever that changes."""
    fs.ask(SetRetiring(node, retiring=True))
    chunks_before = None
    for _ in pauses(math.inf):
        try:
            chunks_left = fs.ask(CheckRetirement(node))
        except DataUnavailable:
            fs.ask(SetRetiring(node, retiring=False))
            raise
        if not chunks_left:
            return
        if chunks_left != chunks_before:
            yield (chunks_before := chunks_left)


def balance(fs: FileSystem, tolerance: float) -> Iterator[list[int]]:
    """Gives the sizes of each round's moves, until no move would help."""
    used_before = None
    while True:
        for _ in pauses(math.inf):
            report = fs.ask(GetReport())
            if not report.pending_orders:
                break
        used = [node.disk.used_bytes for node in report.nodes]
        if not (sizes := fs.ask(Balance(tolerance))):
            return
        if used == used_before:
            raise DataUnavailable("no replica could be moved; see `dfs admin report`")
        used_before = used
        yield sizes


def await_end_of_safe_mode(fs: FileSystem) -> None:
    for _ in pauses(math.inf):
        if not fs.ask(GetReport()).safe_mode:
            return


def await_replication(fs: FileSystem, paths: list[str], replication: int) -> None:
    for path in paths:
        for _ in pauses(math.inf):
            copies = {sum(h.state == "good" for h in chunk.holders) for chunk in fs.chunks(path)}
            if copies <= {replication}:
                break
            usable = [n for n in fs.ask(GetReport()).nodes if n.liveness != "dead"]
            usable = [n for n in usable if n.service == "active"]
            if len(usable) < replication or 0 in copies:
                why = "data is missing" if 0 in copies else f"of {count_of(len(usable), 'node')}"
                raise DataUnavailable(f"it cannot have {replication} replicas: {why}", path)


def back_up_metadata(fs: FileSystem, file: Path, overwrite: bool = False) -> None:
    namenode, patience_s = fs.caller.locate(NAMENODE), fs.caller.home.timers.retry_s
    with (
        creating_whole(file, overwrite) as backup,
        closing(fs.caller.open(namenode, "GET", "/backup", timeout_s=patience_s)) as exchange,
    ):
        os.fchmod(
            backup.fileno(), 0o600
        )  # It names every file, and the cluster's folder is private.
        shutil.copyfileobj(exchange.response(), backup)
        if exchange.response().length:
            raise Unreachable("the NameNode broke off the backup")
        backup.flush()
        sync(backup.fileno())
    sync_path(file.absolute().parent)
