"""Speculative execution: which attempts are so slow that a backup would probably overtake them."""

from collections.abc import Collection, Iterator
from statistics import median

from scheduler.job import StepRun
from scheduler.tasks import Attempt, TaskState

TIMES_SLOWER = 2


def stragglers(
    step: StepRun, silent_nodes: Collection[str], now_s: float, patience_s: float
) -> Iterator[tuple[Attempt, str]]:
    """The attempts to back up, with reasons. None is slow before it has run for `patience_s`."""
    pace: dict[str, float | None] = {}
    for attempt in list(step.running.values()):
        task = attempt.task
        has_input = task.kind == "map" or step.maps_are_done
        if len(task.running) > 1 or not (task.limits.backups and has_input):
            continue
        if attempt.node.name in silent_nodes:
            yield attempt, f"{attempt.node.name}, which runs it, has fallen silent"
            continue
        elapsed_s, done = now_s - attempt.started_s, attempt.fraction_done
        if elapsed_s < patience_s or step.runnable():
            continue
        if task.kind not in pace:
            pace[task.kind] = _usual_seconds_per_byte(step, task)
        if (seconds_per_byte := pace[task.kind]) is None:
            continue
        usual_s = seconds_per_byte * (1 + attempt.input_bytes)
        would_be_overtaken = elapsed_s * (1 - done) > usual_s * done
        if elapsed_s > TIMES_SLOWER * usual_s and would_be_overtaken:
            slow = f"on {attempt.node.name} it is {done:.0%} done after {elapsed_s:.1f} s"
            yield attempt, f"{slow}, where its like took {usual_s:.1f} s"


def _usual_seconds_per_byte(step: StepRun, like: TaskState) -> float | None:
    peers = step.maps if like.kind == "map" else step.reduces
    winners = (task.winner for task in peers if task.winner)
    paces = [winner.duration_s / (1 + winner.input_bytes) for winner in winners]
    return median(paces) if paces else None
