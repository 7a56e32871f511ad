"""How a command ends: a fault is one line on stderr and exit status 1, never a traceback."""

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from dfswire.errors import DfsError, JobError
from dfswire.text import printable


def describe_error(error: OSError) -> str:
    if isinstance(error, JobError):
        lines = [*str(error).split("\n"), *getattr(error, "__notes__", ())]
        return "\n".join(map(printable, lines))
    if isinstance(error, DfsError) or not error.strerror:
        return printable(str(error))
    return printable(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)


def show_bytes(data: bytes | memoryview) -> None:
    """With PYTHONUNBUFFERED set, one write may take only a part."""
    while data:
        data = data[sys.stdout.buffer.write(data) :]


def run_command(name: str, command: Callable[[], object]) -> None:
    """Returns only if the command succeeds."""
    # So that `kill` cleans up as Ctrl-C does: no half-written file, no job left running.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command()
        sys.stdout.flush()
    except KeyboardInterrupt:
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
    finally:
        signal.signal(signal.SIGTERM, before)


def clean_up_on_hangup() -> None:
    """Closing the terminal then removes a temporary cluster, as Ctrl-C does."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _exit_now(status: int) -> NoReturn:
    """Python would first wait for threads, which may be retrying a node that is not there."""
    sys.stderr.flush()
    os._exit(status)
