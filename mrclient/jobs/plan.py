"""Working out a job's steps and their settings, and refusing what minidfs would get wrong."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.messages.tasks import InputFormat, Step
from mrclient.engine.settings import (
    DELIMITER,
    INPUT_FORMAT,
    JOB_NAME,
    SKIP_HEADER,
    current_name,
    java_class,
    note_idle_settings,
    note_no_effect,
    step_from,
)
from mrclient.engine.shuffle import keyfields
from mrclient.engine.shuffle.keyfields import PARTITIONER, settings_obeyed
from mrclient.engine.shuffle.records import Ordering, by_key_and_value
from mrclient.jobs.job import MRJob
from mrclient.jobs.mrjob_conf import Conf, overlay_variables
from mrclient.jobs.options import map_count, reducer_count
from mrclient.jobs.step import MRStep

MAPS = "mapreduce.job.maps"
REDUCERS = "mapreduce.job.reduces"

_UNSUPPORTED_ATTRIBUTES = ("spark", "LIBJARS", "libjars")
_NEVER_CALLED = (
    *("pick_protocols", "run_mapper", "run_combiner", "run_reducer"),
    *("map_pairs", "combine_pairs", "reduce_pairs"),
)
"""Tasks do this work in their own way, so a job that overrides one would get another answer."""
_RENAMED = {"configure_options": "configure_args", "load_options": "load_args"}
"""Methods of mrjob's older releases, which 0.7 no longer calls."""
_FIXED_SETTINGS = {
    "mapreduce.job.output.group.comparator.class": "",
    "mapreduce.output.textoutputformat.separator": "\t",
    "stream.map.input.field.separator": "\t",
    "stream.map.output.field.separator": "\t",
    "stream.reduce.input.field.separator": "\t",
    "stream.reduce.output.field.separator": "\t",
}
"""With any other value these would change the output on Hadoop, so they are refused."""
_COMMAND_SETTINGS = ("stream.non.zero.exit.is.failure", "stream.stderr.reporter.prefix")
_SORT_VALUES_ON_HADOOP = {
    keyfields.KEY_FIELDS: "2",
    keyfields.PARTITIONER: "KeyFieldBasedPartitioner",
    keyfields.PARTITIONER_OPTIONS: "-k1,1",
}
"""What mrjob turns `SORT_VALUES` into. Jobs rely on it when they add a comparator of their own."""


def plan_steps(job: MRJob, conf: Conf) -> list[tuple[Step, dict[str, str]]]:
    """Each step as the scheduler sees it, with its settings."""
    overridden = (n for n in _NEVER_CALLED if getattr(type(job), n) is not getattr(MRJob, n))
    for name in (*(n for n in _UNSUPPORTED_ATTRIBUTES if getattr(job, n, None)), *overridden):
        raise JobError(f"minidfs does not support {name}, which {type(job).__name__} defines")
    for old, new in _RENAMED.items():
        if hasattr(job, old):
            note_no_effect(f"{old}(), which mrjob now calls {new}(),")
    for name in ("INPUT_PROTOCOL", "INTERNAL_PROTOCOL", "OUTPUT_PROTOCOL"):
        is_used = getattr(type(job), name.lower()) is getattr(MRJob, name.lower())
        if is_used and not callable(getattr(job, name)):
            raise JobError(f"{name} must be a protocol's class, with no quotes and no () after it")
    steps = job.steps()
    if not steps:
        raise JobError(f"{type(job).__name__} has no mapper, combiner, reducer or steps()")
    if not isinstance(steps, list | tuple) or not all(isinstance(s, MRStep) for s in steps):
        raise JobError("steps() must return a list of MRStep")
    if any(step["mapper_raw"] for step in steps[1:]):
        raise JobError("only a job's first step can have mapper_raw")
    return [_plan_step(job, conf, step, number) for number, step in enumerate(steps)]


def _plan_step(job: MRJob, conf: Conf, step: MRStep, number: int) -> tuple[Step, dict[str, str]]:
    # A step's own settings win, because a step that asks for one reducer usually needs just one.
    options = job._standard_options()
    flags = {
        REDUCERS: options.reducers,
        MAPS: options.maps if number == 0 else None,
        PARTITIONER: job.partitioner(),
        INPUT_FORMAT: job.hadoop_input_format(),
        SKIP_HEADER: options.skips_each_header or None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = _overlay(conf.jobconf, job.jobconf(), dict(options.jobconf), given, step.jobconf)
    _check_formats(job, step, number, settings)
    ordering = settings_obeyed(_with_sort_values(settings) if job.sort_values() else settings)
    has_commands = any(each.has_commands() for each in job.steps())
    for_commands = _COMMAND_SETTINGS if has_commands else ()
    note_idle_settings(
        settings, [JOB_NAME, MAPS, REDUCERS, *_FIXED_SETTINGS, *ordering, *for_commands]
    )
    # Settings are what a task finds in its environment.
    settings |= overlay_variables(conf.cmdenv, dict(options.cmdenv))
    ordering_of(settings, bool(job.sort_values()))  # Better to fail here than in every task.
    reducers = count_setting(settings, REDUCERS, reducer_count)
    reducers = (1 if reducers is None else reducers) if step.has("reducer") else 0
    planned = step_from(settings, reducers, count_setting(settings, MAPS, map_count))
    if step["mapper_raw"] and planned.input_format != InputFormat():
        raise JobError(
            "mapper_raw takes whole files, so it cannot go with --skip-header, an input format or "
            "a record delimiter"
        )
    if step["mapper_raw"]:
        planned = replace(planned, min_split_bytes=None)  # A file cannot be shared among tasks.
    return replace(planned, reads_step=number - 1 if number else None), settings


def _check_formats(job: MRJob, step: MRStep, number: int, settings: Mapping[str, str]) -> None:
    java_class(settings, INPUT_FORMAT, ("TextInputFormat", "NLineInputFormat"))
    output_format = job.hadoop_output_format() or "TextOutputFormat"
    if output_format.rpartition(".")[2] != "TextOutputFormat":
        raise JobError(f"minidfs does not support HADOOP_OUTPUT_FORMAT = {output_format!r}")
    for name in map(current_name, step.jobconf if number else ()):
        if name in (DELIMITER, INPUT_FORMAT, SKIP_HEADER):
            raise JobError(f"minidfs does not support the setting {name} after a job's first step")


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
