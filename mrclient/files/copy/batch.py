"""Running many file copies at once, in bounded memory."""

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
    """A copy that is checked and ready to run, of one file or of a group of small ones."""

    size: int | None
    """None for a pipe."""
    run: Callable[[Advance], None]
    weight: int = 1
    """How many of the `SMALL_FILES_AT_ONCE` it counts as."""


def total_bytes(sizes: Iterable[int | None]) -> int | None:
    sizes = list(sizes)
    return None if None in sizes else sum(size or 0 for size in sizes)


def run_copies(copies: Iterable[FileCopy], advance: Advance = lambda size: None) -> None:
    """Small files spend their time waiting, so they overlap. Large ones take turns."""
    running: dict[Future[None], int] = {}
    threads = ThreadPoolExecutor(SMALL_FILES_AT_ONCE, "copy")
    try:
        for copy in copies:
            if copy.size is None or copy.size > SMALL_FILE_BYTES:
                copy.run(advance)
                continue
            while sum(running.values()) + copy.weight > SMALL_FILES_AT_ONCE:
                (oldest := next(iter(running))).result()
                del running[oldest]
            running[threads.submit(copy.run, advance)] = copy.weight
        for rest in running:
            rest.result()
    finally:
        # After Ctrl-C or a fault, the rest may finish, unless they wait for a silent node.
        threads.shutdown(wait=False, cancel_futures=True)
        wait([copy for copy in running if not copy.cancelled()], WIND_DOWN_S)
