"""A task: what it is given, and how it ends. The job engine and the scheduler both speak this."""

from typing import Literal

from dfswire.messages import Count, Message, Name
from dfswire.text import GIB

TaskKind = Literal["map", "reduce"]
Counters = dict[str, dict[str, int]]
"""Amounts by group, then by name."""
CodecSuffix = Literal["", ".deflate", ".gz", ".bz2", ".snappy", ".lz4", ".zst"]

PYTHON_VARIABLES = {
    # Sets and dicts of strings then iterate alike in every attempt at a task.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    # What a task prints must reach its log even if the task is killed.
    "PYTHONUNBUFFERED": "1",
}
"""For the Python that a task runs in."""


class InputFile(Message, frozen=True):
    """One file of a job's input."""

    name: str
    """What the user calls it, for messages and for `mapreduce_map_input_file`."""
    path: str
    """Where a task opens it: in the job's staging folder, or on the local disk when inline."""
    size: Count
    is_decompressed: bool = False
    """If so it holds plain text, whatever its name says."""
    source: Count = 0
    """Which of the job's sources it belongs to. A self-join has the same file in two."""


class Windows(Message, frozen=True):
    """Stretches of equal size, spread evenly over a piece."""

    count: Count
    size: Count


class Piece(Message, frozen=True):
    """The records of a file that start at an offset in `range(start, end)`."""

    file: InputFile
    start: Count
    end: Count
    windows: Windows | None = None
    """When sampling, the only parts to read."""


class TaskLimits(Message, frozen=True):
    """What a task may use, and how often it may be tried."""

    memory_bytes: Count = 2 * GIB
    timeout_s: float = 600
    """How long a task may show no sign of life. 0 means for ever."""
    attempts: Count = 4
    """How often a task may fail before the job does."""
    backups: bool = True
    """Whether a straggler gets a second attempt beside it."""


class InputFormat(Message, frozen=True):
    """How the lines that mappers get are made from the job's input. By default they are its own."""

    skips_header: bool = False
    """Whether each file's first record is left out."""
    delimiter: bytes = b""
    """If set, this ends a record, and a line break does not."""
    gives_offsets: bool = False
    """Whether a record comes after its offset in the file and a tab."""
    lines_per_map: Count = 0
    """If set, each split has this many lines of one file, as with Hadoop's NLineInputFormat."""


class Step(Message, frozen=True):
    """One round of map and reduce. What the tasks compute is known only to the job's program."""

    reducers: Count
    """With none, there is no shuffle, and each map task writes one part of the output."""
    maps: Count | None = None
    """How many splits to make. By default, one for each chunk, but see `min_split_bytes`."""
    reads_step: Count | None = None
    """The earlier step whose output is this one's input. By default it reads the job's input."""
    map_limits: TaskLimits = TaskLimits()
    reduce_limits: TaskLimits = TaskLimits()
    max_split_bytes: Count | None = None
    """If set, there are as many more splits as it takes for none to be larger."""
    total_order: bool = False
    """Whether each reducer gets one range of the keys, and not those that hash to it."""
    samples_for_reducers: Count = 0
    """Set in a step that the engine adds, to find this many key ranges for the step after it."""
    input_format: InputFormat = InputFormat()
    """Heeded only in a step that reads the job's input."""
    split_ends: tuple[tuple[Count, ...], ...] | None = None
    """With `lines_per_map`, the offsets at which each input file's splits end. The submitter
    finds them, since the scheduler reads no file."""
    codec_suffix: CodecSuffix = ""
    """How the parts are compressed, and so how their names end. Heeded only in the last step."""
    part_prefix: Literal["part-", "part-m-", "part-r-"] = "part-"
    """The longer ones are those of Hadoop's newer Java API."""
    min_split_bytes: Count | None = None
    """If set, an input of few chunks is by default cut finer, into splits of at least this."""

    def part_name(self, task: int) -> str:
        return f"{self.part_prefix}{task:05}{self.codec_suffix}"

    @property
    def is_helper(self) -> bool:
        """Whether the engine added this step, to serve the one after it."""
        return self.samples_for_reducers > 0


class Partition(Message, frozen=True):
    """The stretch of a map task's output file that is meant for one reducer."""

    offset: Count
    size: Count
    digest: bytes


class MapOutput(Message, frozen=True):
    """Where a reducer finds its partition of one map task's output."""

    attempt: Name
    node: Name
    partition: Partition


class Task(Message, frozen=True):
    """One map or reduce task, with its input. Its attempts differ only in `attempt`."""

    job: Name
    step: Count
    """Counted from 0."""
    kind: TaskKind
    index: Count
    reducers: Count
    split: tuple[Piece, ...] = ()
    """A map task's input."""
    map_outputs: tuple[MapOutput, ...] = ()
    """A reduce task's input, in the order of the splits."""
    maps: Count = 1
    """How many map tasks its step has."""
    attempt: Count = 0
    """How many attempts at it were started before this one."""


class TaskResult(Message, frozen=True, tag=True):
    """What an attempt that succeeded hands back."""

    counters: Counters
    partitions: tuple[Partition, ...] = ()
    """One for each reducer, if this was a map task of a step that has reducers."""


class RecordPlace(Message, frozen=True):
    """Which input record a task was working on.

    A task sees only its own piece, so it cannot know the line's number in the whole file.
    """

    file: InputFile
    counted_from_offset: Count
    lines_before: Count
    """Line breaks between `counted_from_offset` and the record."""
    text: str
    """The start of the record."""
    lines_skipped: Count | None = None
    """Line breaks before `counted_from_offset`, once the job's submitter has counted them."""

    @property
    def is_counted(self) -> bool:
        return self.lines_skipped is not None or not self.counted_from_offset


class TaskFailure(Message, frozen=True, tag=True):
    """Why an attempt failed, with all that helps its user to find the cause."""

    summary: str
    """One line, such as `ZeroDivisionError: division by zero`."""
    traceback: str = ""
    record: RecordPlace | None = None
    key: str | None = None
    """The key that a combiner or reducer was working on."""
    first_given: str | None = None
    """Set if the fault may lie in any line or key, from this one up to `record` or `key`."""
    hint: str = ""
    """The likely cause, where the engine can tell."""
    log_tail: str = ""
    """The last lines that the task printed."""
    lost_map_attempt: Name | None = None
    """Set if the task is blameless: this map attempt's output was unreachable or damaged."""
    is_over_quota: bool = False
    """Set if its output was refused for that reason, as it would be on any node."""
    is_key_changed: bool = False
    """Set by the node if the task's credential ended under it, since a machine was revoked."""
    is_crowded_out: bool = False
    """Set if the task is blameless: others filled its node's disk while it ran."""
