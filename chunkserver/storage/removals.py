"""Removals that a failing disk refused. They are tried again until it recovers."""

import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import NoReturn


class Removals:
    """They are kept in memory only, since a node that starts finds what is left over anyway."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def later(self, remove: Callable[[], None]) -> None:
        self._waiting.put(remove)

    def now_or_later(self, remove: Callable[[], None]) -> OSError | None:
        """Returns the disk's error, if it has to be later."""
        try:
            remove()
        except OSError as error:
            self.later(remove)
            return error
        return None

    def retry_for_ever(self, pause_s: float) -> NoReturn:
        while True:
            if self.now_or_later(self._waiting.get()):
                time.sleep(pause_s)
