"""Running many file copies at once, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from dfswire.text import MIB

SMALL_FILE_BYTES = 2 * MIB
SMALL_FILES_AT_ONCE = 16
WIND_DOWN_S = 2

Advance = Callable[[int], object]
"""Told of each number of bytes as they are copied."""


class FileCopy(NamedTuple):
    size: int | None
    """None for a pipe."""
    run: Callable[[Advance], None]


def total_bytes(sizes: Iterable[int | None]) -> int | None:
    sizes = list(sizes)
    return None if None in sizes else sum(size or 0 for size in sizes)


def run_copies(copies: Iterable[FileCopy], advance: Advance = lambda size: None) -> None:
    """Small files spend their time waiting, so they overlap. Large ones take turns."""
    running: deque[Future[None]] = deque()
    threads = ThreadPoolExecutor(SMALL_FILES_AT_ONCE, "copy")
    try:
        for copy in copies:
            if copy.size is None or copy.size > SMALL_FILE_BYTES:
                copy.run(advance)
                continue
            if len(running) == SMALL_FILES_AT_ONCE:
                running[0].result()
                running.popleft()
            running.append(threads.submit(copy.run, advance))
        for rest in running:
            rest.result()
    finally:
        # After Ctrl-C or a fault, the rest may finish, unless they wait for a silent node.
        threads.shutdown(wait=False, cancel_futures=True)
        wait([copy for copy in running if not copy.cancelled()], WIND_DOWN_S)
