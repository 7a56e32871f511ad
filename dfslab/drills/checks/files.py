"""Expectations about stored files."""

import time
from pathlib import Path

from chunkserver.storage.folder import INCOMING_FOLDER
from dfslab.drills.format.model import Step
from dfslab.drills.stage import Failed, Finding, ImpatientCaller, NotYet, Stage, cast, required
from dfslab.samples import text_for
from dfswire.cluster.home import NAMENODE
from dfswire.errors import DataUnavailable, NotRunning, ReadOnly, TryAgain
from dfswire.events import (
    ChunkSealed,
    CopyEnded,
    DeletionOrdered,
    ReplicaDamaged,
    ReplicaLost,
    ReplicaPlaced,
    WriteEnded,
)
from dfswire.messages.admin import GetReport
from dfswire.messages.chunks import chunk_name
from dfswire.replicas.layout import REPLICAS_FOLDER
from dfswire.text import count_of, format_size
from mrclient.files.fsck import LOST, FileHealth, check_files


def intact(stage: Stage, step: Step) -> Finding:
    path = step.subject
    with stage.new_client().open_unbuffered(path) as file:
        content = file.readall()
    if content != stage.contents[path]:
        raise Failed(f"{path} reads back with other bytes than were written")
    stage.compared_bytes += len(content)
    return Finding(f"{path} reads back byte for byte ({format_size(len(content))})")


def unreadable(stage: Stage, step: Step) -> Finding:
    try:
        with stage.new_client(ImpatientCaller).open_unbuffered(step.subject) as file:
            file.readall()
    except NotRunning:  # Its message would have the reader start the cluster in DFS_HOME.
        return Finding(f"reading {step.subject} fails: the NameNode is not running")
    except (DataUnavailable, TryAgain) as error:
        return Finding(f"reading {step.subject} fails: {error.strerror}")
    raise Failed(f"{step.subject} can be read")


def absent(stage: Stage, step: Step) -> Finding:
    if stage.inspector.exists(step.subject):
        raise Failed(f"{step.subject} exists")
    return Finding(f"no reader can see {step.subject}")


def missing(stage: Stage, step: Step) -> Finding:
    chunks = _health(stage, step.subject).chunks
    lost = [str(number) for number, chunk in enumerate(chunks, 1) if chunk.condition in LOST]
    if not lost:
        raise NotYet(f"fsck finds a good replica of every chunk of {step.subject}")
    stage.narrator.catch_up()
    losses = (at for at, _ in stage.narrator.seen(ReplicaLost, stage.struck_at))
    return Finding(
        f"fsck reports {step.subject} as lost: no good replica is left of chunk {', '.join(lost)}",
        detected=min(losses, default=time.time()),
    )


def damaged(stage: Stage, step: Step) -> Finding:
    chunks = _chunk_ids(stage, step.subject)
    reports = stage.narrator.seen(ReplicaDamaged, stage.struck_at)
    found = [(at, event.node) for at, event in reports if event.chunk in chunks]
    if not found:
        raise NotYet(f"no replica of {step.subject} has been reported damaged")
    nodes = ", ".join(sorted({node for _, node in found}))
    return Finding(f"the NameNode has been told of the damage on {nodes}", detected=found[0][0])


def healthy(stage: Stage, step: Step) -> Finding:
    """The NameNode's word is not enough: it may not have noticed the fault yet."""
    path, offset, cut_links = step.subject, 0, stage.switchboard.read().cut_links
    file = _health(stage, path)
    for number, chunk in enumerate(file.chunks, 1):
        if chunk.condition != "healthy" or chunk.damaged or len(chunk.replicas) > file.replication:
            copies = count_of(len(chunk.replicas), "good replica")
            raise NotYet(f"chunk {number} of {path} has {copies} ({chunk.condition})")
        for replica in chunk.replicas:
            if stage.state_of(replica.node) != "running" or (replica.node, NAMENODE) in cut_links:
                raise NotYet(f"the NameNode still counts on {replica.node}")
    for number, chunk in enumerate(file.chunks, 1):
        for replica in chunk.replicas:
            if _bytes_in(Path(replica.file)) != stage.contents[path][offset : offset + chunk.size]:
                raise NotYet(f"chunk {number} of {path} is not as written on {replica.node}")
        offset += chunk.size
    stage.compared_bytes += file.size * file.replication
    stage.narrator.catch_up()
    copied = (at for at, copy in stage.narrator.seen(CopyEnded, stage.struck_at) if not copy.error)
    replicas = count_of(file.replication, "replica")
    return Finding(
        f"every chunk of {path} has {replicas}, and each on its disk is as it was written",
        healed=max(copied, default=None),
    )


