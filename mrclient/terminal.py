"""How a command ends: a fault is one line on stderr and exit status 1, never a traceback."""

import codecs
import io
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from dfswire.errors import JobError, describe_error

CLEANUP_S = 10
"""How long an interrupted command may clean up before another signal cuts that short."""

STOP_SIGNALS = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]
"""By name, since only POSIX has SIGHUP, and only Windows has SIGBREAK."""
_AS_TEXT = codecs.getincrementaldecoder("utf-8")("backslashreplace")


def show_bytes(data: bytes | memoryview) -> None:
    if not hasattr(sys.stdout, "buffer"):  # A notebook's cell takes only text.
        sys.stdout.write(_AS_TEXT.decode(data))
        return
    while data:  # With PYTHONUNBUFFERED set, one write may take only a part.
        data = data[sys.stdout.buffer.write(data) :]


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """`kill` and a closed terminal clean up as Ctrl-C does: no half-written file, no job running.

    Signals often come twice: `timeout` sends one to the command and one to its process group. The
    second must not interrupt the cleanup. One that is ignored, as under `nohup`, stays so.
    """
    interrupted_s = 0.0

    def interrupt(number: int, frame: object) -> None:
        nonlocal interrupted_s
        if not (_is_cleaning_up() and time.monotonic() < interrupted_s + CLEANUP_S):
            interrupted_s = time.monotonic()
            raise KeyboardInterrupt

    obeyed = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in obeyed}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_cleaning_up() -> bool:
    """Whether an interrupt is being handled, or a generator that it left behind is being closed."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt | GeneratorExit):
        error = error.__context__
    return error is not None


@signals_as_interrupts()
def run_command(name: str, command: Callable[[], object]) -> None:
    """Returns only if the command succeeds."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's script.
    try:
        command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        with suppress(OSError):  # The terminal may be gone.
            print(f"{name}: interrupted", file=sys.stderr)
        _exit_now(130)
    except BrokenPipeError:
        _exit_now(141)  # The reader, such as `head`, has seen enough.
    except OSError as error:
        if getattr(error, "__notes__", None) and not isinstance(error, JobError):
            raise  # It arose in an inline job's own code, where the traceback is the explanation.
        print(f"{name}: {describe_error(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _exit_now(1)  # The fault is stdout's. Python would try once more, and complain again.
        sys.exit(1)


def _exit_now(status: int) -> NoReturn:
    """Python would first wait for threads, which may be retrying a node that is not there."""
    if "IPython" in sys.modules:  # Under `%run`, the process is the user's notebook or shell.
        sys.exit(status)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)
