"""The steps of a drill that do something to its cluster: harmless actions, and faults."""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

from chunkserver.storage.disk import INCOMING_FOLDER
from dfslab.drills.model import WRITER, DrillStep, as_in_snapshot, parse_snapshot_path
from dfslab.drills.stage import Failed, NotYet, Stage, cast, good_pieces, required
from dfslab.drills.workload.job import DrillJob, running_attempts
from dfslab.drills.workload.writer import HaltedWrite
from dfslab.faults import damage
from dfslab.faults.slowness import slowed
from dfslab.samples import text_for
from dfswire.messages.chunks import chunk_name
from dfswire.messages.namenodes import HandOver
from dfswire.replicas.layout import data_file
from dfswire.rpc.network import CLIENT
from dfswire.text import count_of, format_size, parse_size

MOST_CHUNKS_SHOWN = 24
MARKS = {"good": "#", "stale": "?", "damaged": "!", "dead": "x"}
MEANINGS = {"#": "a replica", "?": "on a silent node", "!": "damaged", "x": "on a dead node"}


# The harmless steps: giving the cluster work, showing it, and putting things right.


def put(stage: Stage, step: DrillStep) -> None:
    path = step.subject
    local = Path(step.folder, step.local)
    stage.contents[path] = local.read_bytes() if step.local else text_for(path, step.size)
    with stage.new_client().create(path, replication=step.replication) as file:
        file.write(stage.contents[path])
    chunks = count_of(stage.label_chunks(path), "chunk")
    copies = count_of(stage.inspector.stat(path).replication, "replica")
    stage.narrator.catch_up()
    stage.narrator.tell("action", f"put {path}: {format_size(step.size)}, {chunks}, {copies} each")


def begin_put(stage: Stage, step: DrillStep) -> None:
    path = step.subject
    stage.contents[path] = text_for(path, step.size)
    stage.write = write = HaltedWrite(stage.home, path, step.size)
    stage.cleanup.callback(write.close)
    write.await_pipeline()
    stage.narrator.chunk_labels[write.last_chunk] = f"the last chunk of {path}"
    route = " -> ".join(["writer", *write.pipeline])
    size = format_size(step.size)
    stage.narrator.tell(
        "action", f"a writer is putting {path} ({size}); its last chunk goes {route}"
    )


def run(stage: Stage, step: DrillStep) -> None:
    stage.job = DrillJob(stage.new_client(), step, stage.contents)
    stage.narrator.tell("action", f"submitted {stage.job.name} on {step.subject}")
    if step.hold:
        text = stage.wait_for(lambda: _held_task(stage))
        stage.narrator.catch_up()
        stage.narrator.tell("action", text)


def _held_task(stage: Stage) -> str:
    job = required(stage.job)
    is_held, report = job.has_held_task(), job.report(stage.inspector)
    if report.state != "running":
        raise Failed(f"the job ended before a task could be held. {report.error}")
    running = running_attempts(report)
    if not is_held or len(running) != 1:
        raise NotYet(f"{count_of(len(running), 'task')} are running, and not just the held one")
    [held] = running
    peers = [a for a in report.attempts if (a.step, a.kind) == (held.step, held.kind)]
    done = [attempt.node for attempt in peers if attempt.state == "succeeded"]
    return (
        f"the drill holds {held.kind} {held.task} on {held.node}; finished so far: "
        f"{count_of(len(done), held.kind)}, {done.count(held.node)} of them on that node"
    )


def show(stage: Stage, step: DrillStep) -> None:
    """A grid of nodes by chunks, as the NameNode sees it."""
    chunks = stage.inspector.chunks(step.subject)[:MOST_CHUNKS_SHOWN]
    marks = [{h.node.name: MARKS[h.state] for h in chunk.holders} for chunk in chunks]
    for column, chunk in zip(marks, chunks, strict=True):
        for holder in chunk.fragments:
            mark = str(holder.fragment.index) if holder.state == "good" else MARKS[holder.state]
            column[holder.node.name] = mark
    rows = [f"{'chunk':<6}" + "".join(f"{index + 1:>3}" for index in range(len(chunks)))]
    rows += [f"{n:<6}" + "".join(f"{m.get(n, '.'):>3}" for m in marks) for n in stage.nodes]
    used = {mark for column in marks for mark in column.values()}
    keys = [f"{mark} {meaning}" for mark, meaning in MEANINGS.items() if mark in used]
    for k, m in {holder.fragment.coding for chunk in chunks for holder in chunk.fragments}:
        keys.append(f"0 to {k - 1} fragments of data, {k} to {k + m - 1} of parity")
    key = ", ".join(keys)
    stage.narrator.tell("picture", "\n".join([f"{step.subject} ({key or 'no replicas'})", *rows]))


