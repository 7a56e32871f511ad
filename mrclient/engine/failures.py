"""Why a task failed, in terms of the user's code and the record that it was given.

`failure_of` collects the facts in the task, and `describe_failure` words them in the client.
"""

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import sep
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from dfswire.errors import DfsError, JobError, QuotaExceeded
from dfswire.messages.tasks import InputFile, MapOutput, TaskFailure
from dfswire.text import printable
from mrclient.engine.attempt import TaskAttempt

MAX_LINE_CHARS = 500
MAX_TRACEBACK_CHARS = 20_000
COUNTING_BLOCK_BYTES = 1 << 20

_OUR_CODE = f"{Path(__file__).parents[1]}{sep}"
_STANDARD_LIBRARY = f"{Path(traceback.__file__).parent}{sep}"
_OUR_PACKAGES = {"chunkserver", "dfswire", "mrclient"}

PYTHON_2_SIGNS = (
    r"SyntaxError: (Missing parentheses in call|multiple exception types must be)"
    r"|NameError: name '(xrange|unicode|basestring|long|raw_input|reduce)'"
    r"|no attribute '(iteritems|iterkeys|itervalues|has_key|maxint)'"
    r"|for >>: 'builtin_function_or_method'"
)
PYTHON_2_HINT = "This looks like Python 2, and jobs run on Python 3."

_ITERATOR = r"((itertools\.)?chain|(list|tuple)_iterator|map|generator)"
_HINTS = {
    r"ModuleNotFoundError": (
        "Install the module where the tasks run. One of your own is shipped with the job if it "
        "lies beside the script and an import statement names it, or if FILES lists it. For "
        "mapreduce(), import it outside the function."
    ),
    r"FileNotFoundError": (
        "Each task runs in a folder of its own. To give it a file, list the file in FILES or "
        "declare its option with add_file_arg(). For mapreduce(), read it outside the function."
    ),
    rf"TypeError: Object of type {_ITERATOR} is not JSON serializable": (
        "An iterator, such as a key's values, cannot be yielded. Try list(values)."
    ),
    r"TypeError: (Object of type \S+ is not JSON serializable|keys must be str)": (
        "Keys and values travel as JSON. Convert this one to a str, number, list or dict, or set "
        "INTERNAL_PROTOCOL and OUTPUT_PROTOCOL to PickleProtocol."
    ),
    rf"TypeError: (object of type '{_ITERATOR}' has no len"
    rf"|'{_ITERATOR}' object is not subscriptable)": (
        "The values of a key are an iterator, which can be read once. Try list(values)."
    ),
    f".*({PYTHON_2_SIGNS})": PYTHON_2_HINT,
    r"SystemExit": "The job called sys.exit(). To skip a record, return instead.",
}
_NOT_A_PAIR = r"values to unpack|cannot unpack non-iterable|object is not iterable"


class LostMapOutput(DfsError):
    """A map's output could not be fetched. The reducer is blameless; the map has to run again."""

    def __init__(self, source: MapOutput, reason: str) -> None:
        super().__init__(f"the output of {source.attempt} on {source.node} {reason}")
        self.attempt = source.attempt


def failure_of(error: BaseException, attempt: TaskAttempt, working_folder: Path) -> TaskFailure:
    if isinstance(error, LostMapOutput):
        return TaskFailure(_summary(error), lost_map_attempt=error.attempt)
    if isinstance(error, JobError) and not _came_from_the_job(error):
        record, key = attempt.current_record(), attempt.current_key()
        return TaskFailure(_summary(error), record=record, key=key, first_given=attempt.first_given)
    if isinstance(error, OSError) and not _came_from_the_job(error):
        # A disk or the network failed, or the NameNode refused, whatever the record.
        return TaskFailure(_summary(error), is_over_quota=isinstance(error, QuotaExceeded))
    return TaskFailure(
        summary=_summary(error),
        traceback=user_traceback(error).replace(f"{working_folder}{sep}", ""),
        record=attempt.current_record(),
        key=attempt.current_key(),
        hint=hint_for(error),
    )


