"""What the person who started a job sees on stderr: its progress, and a summary at the end."""

import sys
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from dfswire.messages.jobs import AttemptReport, JobProgress, JobReport
from dfswire.text import count_of, format_size
from mrclient.engine import counters
from mrclient.submit.runner import Observer

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_WHERE_PRINTS_GO = {
    "inline": "it is above, on stderr",
    "local": "it is above, on stderr",
    "spark": "to read it, run with -r local",
}
"""By the name that a job has, where there is no cluster to keep its logs."""


class ProgressDisplay(Observer):
    """Bars on a terminal. Elsewhere, a line for each tenth of the way."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._bars: Progress | None = None
        self._bar_ids: dict[str, TaskID] = {}
        self._last_line: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def ended(self, report: JobReport) -> None:
        self._stack.close()

    def progressed(self, progress: JobProgress) -> None:
        if not progress.maps:
            return
        step = f"step {progress.step + 1} of {progress.steps}: " if progress.steps > 1 else ""
        phases = {f"{step}{count_of(progress.maps, 'map')}": progress.map_fraction}
        if progress.reducers:
            phases[f"{step}{count_of(progress.reducers, 'reducer')}"] = progress.reduce_fraction
        waiting = f" (waiting for {progress.waiting_for})" if progress.waiting_for else ""
        if sys.stderr.isatty():
            self._move_bars(phases, waiting)
            return
        tenths = progress.step, [int(done * 10) for done in phases.values()], waiting
        if tenths != self._last_line:
            self._last_line = tenths
            reduce = f" reduce {progress.reduce_fraction:.0%}" if progress.reducers else ""
            print(f"{step}map {progress.map_fraction:.0%}{reduce}{waiting}", file=sys.stderr)

    def _move_bars(self, phases: dict[str, float], waiting: str) -> None:
        if self._bars is None:
            # Imported late: it is slow, and a quick job is over before there is anything to draw.
            from rich.console import Console
            from rich.progress import Progress

            bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bars = self._stack.enter_context(bars)
        for label, bar in self._bar_ids.items():
            if label not in phases:
                self._bars.update(bar, completed=1)
        for label, done in phases.items():
            if label not in self._bar_ids:
                self._bar_ids[label] = self._bars.add_task(label, total=1)
            self._bars.update(self._bar_ids[label], completed=done, description=label + waiting)


def headline(report: JobReport) -> str:
    return f"{report.name} ({report.job}): {report.state}" + f": {report.error}" * bool(
        report.error
    )


def summarize(report: JobReport) -> list[str]:
    lines = []
    for number, of_step in enumerate(report.step_counters):
        if len(report.step_counters) > 1:
            lines.append(f"step {number + 1}")
        attempts = [attempt for attempt in report.attempts if attempt.step == number]
        rows = _stage_rows(Counter(of_step.get(counters.GROUP, {}))) | _task_rows(attempts)
        lines += [f"  {label:<9}{text}" for label, text in rows.items()]
    for group, amounts in counters.add_counters(*report.step_counters).items():
        if group != counters.GROUP:
            lines += [f"  {group}: {name} = {amount:,}" for name, amount in sorted(amounts.items())]
    totals = counters.add_counters(*report.step_counters).get(counters.GROUP, {})
    if printing := totals.get(counters.PRINTING_TASKS):
        where = _WHERE_PRINTS_GO.get(report.job, f"read it with `dfs job logs {report.job}`")
        lines.append(
            f"  {count_of(printing, 'task')} printed, which is not in the output: {where}."
        )
    first_maps = {a.task for a in report.attempts if a.step == 0 and a.kind == "map"}
    if len(first_maps) == 1 and report.state == "succeeded":
        lines.append(
            "  One map task read all the input. For more, pass --maps N, or put the file with a "
            "smaller --chunk-size. (A compressed file cannot be split.)"
        )
    return lines


def _stage_rows(count: Counter[str]) -> dict[str, str]:
    read = count_of(count[counters.MAP_INPUT_RECORDS], "record")
    rows = {}
    if sampled := count[counters.SAMPLED_RECORDS]:
        rows["sample"] = f"{count_of(sampled, 'record')} read first, to choose the key ranges"
    rows["map"] = (
        f"{read} in ({format_size(count[counters.MAP_INPUT_BYTES])}), "
        f"{count[counters.MAP_OUTPUT_RECORDS]:,} out"
    )
    if combined := count[counters.COMBINE_INPUT_RECORDS]:
        left = count[counters.COMBINE_OUTPUT_RECORDS]
        saved = 1 - left / combined
        rows["combine"] = f"{count_of(combined, 'record')} in, {left:,} out: {saved:.1%} saved"
    if reduced := count[counters.REDUCE_INPUT_RECORDS]:
        rows["shuffle"] = format_size(count[counters.SHUFFLE_BYTES])
        groups = count[counters.REDUCE_INPUT_GROUPS]
        keys = f" under {count_of(groups, 'key')}" if groups else ""
        out = count[counters.OUTPUT_RECORDS]
        rows["reduce"] = f"{count_of(reduced, 'record')} in{keys}, {out:,} out"
    if counters.CROSS_RACK_BYTES in count:
        rows["network"] = f"{format_size(count[counters.CROSS_RACK_BYTES])} crossed racks"
    return rows


def _task_rows(attempts: list[AttemptReport]) -> dict[str, str]:
    maps = Counter(a.locality for a in attempts if a.kind == "map" and a.state == "succeeded")
    rows = {}
    if maps:
        rows["locality"] = (
            f"{maps['node']:,} of {count_of(maps.total(), 'map task')} ran beside their data"
        )
        if maps["node"] < maps.total():
            rows["locality"] += f", {maps['rack']:,} on its rack, {maps['remote']:,} on another"
    others = Counter(attempt.state for attempt in attempts if attempt.state != "succeeded")
    if others:
        rows["attempts"] = ", ".join(f"{number:,} {state}" for state, number in others.items())
    return rows