def trimmed(stage: Stage, step: Step) -> Finding:
    chunks = _chunk_ids(stage, step.subject)
    deletions = stage.narrator.seen(DeletionOrdered, stage.struck_at)
    if not any(deletion.chunk in chunks for _, deletion in deletions):
        raise NotYet(f"no replica of {step.subject} has been ordered deleted")
    return Finding(f"the NameNode is removing spare replicas of {step.subject}")


def avoids(stage: Stage, step: Step) -> Finding:
    nodes = cast(stage, step.node)
    for number, chunk in enumerate(stage.inspector.chunks(step.subject), 1):
        for holder in chunk.holders:
            if holder.node.name in nodes:
                raise Failed(f"chunk {number} of {step.subject} is on {holder.node.name}")
    return Finding(f"no chunk of {step.subject} is on {', '.join(nodes)}")


def _health(stage: Stage, path: str) -> FileHealth:
    fs = stage.inspector
    [file] = check_files(fs, fs.ask(GetReport()), fs.stat(path))
    return file


def _chunk_ids(stage: Stage, path: str) -> set[int]:
    return {chunk.replica.chunk for chunk in stage.inspector.chunks(path)}


def _bytes_in(replica: Path) -> bytes | None:
    try:
        return replica.read_bytes()
    except FileNotFoundError:
        return None


# Expectations about writes.


def refused(stage: Stage, step: Step) -> Finding:
    path = step.subject
    try:
        with stage.new_client(ImpatientCaller).create(path) as file:
            file.write(text_for(path, stage.home.settings.chunk_size))
    except (DataUnavailable, ReadOnly, TryAgain, NotRunning) as error:
        # Advice to run a command is left out: it would not reach the drill's cluster.
        return Finding(f"a put of {path} is refused: {str(error.strerror).partition(';')[0]}")
    raise Failed(f"{path} was written")


def written(stage: Stage, step: Step) -> Finding:
    write = required(stage.write)
    write.go_on()
    if (status := write.process.poll()) is None:
        raise NotYet("the writer is still at work")
    if status:
        raise Failed(write.last_words())
    stage.narrator.catch_up()
    stage.label_chunks(write.path)
    ends = stage.narrator.seen(WriteEnded, stage.struck_at)
    closed = max((at for at, end in ends if end.path == write.path), default=None)
    return Finding(f"the writer has closed {write.path}, and met no error", healed=closed)


def resent(stage: Stage, step: Step) -> Finding:
    write = required(stage.write)
    write.go_on()
    placements = stage.narrator.seen(ReplicaPlaced, stage.struck_at)
    again = [(at, p) for at, p in placements if p.chunk == write.last_chunk and p.stamp > 1]
    if not again:
        raise NotYet(f"the last chunk of {write.path} has had no second pipeline")
    stamp = again[-1][1].stamp
    route = " -> ".join(["writer", *(placed.node for _, placed in again if placed.stamp == stamp)])
    return Finding(f"the chunk is sent again, as generation {stamp}: {route}", detected=again[0][0])


def abandoned(stage: Stage, step: Step) -> Finding:
    path, seen = step.subject, stage.narrator.seen
    ends = [(at, end) for at, end in seen(WriteEnded) if end.path == path]
    if not ends:
        raise NotYet(f"the write of {path} is still open")
    if ends[0][1].published:
        raise Failed(f"{path} was written")
    chunks = {placed.chunk for _, placed in seen(ReplicaPlaced) if placed.path == path}
    for node in stage.nodes:
        for folder in (REPLICAS_FOLDER, INCOMING_FOLDER):
            files = stage.home.folder_of(node) / folder
            if any(any(files.glob(f"*{chunk_name(chunk)}.*")) for chunk in chunks):
                raise NotYet(f"{node} still holds a piece of {path}")
    sealed = sum(len(seal.nodes) for _, seal in seen(ChunkSealed) if seal.chunk in chunks)
    return Finding(
        f"the write is given up, and its {count_of(sealed, 'sealed replica')} are off the disks",
        detected=ends[0][0],
        healed=time.time(),
    )
