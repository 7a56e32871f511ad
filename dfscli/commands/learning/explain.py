"""Asking the cluster why."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from dfscli.arguments import DFS_PATH, json_option
from dfscli.commands.learning.events import event_json, event_line
from dfscli.paths import all_matches
from dfscli.printing import show, show_json
from dfswire.messages.chunks import chunk_name
from dfswire.messages.jobs import AttemptReport, JobReport
from dfswire.text import count_of, format_size
from mrclient.explaining import what_if
from mrclient.explaining.stories import stories_of
from mrclient.files.filesystem import FileSystem, connect
from mrclient.inspection.checking import check_files, settled_report
from mrclient.launch import history
from mrclient.launch.terminal.display import headline


@click.command()
@click.option("--if-lost", is_flag=True, help="Predict the loss of the nodes and racks named.")
@json_option
@click.argument("names", nargs=-1, required=True, type=DFS_PATH, metavar="PATH | JOB...")
def explain(names: tuple[str, ...], if_lost: bool, as_json: bool) -> None:
    """Tell the story of a file's chunks, or of a job's tasks.

    \b
      dfs explain /data/file       why these nodes, and each loss, copy and deletion since
      dfs explain last             why each task ran where it did, and why any ran twice
      dfs explain --if-lost r2 r1n1 [/PATH]      what would be unreadable or exposed
    """
    fs = connect()
    if if_lost:
        _predict(fs, names, as_json)
        return
    told = []
    for name in names:
        is_job = name == "last" or name.isdecimal() or name.startswith("job_")
        if is_job and not fs.exists(name):
            told.append(_tell_of_job(history.report_of(fs, name), as_json))
        else:
            files = (file for top in all_matches(fs, [name]) for file in fs.files_at(top))
            told += [_tell_of_file(fs, file.path, as_json) for file in files]
    if as_json:
        show_json(told)


def _tell_of_file(fs: FileSystem, path: str, as_json: bool) -> dict[str, Any]:
    stories = list(stories_of(fs, path))
    if as_json:
        return {
            "path": path,
            "chunks": [
                {"id": chunk_name(chunk.replica.chunk), "events": list(map(event_json, entries))}
                for chunk, entries in stories
            ],
        }
    size = sum(story.chunk.size for story in stories)
    show(f"{path}: {format_size(size)} in {count_of(len(stories), 'chunk')}")
    for number, story in enumerate(stories, 1):
        chunk = story.chunk
        show("")
        show(f"Chunk {number}, {chunk_name(chunk.replica.chunk)}, {format_size(chunk.size)}")
        if not story.is_complete:
            show("  (the event log no longer reaches back to when it was written)")
        for entry in story.events:
            show(f"  {event_line(entry, chunk='it')}")
        holders = sorted(
            f"{holder.node.rack}/{holder.node.name}"
            + f" ({holder.state})" * (holder.state != "good")
            for holder in chunk.holders
        )
        show(f"  Now on {', '.join(holders) or 'no node'}.")
    return {}


def _tell_of_job(report: JobReport, as_json: bool) -> dict[str, Any]:
    if as_json:
        return {"job": report.job, "state": report.state, "attempts": report.attempts}
    show(headline(report))
    for (step, kind, task), group in groupby(report.attempts, lambda a: (a.step, a.kind, a.task)):
        attempts = list(group)
        reads = f", reading chunk {attempts[0].chunk}" if attempts[0].chunk else ""
        times = f", ran {len(attempts)} times" if len(attempts) > 1 else ""
        show(f"Step {step + 1}, {kind} {task}{reads}{times}")
        for attempt in attempts:
            for line in _attempt_lines(attempt):
                show(f"  {line}")
    return {}


def _attempt_lines(attempt: AttemptReport) -> Iterator[str]:
    nearness = {"node": "node-local", "rack": "rack-local", "remote": "across racks"}
    role = "a backup on" if attempt.speculative else "on"
    took = f" after {attempt.ended - attempt.started:.1f} s" if attempt.ended else ""
    where = f"{role} {attempt.node} ({nearness[attempt.locality]})"
    yield f"{where}, because {attempt.why_here}"
    yield f"  {attempt.state}{took}" + f": {attempt.reason}" * bool(attempt.reason)


def _predict(fs: FileSystem, names: tuple[str, ...], as_json: bool) -> None:
    paths, report = [name for name in names if "/" in name], settled_report(fs)
    lost = what_if.nodes_named(report, (name for name in names if name not in paths))
    if not lost:
        raise click.UsageError("--if-lost needs nodes or racks, such as r2 r1n1")
    files = [
        what_if.forecast(file, lost)
        for top in all_matches(fs, paths or ["/"])
        for file in check_files(fs, report, top)
    ]
    files.sort(key=lambda file: what_if.WORST_FIRST.index(file.fate))
    if as_json:
        show_json({"lost": lost, "files": files})
        return
    show(f"If {', '.join(lost)} were lost now:")
    for file in files:
        if file.fate in ("unreadable", "exposed"):
            hit = sum(chunk.fate == file.fate for chunk in file.chunks)
            how = "have no replica" if file.fate == "unreadable" else "be on one rack only"
            show(f"  {file.fate:<11}{file.path}: {hit} of {len(file.chunks)} chunks would {how}")
    tally = Counter(file.fate for file in files)
    show(
        f"{count_of(tally['unreadable'], 'file')} would be unreadable, "
        f"{tally['exposed']:,} exposed until repaired, {tally['reduced']:,} short of a copy, "
        f"and {tally['untouched']:,} untouched."
    )
