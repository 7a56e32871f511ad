"""A job's schedule: the steps that are run, which are the job's own and any helper steps.

A helper step is one that the engine puts in front of a step, to work out something that all its
maps need. `total_order` has the only one. Runners and the scheduler run it like any other step. The
user and the job's code know only the job's own steps, and this module translates for them.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from dfswire.limits import most_maps
from dfswire.messages.jobs import JobProgress, JobRecord, JobReport
from dfswire.messages.tasks import Counters, InputFile, Step, Task
from mrclient.engine import total_order
from mrclient.engine.counters import add_counters
from mrclient.engine.input.splits import SizedFiles, Split, no_larger_than, plan_splits


def schedule_of(own_steps: Sequence[Step]) -> tuple[Step, ...]:
    schedule: list[Step] = []
    places: list[int] = []
    for step in own_steps:
        if step.reads_step is not None:
            step = replace(step, reads_step=places[step.reads_step])
        if helper := total_order.helper_for(step):
            schedule.append(helper)
        places.append(len(schedule))
        schedule.append(step)
    return tuple(schedule)


def splits_of(step: Step, files: SizedFiles) -> list[Split]:
    """One split for each map task of a step in the schedule."""
    splits = plan_splits(files, step.maps)
    most = most_maps(step.reducers)
    if len(splits) > most:
        splits = plan_splits(files, most)
    if step.max_split_bytes:
        splits = no_larger_than(step.max_split_bytes, splits, most)
    return total_order.helper_splits(step, splits) if step.is_helper else splits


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
