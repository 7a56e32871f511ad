"""Hadoop's job settings, which tasks find in their environment with underscores for dots."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from dfswire.errors import JobError
from dfswire.messages.tasks import CodecSuffix, InputFormat, Piece, Step, Task, TaskKind, TaskLimits
from dfswire.text import MIB, printable
from mrclient.engine.input.splits import SMALL_FILE_BYTES
from mrclient.engine.output import CODECS

JOB_NAME = "mapreduce.job.name"
MAX_SPLIT_BYTES = "mapreduce.input.fileinputformat.split.maxsize"
MIN_SPLIT_BYTES = "mapreduce.input.fileinputformat.split.minsize"
SKIP_HEADER = "minidfs.input.skip.header"
DELIMITER = "textinputformat.record.delimiter"
INPUT_FORMAT = "mapred.input.format.class"
LINES_PER_MAP = "mapreduce.input.lineinputformat.linespermap"
IGNORE_KEY = "stream.map.input.ignoreKey"
COMPRESS = "mapreduce.output.fileoutputformat.compress"
CODEC = "mapreduce.output.fileoutputformat.compress.codec"
USER_NAME = "mapreduce.job.user.name"
INPUT_PATHS = "mapreduce.input.fileinputformat.inputdir"
OUTPUT_FOLDER = "mapreduce.output.fileoutputformat.outputdir"

INPUT_FORMATS = ("TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat")
MAX_PATHS_CHARS = 20_000
"""A longer list of inputs is left out of the environment, or no command could be started."""

OLD_NAMES = {
    LINES_PER_MAP: "mapred.line.input.format.linespermap",
    COMPRESS: "mapred.output.compress",
    CODEC: "mapred.output.compression.codec",
    USER_NAME: "user.name",
    INPUT_PATHS: "mapred.input.dir",
    OUTPUT_FOLDER: "mapred.output.dir",
    MAX_SPLIT_BYTES: "mapred.max.split.size",
    MIN_SPLIT_BYTES: "mapred.min.split.size",
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.local.dir": "job.local.dir",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.job.partitioner.class": "mapred.partitioner.class",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.output.group.comparator.class": "mapred.output.value.groupfn.class",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.map.maxattempts": "mapred.map.max.attempts",
    "mapreduce.map.memory.mb": "mapred.job.map.memory.mb",
    "mapreduce.map.speculative": "mapred.map.tasks.speculative.execution",
    "mapreduce.reduce.maxattempts": "mapred.reduce.max.attempts",
    "mapreduce.reduce.memory.mb": "mapred.job.reduce.memory.mb",
    "mapreduce.reduce.speculative": "mapred.reduce.tasks.speculative.execution",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.partition": "mapred.task.partition",
    "mapreduce.task.timeout": "mapred.task.timeout",
}
"""Hadoop 2 renamed its settings, and jobs in use today ask for both names."""

_NEW_NAMES = {old: new for new, old in OLD_NAMES.items()}

_HADOOP_PREFIXES = (
    *("mapreduce.", "mapred.", "stream.", "num.key.", "yarn.", "spark."),
    *("hadoop.", "dfs.", "fs.", "io.", "ipc.", "textinputformat.", "minidfs."),
)
"""A setting with any other name is the job's own, for its tasks to read."""
_OBEYED_BY_ALL_JOBS = {
    MAX_SPLIT_BYTES,
    "mapreduce.task.timeout",
    *(f"mapreduce.map.{name}" for name in ("maxattempts", "memory.mb", "speculative")),
    *(f"mapreduce.reduce.{name}" for name in ("maxattempts", "memory.mb", "speculative")),
}


def current_name(name: str) -> str:
    return _NEW_NAMES.get(name, name)


def variable_names(name: str) -> list[str]:
    """The environment variables that carry a setting."""
    name = current_name(name)
    spellings = filter(None, (name, OLD_NAMES.get(name)))
    return [re.sub(r"[^A-Za-z0-9]", "_", spelling) for spelling in spellings]


def as_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """No variable can hold a NUL, which a record delimiter may well be."""
    fit = ((name, value) for name, value in settings.items() if "\0" not in value)
    return {variable: value for name, value in fit for variable in variable_names(name)}


def job_settings(name: str, inputs: Iterable[str], output: str | None) -> dict[str, str]:
    """What only the submitter knows of a job."""
    settings = {JOB_NAME: name, INPUT_PATHS: ",".join(inputs)}
    if len(settings[INPUT_PATHS]) > MAX_PATHS_CHARS:
        del settings[INPUT_PATHS]
    return settings | ({OUTPUT_FOLDER: output} if output else {})


def task_settings(task: Task, working_folder: Path) -> dict[str, str]:
    # Scripts cut Hadoop's ids at the underscores, so a later step's number joins the first field.
    time, _, number = task.job.removeprefix("job_").partition("_")
    task_id = f"{time}{task.step or ''}_{number or '0001'}_{task.kind[0]}_{task.index:06}"
    return {
        "mapreduce.job.id": task.job,
        "mapreduce.job.local.dir": str(working_folder),
        "mapreduce.job.maps": str(task.maps),
        "mapreduce.job.reduces": str(task.reducers),
        "mapreduce.task.attempt.id": f"attempt_{task_id}_{task.attempt}",
        "mapreduce.task.id": f"task_{task_id}",
        "mapreduce.task.ismap": "true" if task.kind == "map" else "false",
        "mapreduce.task.partition": str(task.index),
        **(piece_settings(task.split[0]) if task.split else {}),
    }


