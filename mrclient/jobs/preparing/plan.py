"""Working out a job's steps and their settings, and refusing what minidfs would get wrong."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping

from dfswire.errors import JobError
from dfswire.messages.tasks import Step
from mrclient.engine.settings import current_name, task_limits
from mrclient.jobs.job import MRJob
from mrclient.jobs.preparing.options import map_count, reducer_count
from mrclient.jobs.step import UNSUPPORTED_HOOK_NAMES, MRStep

MAPS = "mapreduce.job.maps"
REDUCERS = "mapreduce.job.reduces"

_UNSUPPORTED_ATTRIBUTES = (
    *UNSUPPORTED_HOOK_NAMES,
    *("PARTITIONER", "partitioner", "ARCHIVES", "archives", "LIBJARS", "libjars"),
    *("HADOOP_INPUT_FORMAT", "hadoop_input_format", "HADOOP_OUTPUT_FORMAT", "hadoop_output_format"),
    *("pick_protocols", "configure_options", "load_options"),
)
_UNSUPPORTED_SETTINGS = (
    "mapreduce.job.partitioner.class",
    "mapreduce.job.output.key.comparator.class",
    "mapreduce.job.output.group.comparator.class",
    "mapreduce.map.output.key.field.separator",
    "mapreduce.output.fileoutputformat.compress",
    "mapreduce.output.textoutputformat.separator",
    "mapreduce.partition.",
    "num.key.fields.for.partition",
    "stream.num.",
    "stream.map.",
    "stream.reduce.",
    "textinputformat.record.delimiter",
)
"""Prefixes of settings that would change the output on Hadoop. Others are only passed on."""


def plan_steps(job: MRJob) -> list[tuple[Step, dict[str, str]]]:
    """Each step as the scheduler sees it, with its settings."""
    for name in _UNSUPPORTED_ATTRIBUTES:
        if getattr(job, name, None):
            raise JobError(f"minidfs does not support {name}, which {type(job).__name__} defines")
    steps = job.steps()
    if not steps:
        raise JobError(f"{type(job).__name__} has no mapper, combiner, reducer or steps()")
    if not isinstance(steps, list | tuple) or not all(isinstance(s, MRStep) for s in steps):
        raise JobError("steps() must return a list of MRStep")
    return [_plan_step(job, step, number) for number, step in enumerate(steps)]


def _plan_step(job: MRJob, step: MRStep, number: int) -> tuple[Step, dict[str, str]]:
    # A step's own settings win, because a step that asks for one reducer usually needs just one.
    flags = {REDUCERS: job.options.reducers, MAPS: job.options.maps if number == 0 else None}
    given = {name: value for name, value in flags.items() if value is not None}
    settings = _overlay(job.jobconf(), dict(job.options.jobconf), given, step.jobconf)
    reducers = _count(settings, REDUCERS, reducer_count)
    planned = Step(
        reducers=(1 if reducers is None else reducers) if step.has("reducer") else 0,
        maps=_count(settings, MAPS, map_count),
        reads_step=number - 1 if number else None,
        map_limits=task_limits(settings, "map"),
        reduce_limits=task_limits(settings, "reduce"),
    )
    return planned, settings


def _overlay(*layers: Mapping[str, object]) -> dict[str, str]:
    """Settings as text under their current names. Later layers win, and None unsets."""
    settings: dict[str, str] = {}
    for layer in layers:
        for name, value in layer.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if value is None:
                settings.pop(current_name(name), None)
            elif current_name(name).startswith(_UNSUPPORTED_SETTINGS) and text != "false":
                raise JobError(f"minidfs does not support the setting {name}")
            else:
                settings[current_name(name)] = text
    return settings


def _count(settings: Mapping[str, str], name: str, parse: Callable[[str], int]) -> int | None:
    try:
        return parse(settings[name]) if name in settings else None
    except ArgumentTypeError as error:
        raise JobError(f"the setting {name}: {error}") from None
