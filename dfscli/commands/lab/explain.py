"""`dfs explain` and `dfs events`: asking the cluster what it decided, and why."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import click
import msgspec

from dfscli.arguments import DFS_PATH, json_option, report_refusal
from dfscli.output import moment_text, show, show_json
from dfscli.paths import all_matches, everything
from dfslab.local.members import Survey
from dfslab.local.status import daemon_status
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.errors import NotRunning, TryAgain
from dfswire.events import LoggedEvent, NodeChanged
from dfswire.events.narration import narrate
from dfswire.messages.admin import PING, GetReport
from dfswire.messages.chunks import chunk_id, chunk_name
from dfswire.messages.files import ChunkPlace
from dfswire.messages.jobs import AttemptReport, JobReport
from dfswire.rpc.client import Caller
from dfswire.text import count_of, format_size
from mrclient.explain import causes, what_if
from mrclient.explain.stories import (
    EventFollower,
    Impatient,
    chunk_of,
    fragments_text,
    places_of,
    sentence,
    story_of_file,
    story_of_namenodes,
    story_of_node,
    upsets,
)
from mrclient.files.filesystem import FileSystem, connect
from mrclient.files.fsck import check_files, settled_report
from mrclient.submit import history
from mrclient.submit.progress import headline

FOLLOW_EVERY_S = 0.2
MOST_FAILOVERS_SHOWN = 5

Places = Mapping[int, ChunkPlace]
NO_PLACES: Places = {}


@click.command()
@click.option("--if-lost", is_flag=True, help="Predict the loss of those named.")
@json_option
@click.argument("names", nargs=-1, required=True, type=DFS_PATH, metavar="PATH|JOB|NODE...")
def explain(names: tuple[str, ...], if_lost: bool, as_json: bool) -> None:
    """Tell the story of a file, a job, a node or a NameNode.

    \b
      dfs explain /data/file       why these nodes, and each loss, copy and deletion since
      dfs explain last             why each task ran where it did, and why any ran twice
      dfs explain r1n1             all that befell it, and the copies that its death caused
      dfs explain nn2              how it stands, and its elections; `namenode` is all of them
      dfs explain --if-lost r2 r1n1 nn1 [/PATH]      what would be unreadable or exposed
    """
    if if_lost:
        _predict(connect(), names, as_json)
        return
    home = ClusterHome()
    members = {NAMENODE, *home.names_for(NAMENODE)}
    # `connect` insists on a majority, and the NameNodes need explaining most when they lack one.
    fs = FileSystem(Caller(home)) if members.issuperset(names) else connect()
    told = []
    for name in names:
        is_job = name == "last" or name.isdecimal() or name.startswith("job_")
        if name in members and not ((is_served := _has_active(fs)) and fs.exists(name)):
            told.append(_tell_of_namenodes(fs, name, is_served, as_json))
        elif is_job and not fs.exists(name):
            told.append(_tell_of_job(fs, history.report_of(fs, name), as_json))
        elif _is_node(fs, name) and not fs.exists(name):
            told.append(_tell_of_node(fs, name, as_json))
        else:
            tops = all_matches(fs, [name])
            below = (file for top in tops for file in fs.files_at(top, report_refusal))
            files = fs.readable(below, report_refusal)
            told += [_tell_of_file(fs, file.path, as_json) for file in files]
    if as_json:
        show_json(told)


def _is_node(fs: FileSystem, name: str) -> bool:
    return "/" not in name and any(node.name == name for node in fs.ask(GetReport()).nodes)


def _tell_of_file(fs: FileSystem, path: str, as_json: bool) -> dict[str, Any]:
    stories, of_path, takeovers = story_of_file(fs.caller, path, fs.chunks(path))
    if as_json:
        places = {
            chunk.replica.chunk: ChunkPlace(path, number, chunk.offset)
            for number, (chunk, _) in enumerate(stories, 1)
        }
        return {
            "path": path,
            "events": _events_json(of_path),
            "chunks": [
                {"id": chunk_name(chunk.replica.chunk), "events": _events_json(entries, places)}
                for chunk, entries in stories
            ],
            "failovers": _events_json(takeovers),
        }
    size = sum(story.chunk.size for story in stories)
    show(f"{path}: {format_size(size)} in {count_of(len(stories), 'chunk')}")
    for entry in of_path:
        show(f"  {_event_line(entry)}")
    for number, story in enumerate(stories, 1):
        chunk = story.chunk
        show("")
        show(f"Chunk {number}, {chunk_name(chunk.replica.chunk)}, {format_size(chunk.size)}")
        if not story.is_complete:
            show("  (the event log no longer reaches back to when it was written)")
        for entry in story.events:
            show(f"  {moment_text(entry.time)}  {narrate(entry.event, 'it')}")
        holders = sorted(
            f"{holder.node.rack}/{holder.node.name}"
            + f" ({holder.state})" * (holder.state != "good")
            for holder in chunk.holders
        )
        if holders or not chunk.fragments:
            show(f"  Now on {', '.join(holders) or 'no node'}.")
        if chunk.fragments:
            show(f"  Now in fragments: {fragments_text(chunk)}.")
    _show_failovers(takeovers, "since its first chunk was placed")
    return {}


def _tell_of_node(fs: FileSystem, name: str, as_json: bool) -> dict[str, Any]:
    story = story_of_node(Impatient(fs.caller, SCHEDULER), name)
    places = places_of(fs.caller, map(chunk_of, story))
    if as_json:
        return {"node": name, "events": _events_json(story, places)}
    for entry in story:
        show(_event_line(entry, places))
    if not story:
        show(f"As far back as the events go, nothing has befallen {name}.")
    return {}


def _tell_of_job(fs: FileSystem, report: JobReport, as_json: bool) -> dict[str, Any]:
    meanwhile = causes.during(report.started, report.ended, upsets(fs.caller))
    of_nodes = [entry for entry in meanwhile if isinstance(entry.event, NodeChanged)]
    takeovers = [entry for entry in meanwhile if not isinstance(entry.event, NodeChanged)]
    if as_json:
        return {
            "job": report.job,
            "state": report.state,
            "waiting_for": report.waiting_for,
            "attempts": report.attempts,
            "nodes": _events_json(of_nodes),
            "failovers": _events_json(takeovers),
        }
    show(headline(report))
    places = places_of(fs.caller, (chunk_id(each.chunk) for each in report.attempts if each.chunk))
    for (step, kind, task), group in groupby(report.attempts, lambda a: (a.step, a.kind, a.task)):
        attempts = list(group)
        reads = ""
        if chunk := attempts[0].chunk:
            place = places.get(chunk_id(chunk))
            reads = f", reading {place} ({chunk})" if place else f", reading chunk {chunk}"
        times = f", ran {len(attempts)} times" if len(attempts) > 1 else ""
        show(f"Step {step + 1}, {kind} {task}{reads}{times}")
        for attempt in attempts:
            for line in _attempt_lines(attempt):
                show(f"  {line}")
    if of_nodes:
        show("")
        show("What befell the nodes while it ran:")
        for entry in of_nodes:
            show(f"  {_event_line(entry)}")
    _show_failovers(takeovers, "while it ran")
    return {}


def _show_failovers(takeovers: list[LoggedEvent], when: str) -> None:
    if takeovers:
        latest = ", most recently" * (len(takeovers) > MOST_FAILOVERS_SHOWN)
        show("")
        show(f"{count_of(len(takeovers), 'failover')} {when}{latest}:")
        for entry in takeovers[-MOST_FAILOVERS_SHOWN:]:
            show(f"  {_event_line(entry)}")


def _attempt_lines(attempt: AttemptReport) -> Iterator[str]:
    nearness = {"node": "node-local", "rack": "rack-local", "remote": "across racks"}
    role = "a backup on" if attempt.speculative else "on"
    took = f" after {attempt.ended - attempt.started:.1f} s" if attempt.ended else ""
    where = f"{role} {attempt.node} ({nearness[attempt.locality]})"
    yield f"{where}, because {attempt.why_here}"
    yield f"  {attempt.state}{took}" + f": {attempt.reason}" * bool(attempt.reason)


def _has_active(fs: FileSystem) -> bool:
    """It waits for an election, but not for a majority to come back."""
    patience_s = fs.caller.home.timers.stale_s
    with suppress(TryAgain, NotRunning):
        fs.caller.ask(NAMENODE, PING, retry_s=patience_s, timeout_s=patience_s)
        return True
    return False


def _tell_of_namenodes(fs: FileSystem, name: str, is_served: bool, as_json: bool) -> dict[str, Any]:
    home = fs.caller.home
    names, survey = home.names_for(name), Survey(home)
    story = story_of_namenodes(fs.caller, names) if is_served else []
    members = [
        {
            "name": member,
            "role": survey.role_of(member),
            "state": survey.states.get(member),
            "text": _standing(survey, member, daemon_status(home, member).process),
        }
        for member in names
    ]
    if as_json:
        return {"namenodes": members, "events": _events_json(story)}
    for member in members:
        show(str(member["text"]))
    show("")
    for entry in story:
        show(_event_line(entry))
    if not is_served:
        show("No NameNode is active, and only an active one can tell what has happened.")
    elif not story:
        show("As far back as the events go, it has not been elected, and nothing has befallen it.")
    return {}


def _standing(survey: Survey, name: str, process: str) -> str:
    if (state := survey.states.get(name)) is None:
        return (
            f"{name} {f'is {process}' if process in ('stopped', 'paused') else 'does not answer'}."
        )
    role = {"active": "active", "standby": "a standby", None: "neither active nor a standby"}
    problem = f": {problem}" if (problem := survey.problem_of(name)) else ""
    return (
        f"{name} is {role[survey.role_of(name)]} in term {state.office.term}{problem}. "
        f"Its log ends at edit {state.last.index}, and it knows {state.committed} to be committed."
    )


def _predict(fs: FileSystem, names: tuple[str, ...], as_json: bool) -> None:
    paths, report = [name for name in names if "/" in name], settled_report(fs)
    home = fs.caller.home
    named = [each for name in names if name not in paths for each in home.names_for(name)]
    namenodes = sorted(set(named).intersection(home.names_for(NAMENODE)))
    lost = what_if.nodes_named(report, (name for name in named if name not in namenodes))
    if not (lost or namenodes):
        raise click.UsageError("--if-lost needs nodes, racks or NameNodes, such as r2 r1n1 nn1")
    quorum = _quorum_without(Survey(home), namenodes) if namenodes else None
    files = [
        what_if.forecast(file, lost)
        for top in all_matches(fs, paths or everything(fs))
        for file in check_files(fs, report, top, on_refusal=report_refusal)
    ]
    files.sort(key=lambda file: what_if.WORST_FIRST.index(file.fate))
    if as_json:
        show_json({"lost": [*lost, *namenodes], "files": files, "namenodes": quorum})
        return
    show(f"If {', '.join([*lost, *namenodes])} were lost now:")
    if quorum:
        show(f"  {quorum.explanation}")
        if not (lost and quorum.is_kept):
            return
    for file in files:
        if file.fate in ("unreadable", "exposed"):
            hit = sum(chunk.fate == file.fate for chunk in file.chunks)
            how = "have no replica" if file.fate == "unreadable" else "be on one rack only"
            if file.coding:
                too_few = "have too few fragments"
                how = too_few if file.fate == "unreadable" else "not survive another rack's loss"
            show(f"  {file.fate:<11}{file.path}: {hit} of {len(file.chunks)} chunks would {how}")
    tally = Counter(file.fate for file in files)
    show(
        f"{count_of(tally['unreadable'], 'file')} would be unreadable, "
        f"{tally['exposed']:,} exposed until repaired, {tally['reduced']:,} short of a copy, "
        f"and {tally['untouched']:,} untouched."
    )


def _quorum_without(survey: Survey, lost: Sequence[str]) -> what_if.QuorumForecast:
    if survey.leader is None:
        raise TryAgain("no NameNode is active just now; see `dfs explain namenode`")
    fit = [name for name in survey.states if survey.role_of(name)]
    return what_if.forecast_quorum(survey.leader, fit, lost)


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing events as they happen.")
@click.option("-n", "--last", type=click.IntRange(0, 1000), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def events(follow: bool, last: int, as_json: bool) -> None:
    """Print the latest decisions of the NameNode and the scheduler."""
    follower = EventFollower(connect().caller)
    entries = follower.latest(last)
    while True:
        places = places_of(follower.daemons, map(chunk_of, entries))
        for entry in entries:
            show(json.dumps(_event_json(entry, places)) if as_json else _event_line(entry, places))
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(FOLLOW_EVERY_S)
        entries = follower.poll()


def _event_line(entry: LoggedEvent, places: Places = NO_PLACES) -> str:
    return f"{moment_text(entry.time)}  {sentence(entry, places)}"


def _events_json(
    entries: Iterable[LoggedEvent], places: Places = NO_PLACES
) -> list[dict[str, Any]]:
    return [_event_json(entry, places) for entry in entries]


def _event_json(entry: LoggedEvent, places: Places) -> dict[str, Any]:
    fields = msgspec.to_builtins(entry.event)
    if "chunk" in fields:
        fields["chunk"] = chunk_name(fields["chunk"])
    return {"time": entry.time, **fields, "text": sentence(entry, places)}