def piece_settings(piece: Piece) -> dict[str, str]:
    return {
        "mapreduce.map.input.file": piece.file.name,
        "mapreduce.map.input.start": str(piece.start),
        "mapreduce.map.input.length": str(piece.end - piece.start),
    }


def whole_number(
    settings: Mapping[str, str], name: str, default: float, least: int, most: int = 2**40
) -> int:
    text = settings.get(name, str(int(default))).strip()
    if not (text.isdecimal() and least <= int(text) < most):
        raise JobError(f"the setting {name} must be a whole number from {least}, not {text!r}")
    return int(text)


def switch(settings: Mapping[str, str], name: str, default: bool = False) -> bool:
    text = settings.get(name, str(default)).strip().lower()
    if text not in ("true", "false"):
        raise JobError(f"the setting {name} must be true or false, not {settings[name]!r}")
    return text == "true"


def java_class(settings: Mapping[str, str], name: str, known: Collection[str]) -> str:
    """The class that a setting names, without its package. The first known is the default."""
    given = settings.get(name, next(iter(known))).strip()
    if (short := given.rpartition(".")[2]) not in known:
        raise JobError(
            f"minidfs does not support the Java class {given}; it has {', '.join(known)}"
        )
    return short


def separator(settings: Mapping[str, str], name: str) -> bytes:
    return os.fsencode(settings.get(name) or "\t")


def note_idle_settings(
    settings: Mapping[str, str], obeyed: Collection[str] = (), has_lines: bool = True
) -> None:
    """Name those of Hadoop's settings that neither the engine nor this kind of job obeys."""
    obeyed = {*_OBEYED_BY_ALL_JOBS, *obeyed, *(_step_settings(settings) if has_lines else ())}
    for name in settings:
        if name.startswith(_HADOOP_PREFIXES) and name not in obeyed:
            note_no_effect(f"the setting {name}")


def _step_settings(settings: Mapping[str, str]) -> list[str]:
    """Those that `step_from` heeds. As in Hadoop, some count only together with another."""
    of_class = {"TextInputFormat": [DELIMITER], "NLineInputFormat": [LINES_PER_MAP]}
    names = of_class.get(java_class(settings, INPUT_FORMAT, INPUT_FORMATS), [])
    names += [CODEC] if switch(settings, COMPRESS) else []
    return [MIN_SPLIT_BYTES, SKIP_HEADER, INPUT_FORMAT, IGNORE_KEY, COMPRESS, *names]


@cache
def note_no_effect(what: str) -> None:
    """Say so once, however many steps or jobs of one program ask for it."""
    print(f"note: {printable(what)} has no effect on minidfs", file=sys.stderr)


def step_from(settings: Mapping[str, str], reducers: int, maps: int | None) -> Step:
    """A step that reads and writes lines, with the limits and formats of its settings."""
    min_split_bytes = whole_number(settings, MIN_SPLIT_BYTES, 0, least=0, most=2**63)
    return replace(
        limited_step(settings, reducers, maps),
        input_format=_input_format(settings),
        codec_suffix=_codec(settings),
        min_split_bytes=max(min_split_bytes, SMALL_FILE_BYTES),
    )


def limited_step(settings: Mapping[str, str], reducers: int, maps: int | None) -> Step:
    """A step that reads the job's input, with the limits that its settings ask for."""
    return Step(
        reducers,
        maps,
        map_limits=_task_limits(settings, "map"),
        reduce_limits=_task_limits(settings, "reduce"),
        max_split_bytes=whole_number(settings, MAX_SPLIT_BYTES, 0, least=0, most=2**63) or None,
    )


def _input_format(settings: Mapping[str, str]) -> InputFormat:
    name = java_class(settings, INPUT_FORMAT, INPUT_FORMATS)
    skips_header = switch(settings, SKIP_HEADER)
    gives_keys = not switch(settings, IGNORE_KEY, default=name == "TextInputFormat")
    if name == "TextInputFormat":
        return InputFormat(skips_header, os.fsencode(settings.get(DELIMITER, "")), gives_keys)
    if name == "NLineInputFormat":
        lines = whole_number(settings, LINES_PER_MAP, 1, least=1)
        return InputFormat(skips_header, gives_offsets=gives_keys, lines_per_map=lines)
    if not gives_keys:
        raise JobError(f"minidfs does not support {IGNORE_KEY}=true with {name}")
    return InputFormat(skips_header)  # The key is in the line already.


def _codec(settings: Mapping[str, str]) -> CodecSuffix:
    return CODECS[java_class(settings, CODEC, CODECS)] if switch(settings, COMPRESS) else ""


def _task_limits(settings: Mapping[str, str], kind: TaskKind) -> TaskLimits:
    number = partial(whole_number, settings)
    usual = TaskLimits()
    return TaskLimits(
        memory_bytes=number(f"mapreduce.{kind}.memory.mb", usual.memory_bytes / MIB, 1) * MIB,
        timeout_s=number("mapreduce.task.timeout", usual.timeout_s * 1000, 0) / 1000,
        attempts=number(f"mapreduce.{kind}.maxattempts", usual.attempts, 1),
        backups=settings.get(f"mapreduce.{kind}.speculative", "true").lower() != "false",
    )
