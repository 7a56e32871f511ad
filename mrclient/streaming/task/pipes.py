"""Moving data through a child process.

Each of its three pipes has a thread, since Windows cannot wait for several pipes at once. So the
child may read and write in any order without a deadlock. A thread only moves the few blocks that
it is ordered to, and all else happens in the task's own thread.
"""

import errno
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from threading import Thread
from typing import IO

from dfswire.errors import JobError
from dfswire.text import KIB, MIB
from mrclient.submit.local import killing_on_exit

READ_BYTES = 64 * KIB
BLOCKS_AHEAD = 2
"""Orders that each thread has, so that it can go on while its last block is dealt with."""
MAX_LINE_BYTES = 64 * MIB
POLL_S = 0.5
"""How often to look whether the child has failed, while its pipes are silent."""


@contextmanager
def child_process(command: list[str], environment: Mapping[str, str]) -> Iterator[Popen[bytes]]:
    """It stays in the task's process group, and so dies with the task."""
    child = Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment)
    try:
        with killing_on_exit(child):
            yield child
    finally:
        child.wait()


def exchange(
    child: Popen[bytes],
    blocks: Iterator[bytes],
    on_stderr: Callable[[bytes], None],
    on_activity: Callable[[], None],
    has_failed: Callable[[], bool],
) -> Generator[bytes, None, None]:
    """Feed the child for as long as it reads, and yield what it writes, until its pipes close.

    As in Hadoop, that may be long after it has exited, since what it started in the background
    writes to them too. Only a child that has failed is not waited for.
    """
    assert child.stdin and child.stdout and child.stderr
    news: SimpleQueue[_News] = SimpleQueue()
    stdin, stdout, stderr = (_Pump(p, news) for p in (child.stdin, child.stdout, child.stderr))
    working = {stdin, stdout, stderr}
    try:
        for _ in range(BLOCKS_AHEAD):
            stdin.orders.put(next(blocks, None))
            stdout.orders.put(READ_BYTES)
            stderr.orders.put(READ_BYTES)
        while working:
            had_failed = has_failed()
            try:
                pump, outcome = news.get(timeout=POLL_S)
            except Empty:
                if had_failed:
                    return
                continue
            on_activity()
            if isinstance(outcome, OSError):
                raise outcome
            if outcome is None:
                working.remove(pump)
            elif pump is stdin:
                pump.orders.put(next(blocks, None))
            else:
                pump.orders.put(READ_BYTES)
                if pump is stdout:
                    yield outcome
                else:
                    on_stderr(outcome)
    finally:
        for pump in working:  # Not waited for: a stray process may keep a pipe open and silent.
            pump.orders.put(None)


_News = tuple["_Pump", bytes | OSError | None]
"""The bytes that a pump has read or written, or its fault, or None when its pipe has closed."""


class _Pump:
    """A thread that serves one pipe. It also closes it, which is not safe from another thread."""

    def __init__(self, pipe: IO[bytes], news: SimpleQueue[_News]) -> None:
        self.orders: SimpleQueue[bytes | int | None] = SimpleQueue()
        """A block to write, or how much to read at most, or None to close the pipe."""
        Thread(target=self._serve, args=(pipe, news), daemon=True).start()

    def _serve(self, pipe: IO[bytes], news: SimpleQueue[_News]) -> None:
        try:
            with pipe:
                while (order := self.orders.get()) is not None:
                    moved = pipe.read(order) if isinstance(order, int) else _send(pipe, order)
                    if not moved:
                        break
                    news.put((self, moved))
            news.put((self, None))
        except OSError as error:
            news.put((self, error))


def _send(pipe: IO[bytes], block: bytes) -> bytes:
    """The block, or nothing if the child wants no more input."""
    unsent = memoryview(block)
    try:
        while unsent:
            unsent = unsent[pipe.write(unsent) :]
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EINVAL):  # The second is how Windows says it.
            return b""
        raise
    return block


def whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup output so that no line is cut in two."""
    unfinished = bytearray()
    for data in pieces:
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            yield b"".join((unfinished, lines, newline))
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > MAX_LINE_BYTES:
            raise JobError(f"a command wrote over {MAX_LINE_BYTES // MIB} MiB without a line break")
    if unfinished:
        yield bytes(unfinished)
