"""The steps that do no harm: giving the cluster work, showing it, and putting things right."""

from collections.abc import Callable

from dfslab.drills.format.model import Step
from dfslab.drills.stage import Failed, NotYet, Stage, cast, required
from dfslab.drills.workload.job import DrillJob, running_attempts
from dfslab.drills.workload.writer import HaltedWrite
from dfslab.samples import text_for
from dfswire.text import count_of, format_size

MOST_CHUNKS_SHOWN = 24
MARKS = {"good": "#", "stale": "?", "damaged": "!", "dead": "x"}
MEANINGS = {"#": "a replica", "?": "on a silent node", "!": "damaged", "x": "on a dead node"}


def put(stage: Stage, step: Step) -> None:
    path = step.subject
    stage.contents[path] = text_for(path, step.size)
    with stage.new_client().create(path, replication=step.replication) as file:
        file.write(stage.contents[path])
    chunks = count_of(stage.label_chunks(path), "chunk")
    copies = count_of(stage.inspector.stat(path).replication, "replica")
    stage.narrator.catch_up()
    stage.narrator.tell("action", f"put {path}: {format_size(step.size)}, {chunks}, {copies} each")


def begin_put(stage: Stage, step: Step) -> None:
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


def run(stage: Stage, step: Step) -> None:
    stage.job = DrillJob(stage.new_client(), step)
    stage.narrator.tell("action", f"submitted a word count of {step.subject}")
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


def show(stage: Stage, step: Step) -> None:
    """A grid of nodes by chunks, as the NameNode sees it."""
    chunks = stage.inspector.chunks(step.subject)[:MOST_CHUNKS_SHOWN]
    marks = [{h.node.name: MARKS[h.state] for h in chunk.holders} for chunk in chunks]
    rows = [f"{'chunk':<6}" + "".join(f"{index + 1:>3}" for index in range(len(chunks)))]
    rows += [f"{n:<6}" + "".join(f"{m.get(n, '.'):>3}" for m in marks) for n in stage.nodes]
    used = {mark for column in marks for mark in column.values()}
    key = ", ".join(f"{mark} {meaning}" for mark, meaning in MEANINGS.items() if mark in used)
    stage.narrator.tell("picture", "\n".join([f"{step.subject} ({key or 'no replicas'})", *rows]))


def start(stage: Stage, step: Step) -> None:
    """Also wakes what is paused."""
    daemons = cast(stage, step.subject)
    stage.narrator.tell("action", f"start {', '.join(daemons)}")
    stage.cluster.start(*daemons)


def mend(stage: Stage, step: Step) -> None:
    stage.narrator.tell("action", "mend every link, make room on every disk, restore every speed")
    stage.slowdowns.close()
    stage.switchboard.heal()


ACTIONS: dict[str, Callable[[Stage, Step], None]] = {
    "say": lambda stage, step: None,
    **{action.__name__: action for action in (put, begin_put, run, show, start, mend)},
}
