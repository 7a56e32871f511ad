"""Working out a job's steps and their settings, and refusing what minidfs would get wrong."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.messages.tasks import Step
from mrclient.engine.settings import JOB_NAME, current_name, note_idle_settings, step_from
from mrclient.engine.shuffle import keyfields
from mrclient.engine.shuffle.keyfields import PARTITIONER, settings_obeyed
from mrclient.engine.shuffle.records import Ordering, by_key_and_value
from mrclient.jobs.job import MRJob
from mrclient.jobs.mrjob_conf import Conf, overlay_variables
from mrclient.jobs.options import map_count, reducer_count
from mrclient.jobs.step import UNSUPPORTED_HOOK_NAMES, MRStep

MAPS = "mapreduce.job.maps"
REDUCERS = "mapreduce.job.reduces"

_UNSUPPORTED_ATTRIBUTES = (
    *UNSUPPORTED_HOOK_NAMES,
    *("ARCHIVES", "archives", "LIBJARS", "libjars"),
    *("HADOOP_INPUT_FORMAT", "hadoop_input_format", "HADOOP_OUTPUT_FORMAT", "hadoop_output_format"),
    *("pick_protocols", "configure_options", "load_options"),
    *("run_mapper", "run_combiner", "run_reducer", "map_pairs", "combine_pairs", "reduce_pairs"),
)
_FIXED_SETTINGS = {
    "mapreduce.job.output.group.comparator.class": "",
    "mapreduce.output.fileoutputformat.compress": "false",
    "mapreduce.output.textoutputformat.separator": "\t",
    "stream.map.input.field.separator": "\t",
    "stream.map.output.field.separator": "\t",
    "stream.reduce.input.field.separator": "\t",
    "stream.reduce.output.field.separator": "\t",
    "stream.map.input.ignoreKey": "true",
    "textinputformat.record.delimiter": "\n",
}
"""With any other value these would change the output on Hadoop, so they are refused."""
_SORT_VALUES_ON_HADOOP = {
    keyfields.KEY_FIELDS: "2",
    keyfields.PARTITIONER: "KeyFieldBasedPartitioner",
    keyfields.PARTITIONER_OPTIONS: "-k1,1",
}
"""What mrjob turns `SORT_VALUES` into. Jobs rely on it when they add a comparator of their own."""


def plan_steps(job: MRJob, conf: Conf) -> list[tuple[Step, dict[str, str]]]:
    """Each step as the scheduler sees it, with its settings."""
    for name in _UNSUPPORTED_ATTRIBUTES:
        if getattr(job, name, None):
            raise JobError(f"minidfs does not support {name}, which {type(job).__name__} defines")
    for name in ("INPUT_PROTOCOL", "INTERNAL_PROTOCOL", "OUTPUT_PROTOCOL"):
        is_used = getattr(type(job), name.lower()) is getattr(MRJob, name.lower())
        if is_used and not callable(getattr(job, name)):
            raise JobError(f"{name} must be a protocol's class, with no quotes and no () after it")
    steps = job.steps()
    if not steps:
        raise JobError(f"{type(job).__name__} has no mapper, combiner, reducer or steps()")
    if not isinstance(steps, list | tuple) or not all(isinstance(s, MRStep) for s in steps):
        raise JobError("steps() must return a list of MRStep")
    return [_plan_step(job, conf, step, number) for number, step in enumerate(steps)]


def _plan_step(job: MRJob, conf: Conf, step: MRStep, number: int) -> tuple[Step, dict[str, str]]:
    # A step's own settings win, because a step that asks for one reducer usually needs just one.
    options = job._standard_options()
    flags = {
        REDUCERS: options.reducers,
        MAPS: options.maps if number == 0 else None,
        PARTITIONER: job.partitioner(),
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = _overlay(conf.jobconf, job.jobconf(), dict(options.jobconf), given, step.jobconf)
    ordering = settings_obeyed(_with_sort_values(settings) if job.sort_values() else settings)
    note_idle_settings(settings, [JOB_NAME, MAPS, REDUCERS, *_FIXED_SETTINGS, *ordering])
    # Settings are what a task finds in its environment.
    settings |= overlay_variables(conf.cmdenv, dict(options.cmdenv))
    ordering_of(settings, bool(job.sort_values()))  # Better to fail here than in every task.
    reducers = count_setting(settings, REDUCERS, reducer_count)
    reducers = (1 if reducers is None else reducers) if step.has("reducer") else 0
    planned = step_from(settings, reducers, count_setting(settings, MAPS, map_count))
    return replace(planned, reads_step=number - 1 if number else None), settings


def _overlay(*layers: Mapping[str, object]) -> dict[str, str]:
    """Settings as text under their current names. Later layers win, and None unsets."""
    settings: dict[str, str] = {}
    for layer in layers:
        for name, value in layer.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if value is None:
                settings.pop(current_name(name), None)
            elif _FIXED_SETTINGS.get(current_name(name), text) != text:
                raise JobError(f"minidfs does not support the setting {name}={text!r}")
            else:
                settings[current_name(name)] = text
    return settings


def count_setting(
    settings: Mapping[str, str], name: str, parse: Callable[[str], int]
) -> int | None:
    try:
        return parse(settings[name]) if name in settings else None
    except ArgumentTypeError as error:
        raise JobError(f"the setting {name}: {error}") from None


def ordering_of(settings: Mapping[str, str], sort_values: bool) -> Ordering:
    """How a step's shuffle partitions and sorts, given `SORT_VALUES` and Hadoop's key settings."""
    if sort_values:
        if settings.keys().isdisjoint([*_SORT_VALUES_ON_HADOOP, keyfields.COMPARATOR]):
            return Ordering(sort_key=by_key_and_value)  # The same order, with no cutting.
        settings = _with_sort_values(settings)
    return keyfields.ordering_from_settings(settings) or Ordering()


def _with_sort_values(settings: Mapping[str, str]) -> dict[str, str]:
    return {**_SORT_VALUES_ON_HADOOP, **settings}