def encode(stage: Stage, step: DrillStep) -> None:
    path, fs = step.subject, stage.new_client()
    stage.narrator.tell("intent", f"code {path} as {fs.set_coding(path, step.policy)}")
    fs.await_coding(path, lambda done, total: stage.narrator.catch_up())
    for chunk in fs.chunks(path):
        for holder in chunk.fragments:
            name = chunk.replica.part(holder.fragment)
            file = data_file(stage.home.folder_of(holder.node.name), name)
            stage.fragments[name] = file.read_bytes()


def snapshot(stage: Stage, step: DrillStep) -> None:
    folder, name, _ = parse_snapshot_path(step.subject)
    stage.new_client().create_snapshot(folder, name)
    stage.contents |= as_in_snapshot(step.subject, stage.contents)
    stage.replicas |= as_in_snapshot(step.subject, stage.replicas)
    stage.narrator.tell("action", f"take the snapshot {name} of {folder}")


def restore(stage: Stage, step: DrillStep) -> None:
    folder, _, rest = parse_snapshot_path(step.subject)
    path, fs = folder + rest, stage.new_client()
    with fs.open_unbuffered(step.subject) as kept:
        _write_afresh(stage, path, kept.readall())
    stage.contents[path], stage.restored_at[path] = stage.contents[step.subject], time.time()
    stage.narrator.tell("action", f"copy {step.subject} back to {path}")


def _write_afresh(stage: Stage, path: str, content: bytes) -> None:
    """Emptying the trash leaves a snapshot as the only keeper of what was there."""
    fs = stage.new_client()
    with fs.open(path, "wb") as file:
        file.write(content)
    fs.empty_trash()
    stage.label_chunks(path)


def delete_snapshot(stage: Stage, step: DrillStep) -> None:
    folder, name, _ = parse_snapshot_path(step.subject)
    for kept in stage.inspector.files_at(stage.inspector.stat(step.subject)):
        stage.label_chunks(kept.path)
    stage.narrator.tell("intent", f"delete the snapshot {name} of {folder}")
    stage.new_client().delete_snapshot(folder, name)


def start(stage: Stage, step: DrillStep) -> None:
    """Also wakes what is paused."""
    daemons = cast(stage, step.subject)
    stage.narrator.tell("intent", f"start {', '.join(daemons)}")
    stage.cluster.start(*daemons)


def hand_over(stage: Stage, step: DrillStep) -> None:
    heir = cast(stage, step.subject)[0]
    stage.narrator.tell("intent", f"hand over to {heir}")
    stage.wait_for(lambda: stage.inspector.ask(HandOver(heir)))


def mend(stage: Stage, step: DrillStep) -> None:
    stage.narrator.tell("intent", "mend every link, make room on every disk, restore every speed")
    stage.slowdowns.close()
    stage.switchboard.heal()


ACTIONS: dict[str, Callable[[Stage, DrillStep], None]] = {
    "say": lambda stage, step: None,
    **{action.__name__: action for action in (put, begin_put, run, show, start, hand_over, mend)},
    **{action.__name__: action for action in (encode, snapshot, restore, delete_snapshot)},
}


# The faults. Each refuses to strike where it would change nothing, and says what it did.
#
# Those that destroy data are safe because a `Stage` is only ever given a temporary cluster.


def victims_of(stage: Stage, step: DrillStep) -> list[str]:
    if step.verb in ("limit_uplink", "remove", "overwrite"):
        return []
    if step.verb != "rot":
        return cast(stage, step.subject)
    holders = list(good_pieces(stage, step.subject, step.chunk))
    if len(holders) < step.copies:
        raise Failed(f"chunk {step.chunk} has {len(holders)} good replicas, not {step.copies}")
    return [node.name for node in holders[: step.copies]]


