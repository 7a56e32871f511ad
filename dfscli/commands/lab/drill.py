"""`dfs drill`: break a temporary cluster by a script, and watch what it does."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dfscli.arguments import html_option, json_option
from dfscli.commands.clusters.cluster import show_dashboard
from dfscli.output import read_answer, say, show, show_json, show_table
from dfslab.drills.shipped import find_drill, shipped_names
from dfswire.text import format_size, printable

if TYPE_CHECKING:
    from dfslab.drills.narrator import Line
    from dfslab.drills.runner import DrillObserver, Verdict
    from dfslab.local.cluster import LocalCluster

WIDEST = 100
LABELS = {
    "fault": "FAULT", "held": "ok", "failed": "FAILED",
    "prediction": "you", "intent": "do", "action": "do",
}  # fmt: skip
COLOURS = {"fault": "red", "failed": "red", "held": "green", "prediction": "cyan"}


def _complete(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:

    return [name for name in shipped_names() if name.startswith(start)]


drill_argument = click.argument("name", metavar="NAME|FILE", shell_complete=_complete)


@click.group()
def drill() -> None:
    """Break a temporary cluster by a script, and watch it cope."""


@drill.command("list")
@json_option
def list_drills(as_json: bool) -> None:
    """List the drills that come with minidfs."""
    from dfslab.drills.parser import load_drill

    titles = {name: load_drill(find_drill(name)).title for name in shipped_names()}
    if as_json:
        show_json([{"name": name, "title": title} for name, title in titles.items()])
    else:
        show_table(["NAME", "TITLE"], titles.items())


@drill.command("show")
@drill_argument
def show_drill(name: str) -> None:
    """Check a drill and print its file, to start your own from."""
    from dfslab.drills.parser import load_drill

    load_drill(file := find_drill(name))
    for line in file.read_text(encoding="utf-8").splitlines():
        show(line.expandtabs())


@drill.command()
@drill_argument
@click.option("--step", is_flag=True, help="Stop before each fault, and ask for a prediction.")
@click.option("--web", is_flag=True, help="Watch it on the dashboard.")
@html_option
@click.pass_context
def run(context: click.Context, name: str, step: bool, web: bool, html: Path | None) -> None:
    """Run a drill on a cluster of its own. Exits 1 if an expectation fails."""
    from dfslab.drills.parser import load_drill
    from dfslab.drills.runner import run_drill

    script = load_drill(find_drill(name))
    _show_wrapped("", script.title, bold=True)
    observe = partial(_watching, script.title, web, html)
    verdict = run_drill(script, _show_line, _predict if step else None, observe)
    _show_verdict(verdict)
    context.meta["failed"] = bool(verdict.failure)


@contextmanager
def _watching(
    title: str, web: bool, html: Path | None, cluster: "LocalCluster"
) -> Iterator["DrillObserver"]:
    from dfslab.drills.runner import DrillObserver
    from dfslab.web.replay.drill import recording_drill

    if web:
        show_dashboard(cluster.home, in_browser=sys.stdin.isatty())
        say("Press Enter to begin.")
        read_answer()
    with (
        recording_drill(cluster, title, html) if html else nullcontext(DrillObserver()) as observer
    ):
        yield observer
    if web:
        say("The drill is over. Its cluster stays until you press Enter.")
        read_answer()


def _predict(question: str) -> str:
    say("")
    for line in textwrap.wrap(question, _width()):
        say(line)
    say("The cluster's clocks are stopped. Type a prediction, or just press Enter.")
    return read_answer()


def _show_line(line: "Line") -> None:
    if line.kind == "say":
        show("")
        _show_wrapped("", line.text, bold=True)
    elif line.kind == "picture":
        for row in line.text.splitlines():
            show(f"{'':17}{row}")
    else:
        margin = f"{line.elapsed_s:6.1f} s  {LABELS.get(line.kind, ''):<7}"
        _show_wrapped(margin, line.text, colour=COLOURS.get(line.kind))


def _show_verdict(verdict: "Verdict") -> None:
    show("")
    _show_wrapped("", "Timeline", bold=True)
    for line in verdict.timeline:
        _show_line(line)
    show("")
    if verdict.strikes:
        show_table(
            ["FAULT", ">TIME TO DETECT", ">TIME TO HEAL", ">BYTES COPIED"],
            (
                [s.line.text, _seconds(s.detect_s), _seconds(s.heal_s), format_size(s.copied_bytes)]
                for s in verdict.strikes
            ),
        )
        show("")
    if verdict.lesson:
        _show_wrapped("", verdict.lesson)
        show("")
    _show_wrapped("", str(verdict), colour="red" if verdict.failure else "green", bold=True)


def _seconds(duration_s: float | None) -> str | None:
    return None if duration_s is None else f"{duration_s:.1f} s"


def _width() -> int:
    return max(40, min(WIDEST, shutil.get_terminal_size((WIDEST, 0)).columns))


def _show_wrapped(margin: str, text: str, colour: str | None = None, bold: bool = False) -> None:
    indent = " " * len(margin)
    for row in textwrap.wrap(
        printable(text), _width(), initial_indent=margin, subsequent_indent=indent,
        break_on_hyphens=False,
    ):  # fmt: skip
        click.secho(row, fg=colour, bold=bold or None)
