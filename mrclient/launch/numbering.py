"""The scheduler counts a sampling step as a step. The user is told only of the job's own."""

from collections.abc import Sequence

from msgspec.structs import replace

from dfswire.messages.jobs import JobProgress, JobRecord, JobReport
from dfswire.messages.tasks import Counters, Step
from mrclient.engine import counters
from mrclient.engine.ranges.schedule import own_number


def own_progress(progress: JobProgress, schedule: Sequence[Step]) -> JobProgress:
    if schedule[progress.step].is_sampling:
        waiting_for = progress.waiting_for or "a sample of the keys"
        progress = replace(progress, map_fraction=0, reducers=0, waiting_for=waiting_for)
    steps = own_number(schedule, len(schedule))
    return replace(progress, step=own_number(schedule, progress.step), steps=steps)


def own_report(record: JobRecord) -> JobReport:
    """A sampling step's attempts show only if the job has got no further, since they say why."""
    schedule, report = record.spec.steps, record.report
    if not any(step.is_sampling for step in schedule):
        return report
    latest = len(report.step_counters) - 1
    attempts = (
        replace(attempt, step=own_number(schedule, attempt.step))
        for attempt in report.attempts
        if attempt.step == latest or not schedule[attempt.step].is_sampling
    )
    step_counters: dict[int, Counters] = {}
    for place, counted in enumerate(report.step_counters):
        number = own_number(schedule, place)
        if schedule[place].is_sampling:
            sampled = counted.get(counters.GROUP, {}).get(counters.SAMPLED_RECORDS, 0)
            counted = {counters.GROUP: {counters.SAMPLED_RECORDS: sampled}}
        step_counters[number] = counters.add_counters(step_counters.get(number, {}), counted)
    return replace(
        report,
        attempts=tuple(attempts),
        step_counters=tuple(step_counters.values()),
        error=report.error.replace(f" of step {latest + 1} ", _whose(schedule, latest), 1),
    )


def _whose(schedule: Sequence[Step], place: int) -> str:
    has_several = own_number(schedule, len(schedule)) > 1
    step = f" of step {own_number(schedule, place) + 1}" if has_several else ""
    return f"{step} (sampling keys) " if schedule[place].is_sampling else f"{step} "