def user_traceback(error: BaseException) -> str:
    """The traceback without the engine's frames, unless they are all there is to go by."""
    report = traceback.TracebackException.from_exception(error)
    frames = _user_frames(report.stack)
    if frames or hint_for(error) or isinstance(error, SyntaxError | DfsError):
        report.stack = traceback.StackSummary.from_list(frames)
    text = "\n".join(line[:MAX_LINE_CHARS] for line in "".join(report.format()).split("\n"))
    return _encodable(text.rstrip()[-MAX_TRACEBACK_CHARS:])


def hint_for(error: BaseException) -> str:
    summary = _summary(error)
    frames = traceback.extract_tb(error.__traceback__)
    if frames and frames[-1].filename.startswith(_OUR_CODE) and re.search(_NOT_A_PAIR, summary):
        return "A mapper, combiner or reducer must yield pairs: `yield key, value`."
    return next((hint for pattern, hint in _HINTS.items() if re.match(pattern, summary)), "")


def _came_from_the_job(error: BaseException) -> bool:
    """Whether it arose in the user's code, and not in the engine's or in the task's context."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _OUR_PACKAGES and package not in sys.stdlib_module_names:
            return True
    return False


def _user_frames(frames: traceback.StackSummary) -> list[traceback.FrameSummary]:
    """The user's own frames, and those of the libraries that they called."""
    called = [frame for frame in frames if not frame.filename.startswith((_OUR_CODE, "<frozen"))]
    while called and called[0].filename.startswith(_STANDARD_LIBRARY):
        del called[0]
    return called


def _summary(error: BaseException) -> str:
    if isinstance(error, DfsError):
        text = str(error)
    else:
        # A syntax error begins with indented lines that quote the source.
        lines = traceback.format_exception_only(error)
        text = next(line for line in lines if not line.startswith(" "))
    return _encodable(text.partition("\n")[0][:MAX_LINE_CHARS])


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def describe_failure(failure: TaskFailure, open_input: Callable[[InputFile], BinaryIO]) -> str:
    """The traceback and its circumstances, safe to print on a terminal."""
    what = map(printable, (failure.traceback or failure.summary).split("\n"))
    return "\n".join([*what, *describe_circumstances(failure, open_input)])


def describe_circumstances(
    failure: TaskFailure, open_input: Callable[[InputFile], BinaryIO]
) -> list[str]:
    """The lines that follow the traceback."""
    lines = []
    for words, record in whereabouts(with_lines_counted(failure, open_input)):
        lines += [words] if record is None else [words, f"    {record}"]
    if failure.log_tail:
        lines.append("The last that it printed:")
        lines += [f"    {line}" for line in failure.log_tail.split("\n")]
    if failure.hint:
        lines.append(f"Hint: {failure.hint}")
    return list(map(printable, lines))


def whereabouts(failure: TaskFailure) -> Iterator[tuple[str, str | None]]:
    """What the task was working on, in words, each with the record's text if it is about one."""
    is_range = failure.first_given is not None
    if record := failure.record:
        name, first = record.file.name, (record.lines_skipped or 0) + 1
        line = first + record.lines_before
        counting = "" if record.is_counted else f", counting from byte {record.counted_from_offset}"
        if is_range:
            yield f"after it was given lines {first} to {line} of {name}{counting}", None
        else:
            yield f"while reading {name}:{line}{counting}", record.text
    if failure.key is not None and is_range:
        yield f"after it was given the keys from {failure.first_given} to {failure.key}", None
    elif failure.key is not None:
        yield f"while working on the key {failure.key}", None


def with_lines_counted(
    failure: TaskFailure, open_input: Callable[[InputFile], BinaryIO]
) -> TaskFailure:
    """With the lines that come before the task's own piece of the file, if it can be read."""
    if (record := failure.record) and not record.is_counted:
        # The job's failure is the news, and a second fault must not hide it.
        with suppress(OSError), open_input(record.file) as stream:
            lines = _count_line_breaks(stream, record.counted_from_offset)
            return replace(failure, record=replace(record, lines_skipped=lines))
    return failure


def _count_line_breaks(stream: BinaryIO, bytes_left: int) -> int:
    breaks = 0
    while bytes_left and (data := stream.read(min(bytes_left, COUNTING_BLOCK_BYTES))):
        breaks += data.count(b"\n")
        bytes_left -= len(data)
    return breaks
