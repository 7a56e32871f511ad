"""Expectations about writes."""

import time

from chunkserver.storage.folder import INCOMING_FOLDER
from dfslab.drills.acting.stage import Failed, Finding, ImpatientCaller, NotYet, Stage, required
from dfslab.drills.script.model import Step
from dfslab.drills.workload.text import text_for
from dfswire.errors import DataUnavailable, NotRunning, ReadOnly, TryAgain
from dfswire.events import ChunkSealed, ReplicaPlaced, WriteEnded
from dfswire.messages.chunks import chunk_name
from dfswire.replicas.layout import REPLICAS_FOLDER
from dfswire.text import count_of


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
