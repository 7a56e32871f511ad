"""What a running task knows about itself: its counters, its progress and what it is working on."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import TypeVar

from dfswire.messages.tasks import Counters, RecordPlace, Task
from mrclient.engine import counters
from mrclient.engine.lines import LineBlock, excerpt

MEMORY_BYTES = 100 << 20
"""How much the shuffle buffers before it spills. A combiner's buffer may hold as much again."""
REPORT_INTERVAL_S = 0.1
MAX_CALLS_BETWEEN_REPORTS = 256

Item = TypeVar("Item")


@dataclass(frozen=True)
class _LineCursor:
    block: LineBlock
    unread: Iterator[object]

    def place(self) -> RecordPlace:
        return self.block.place(max(self.block.line_count - length_hint(self.unread) - 1, 0))


class Attempt:
    def __init__(
        self,
        task: Task,
        report: Callable[[float, Counters], None],
        memory_bytes: int,
        is_sampling: bool = False,
    ) -> None:
        self.task = task
        self.is_sampling = is_sampling
        self.memory_bytes = memory_bytes
        self.counters: Counters = {}
        self.fraction_done = 0.0
        self.working_on: _LineCursor | bytes | None = None
        """The input line or the encoded key to blame, should something raise now."""
        self._report = report
        self._counter_count = 0
        self._calls_between_reports = 1
        self._paced_at_s = time.monotonic()

    def count(self, name: str, amount: int = 1, group: str = counters.GROUP) -> None:
        """Add to a counter. Since that shows the task to be alive, it also reports."""
        amounts = self.counters.setdefault(group, {})
        if name not in amounts:
            self._counter_count += 1
            counters.check_new(group, name, self._counter_count)
        total = amounts.get(name, 0) + amount
        counters.check_amount(name, total)
        amounts[name] = total
        self.report()

    def report(self) -> None:
        self._report(min(self.fraction_done, 1.0), self.counters)

    def pace(self) -> int:
        """Report, and say how many calls of user code to make before pacing again.

        A report for each call would slow a quick mapper down, and a report for each block would
        make a slow one look hung.
        """
        self.report()
        now_s = time.monotonic()
        was_quick = now_s - self._paced_at_s < REPORT_INTERVAL_S
        calls = self._calls_between_reports * 2 if was_quick else 1
        self._calls_between_reports = min(calls, MAX_CALLS_BETWEEN_REPORTS)
        self._paced_at_s = now_s
        return self._calls_between_reports

    def follow(self, block: LineBlock, items: list[Item]) -> Iterator[Item]:
        """Iterate over one item for each line of the block, blaming the line last handed out.

        This costs nothing per line: after a failure, the iterator itself says how far it got.
        """
        unread = iter(items)
        self.working_on = _LineCursor(block, unread)
        return unread

    def current_record(self) -> RecordPlace | None:
        return self.working_on.place() if isinstance(self.working_on, _LineCursor) else None

    def current_key(self) -> str | None:
        return excerpt(self.working_on) if isinstance(self.working_on, bytes) else None
