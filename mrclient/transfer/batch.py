"""Running many file copies at once, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from dfswire.text import MIB

SMALL_FILE_BYTES = 2 * MIB
SMALL_FILES_AT_ONCE = 16

Advance = Callable[[int], object]
"""Told of each number of bytes as they are copied."""


class FileCopy(NamedTuple):
    size: int | None
    """None for a pipe."""
    run: Callable[[Advance], None]


def total_bytes(copies: Iterable[FileCopy]) -> int | None:
    sizes = [copy.size for copy in copies]
    return None if None in sizes else sum(size or 0 for size in sizes)


def run_copies(copies: Iterable[FileCopy], advance: Advance = lambda size: None) -> None:
    """Small files spend their time waiting, so they overlap. Large ones take turns."""
    running: deque[Future[None]] = deque()
    with ThreadPoolExecutor(SMALL_FILES_AT_ONCE, "copy") as threads:
        for copy in copies:
            if copy.size is None or copy.size > SMALL_FILE_BYTES:
                copy.run(advance)
                continue
            if len(running) == SMALL_FILES_AT_ONCE:
                running.popleft().result()
            running.append(threads.submit(copy.run, advance))
        for rest in running:
            rest.result()
