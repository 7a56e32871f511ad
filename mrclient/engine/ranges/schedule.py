"""The steps that run: a program's own, and the sampling steps that they need."""

from collections.abc import Sequence

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.messages.tasks import Step, Task


def in_total_order(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The same steps, with the last one's parts sorted end to end."""
    if not steps[-1].reducers:
        raise JobError(
            "--total-order needs a reducer in the job's last step: without one, nothing is sorted"
        )
    return (*steps[:-1], replace(steps[-1], total_order=True))


def schedule_of(own_steps: Sequence[Step]) -> tuple[Step, ...]:
    schedule: list[Step] = []
    places: list[int] = []
    for step in own_steps:
        if step.reads_step is not None:
            step = replace(step, reads_step=places[step.reads_step])
        if step.total_order and step.reducers > 1:
            schedule.append(replace(step, reducers=1, samples_for_reducers=step.reducers))
        places.append(len(schedule))
        schedule.append(step)
    return tuple(schedule)


def own_number(schedule: Sequence[Step], place: int) -> int:
    """The number that the user knows a step by. Sampling belongs to the step that it serves."""
    return sum(not step.is_sampling for step in schedule[:place])


def as_own_task(schedule: Sequence[Step], task: Task) -> Task:
    """The task as the program sees it, which cannot tell a sample from the real thing."""
    reducers = schedule[task.step].samples_for_reducers or task.reducers
    return replace(task, step=own_number(schedule, task.step), reducers=reducers)