def bring_write_half_way(stage: Stage) -> None:
    """So that the fault meets a chunk that every node of its pipeline has begun to store."""
    write = required(stage.write)
    write.go_half_way()

    def all_have_begun() -> None:
        for node in write.pipeline:
            incoming = stage.home.folder_of(node) / INCOMING_FOLDER
            if not any(incoming.glob(f"*{chunk_name(write.last_chunk)}.*")):
                raise NotYet(f"the last chunk has not reached {node}")

    stage.wait_for(all_have_begun)
    nodes = ", ".join(write.pipeline)
    stage.narrator.tell("action", f"the last chunk is part-way onto the disks of {nodes}")


def kill(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    if victims == [WRITER]:
        writer = required(stage.write).process
        if writer.poll() is not None:
            raise Failed("the writer has ended already")
        writer.kill()
        writer.wait()
        return "kill -9 the writer"
    _require_any(stage, victims, "running", "paused")
    stage.cluster.kill(*victims)
    return f"kill -9 {', '.join(victims)}"


def pause(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    _require_any(stage, victims, "running")
    stage.cluster.pause(*victims)
    return f"freeze {', '.join(victims)}"


def cut(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    others = cast(stage, step.other_side) if step.other_side else [*stage.home.daemons(), CLIENT]
    others = [other for other in others if other not in victims]
    if not others:
        raise Failed("there is no one on the other side of the cut")
    for victim, other in product(victims, others):
        stage.switchboard.cut(victim, other, one_way=step.one_way)
    near, far = ", ".join(victims), ", ".join(others) if step.other_side else "everyone else"
    return f"drop all that {near} sends to {far}" if step.one_way else f"cut {near} off from {far}"


def slow(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    _require_any(stage, victims, "running")
    for node in victims:
        stage.slowdowns.enter_context(slowed(stage.cluster, node, step.factor))
    return f"make {', '.join(victims)} {step.factor:g} times slower"


def limit_uplink(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    bytes_per_s = parse_size(step.subject)
    stage.switchboard.limit_uplink(stage.home.settings.nodes, bytes_per_s)
    return f"limit the link between racks to {format_size(bytes_per_s)}/s"


def rot(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    pieces = good_pieces(stage, step.subject, step.chunk)
    files = {n.name: data_file(stage.home.folder_of(n.name), piece) for n, piece in pieces.items()}
    if gone := [node for node in victims if node not in files]:
        raise Failed(f"the fault would miss: {gone[0]} no longer has a good copy")
    damage.rot_each(files[node] for node in victims)
    return f"flip a bit in chunk {step.chunk} of {step.subject} on {', '.join(victims)}"


def rot_metadata(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    stage.cluster.kill(*victims)  # All at once, or the others would hold an election.
    [name] = {damage.rot_metadata(stage.cluster, victim, step.file) for victim in victims}
    return f"kill {', '.join(victims)} and flip a bit in {name}"


def fill_disk(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    _require_any(stage, victims, "running")
    for node in victims:
        stage.switchboard.break_disk(node, "full")
    return f"fill the disk of {', '.join(victims)}"


def lose_disk(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    if gone := [node for node in victims if not stage.home.folder_of(node).exists()]:
        raise Failed(f"{gone[0]} has lost its disk already")
    damage.lose_disk(stage.cluster, *victims)
    return f"kill {', '.join(victims)} and wipe the disk"


def remove(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    stage.new_client().remove(step.subject, skip_trash=True)
    return f"remove {step.subject}, past the trash"


def overwrite(stage: Stage, step: DrillStep, victims: list[str]) -> str:
    path = step.subject
    stage.contents[path] = text_for(f"mistake {len(stage.strikes)}", step.size)
    _write_afresh(stage, path, stage.contents[path])
    return f"overwrite {path} with {format_size(step.size)} of other text, and empty the trash"


def _require_any(stage: Stage, victims: list[str], *states: str) -> None:
    if not any(stage.state_of(victim) in states for victim in victims):
        raise Failed(f"the fault would miss: {victims[0]} is {stage.state_of(victims[0])} already")


FAULTS: dict[str, Callable[[Stage, DrillStep, list[str]], str]] = {
    fault.__name__: fault
    for fault in (
        *(kill, pause, cut, slow, limit_uplink),
        *(rot, rot_metadata, fill_disk, lose_disk, remove, overwrite),
    )
}
