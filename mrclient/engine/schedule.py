"""A job's schedule: the steps that are run, which are the job's own and any helper steps.

A helper step is one that the engine puts in front of a step, to work out something that all its
maps need. `total_order` has the only one. Runners and the scheduler run it like any other step. The
user and the job's code know only the job's own steps, and this module translates for them.
"""

from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from typing import BinaryIO

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.limits import most_maps
from dfswire.messages.jobs import JobProgress, JobRecord, JobReport
from dfswire.messages.tasks import Counters, InputFile, InputFormat, Piece, Step, Task
from dfswire.text import count_of
from mrclient.engine import total_order
from mrclient.engine.counters import add_counters
from mrclient.engine.input.formats import split_ends
from mrclient.engine.input.splits import SizedFiles, Split, no_larger_than, plan_splits
from mrclient.engine.settings import LINES_PER_MAP


def schedule_of(own_steps: Sequence[Step]) -> tuple[Step, ...]:
    schedule: list[Step] = []
    places: list[int] = []
    for number, step in enumerate(own_steps, 1):
        # A job's settings reach all its steps, but what passes between them is plain lines.
        if step.reads_step is not None:
            step = replace(step, reads_step=places[step.reads_step], input_format=InputFormat())
        inner = replace(step, codec_suffix="", part_prefix="part-")
        if helper := total_order.helper_for(inner):
            schedule.append(helper)
        places.append(len(schedule))
        schedule.append(step if number == len(own_steps) else inner)
    return tuple(schedule)


def with_split_ends(
    step: Step, files: Sequence[InputFile], open_input: Callable[[InputFile], BinaryIO]
) -> Step:
    """The step, ready for `splits_of`. If it asks for N lines a map, this reads the input."""
    if not (lines := step.input_format.lines_per_map):
        return step
    ends, maps_left = [], most_maps(step.reducers)
    for file in files:
        with open_input(file) as stream:
            ends.append(tuple(islice(split_ends(stream, file, step.input_format), maps_left + 1)))
        if (maps_left := maps_left - len(ends[-1])) < 0:
            raise JobError(
                f"with {count_of(lines, 'line')} for each, the job would need over "
                f"{most_maps(step.reducers):,} map tasks; raise {LINES_PER_MAP}"
            )
    return replace(step, split_ends=tuple(ends), maps=sum(map(len, ends)) or None)


def splits_of(step: Step, files: SizedFiles) -> list[Split]:
    """One split for each map task of a step in the schedule."""
    splits = _splits_at(step.split_ends, files) or _splits_by_size(step, files)
    return total_order.helper_splits(step, splits) if step.is_helper else splits


def _splits_at(ends: Sequence[Sequence[int]] | None, files: SizedFiles) -> list[Split]:
    return [
        (Piece(file, start, end),)
        for (file, _), of_file in zip(files, ends or (), strict=False)
        for start, end in pairwise([0, *of_file])
    ]


def _splits_by_size(step: Step, files: SizedFiles) -> list[Split]:
    splits = plan_splits(files, step.maps, step.min_split_bytes)
    most = most_maps(step.reducers)
    if len(splits) > most:
        splits = plan_splits(files, most)
    if step.max_split_bytes:
        splits = no_larger_than(step.max_split_bytes, splits, most)
    return splits


def part_as_input(
    schedule: Sequence[Step], place: int, name: str, path: str, size: int
) -> InputFile:
    """A part of the output of the step at `place`, as a later step reads it."""
    number = own_number(schedule, place) + 1
    return InputFile(f"{name} of step {number}", path, size, is_decompressed=True)


def own_number(schedule: Sequence[Step], place: int) -> int:
    """The number that the job knows a step by. A helper has that of the step that it serves."""
    return sum(not step.is_helper for step in schedule[:place])


def as_own_task(schedule: Sequence[Step], task: Task) -> Task:
    """The task as the job's code sees it: a helper's looks like one of the step that it serves."""
    served = schedule[task.step + 1] if schedule[task.step].is_helper else task
    return replace(task, step=own_number(schedule, task.step), reducers=served.reducers)


def own_progress(progress: JobProgress, schedule: Sequence[Step]) -> JobProgress:
    """Progress in the job's own steps. While a helper runs, the step that it serves is waiting."""
    if schedule[progress.step].is_helper:
        waiting_for = progress.waiting_for or total_order.HELPER_RESULT
        progress = replace(progress, map_fraction=0, reducers=0, waiting_for=waiting_for)
    steps = own_number(schedule, len(schedule))
    return replace(progress, step=own_number(schedule, progress.step), steps=steps)


def own_report(record: JobRecord) -> JobReport:
    """The report in the job's own steps. A helper's attempts show only if it is the latest step."""
    schedule, report = record.spec.steps, record.report
    if not any(step.is_helper for step in schedule):
        return report
    latest = len(report.step_counters) - 1
    attempts = (
        replace(attempt, step=own_number(schedule, attempt.step))
        for attempt in report.attempts
        if attempt.step == latest or not schedule[attempt.step].is_helper
    )
    step_counters: dict[int, Counters] = {}
    for place, counted in enumerate(report.step_counters):
        number = own_number(schedule, place)
        if schedule[place].is_helper:
            counted = total_order.helper_counters(counted)
        step_counters[number] = add_counters(step_counters.get(number, {}), counted)
    return replace(
        report,
        attempts=tuple(attempts),
        step_counters=tuple(step_counters.values()),
        error=report.error.replace(f" of step {latest + 1} ", _whose(schedule, latest), 1),
    )


def _whose(schedule: Sequence[Step], place: int) -> str:
    has_several = own_number(schedule, len(schedule)) > 1
    step = f" of step {own_number(schedule, place) + 1}" if has_several else ""
    return f"{step} ({total_order.HELPER_WORK}) " if schedule[place].is_helper else f"{step} "
