"""A cluster in a Jupyter notebook: what `dfslab.cluster()` returns, and pictures that show inline.

The pictures are plain HTML. Notebooks may strip scripts, so there are none.
"""

import os
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

from dfslab.local.cluster import LocalCluster
from dfslab.local.hadoop_home import make_hadoop_home
from dfslab.local.status import ClusterStatus, cluster_status
from dfswire.cluster.home import ClusterHome, default_folder
from dfswire.messages.admin import GetReport, NodeReport
from dfswire.messages.chunks import LocatedChunk, chunk_name
from dfswire.messages.jobs import AttemptReport, JobReport
from dfswire.messages.namenodes import NameNodeCount
from dfswire.text import MIB, count_of, format_size, parse_size, printable
from mrclient.files.filesystem import connect, require_administrator, user_of
from mrclient.jobs import upward
from mrclient.jobs.job import MRJob
from mrclient.jobs.launch import prepare
from mrclient.jobs.mrjob_shim import aliases, fallback_path
from mrclient.jobs.script import with_job_of
from mrclient.submit import history
from mrclient.submit.inputs import Dfs
from mrclient.submit.progress import Observer, summarize
from mrclient.submit.runner import start

MOST_CHUNKS = 100
MOST_ATTEMPTS = 2000

# Each has a mark or a letter too, so that nothing depends on colour alone.
HOLDER_MARKS = {"good": "●", "stale": "○ stale", "damaged": "✗ damaged", "dead": "† dead"}
ATTEMPT_LOOKS = {
    "node": ("#0072b2", "M", "map beside its data"),
    "rack": ("#a86400", "K", "map on its data's rack"),
    "remote": ("#b0406f", "X", "map on another rack"),
    "reduce": ("#007a58", "R", "reduce"),
    "wasted": ("#666666", "✗", "failed, lost or killed"),
}


@dataclass(frozen=True, repr=False)
class Picture:
    html: str
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True)
class JobRun:
    pairs: list[tuple[Any, Any]]
    """The output, unless `-o` sent it to a folder."""
    report: JobReport

    def __repr__(self) -> str:
        return "\n".join([f"{self.report.name} ({self.report.job})", *summarize(self.report)])

    def _repr_html_(self) -> str:
        return _job_timeline(self.report).html


class Lab:
    """A running cluster, with its files as `fs`, and ways to break it and to run jobs on it."""

    def __init__(self, local: LocalCluster) -> None:
        self.fs = connect(local.home.folder)
        self._folder = local.home.folder

    @property
    def _local(self) -> LocalCluster:
        """Afresh, since `!dfs cluster add` may have added a node."""
        require_administrator(self._folder)
        return LocalCluster(self._folder)

    def kill(self, *targets: str) -> None:
        self._local.kill(*targets)

    def start(self, *targets: str) -> None:
        self._local.start(*targets)

    def pause(self, *targets: str) -> None:
        self._local.pause(*targets)

    def resume(self, *targets: str) -> None:
        self._local.resume(*targets)

    def active(self) -> str:
        """The name of the active NameNode."""
        return LocalCluster(self._folder).active()

    def down(self) -> None:
        self._local.down()

    def __repr__(self) -> str:
        return f"<minidfs cluster in {self._folder}>"

    def _repr_html_(self) -> str:
        return _cluster_map(cluster_status(ClusterHome(self._folder))).html

    def chunk_map(self, path: str) -> Picture:
        """Which node holds each chunk of a file."""
        nodes = self.fs.ask(GetReport()).nodes
        return _chunk_map(self.fs.resolve(path), self.fs.chunks(path), nodes)

    def timeline(self, job: str = "last") -> Picture:
        """When and where each attempt of a job ran."""
        return _job_timeline(history.report_of(self.fs, job))

    def run(self, job: type[MRJob] | str | os.PathLike[str], *arguments: object) -> JobRun | None:
        """Run a job's class or script on the cluster, with the inputs and options of `dfs run`.

        `--trace` and `--check` print what they find, and give no result. Interrupting the cell
        kills the job, and leaves the cluster as it was.
        """
        words = [str(argument) for argument in arguments]
        if isinstance(job, type):
            return self._run(job(words))
        return with_job_of(Path(job), words, self._run)

    def _run(self, job: MRJob) -> JobRun | None:
        program, options = prepare(job, default_runner="dfs")
        if not options.args:
            raise TypeError("name the job's input, as in lab.run(WordCount, '/books')")
        if options.report:
            raise TypeError("--report is for the command line: the result here has `.report`")
        dfs = Dfs(self.fs)
        if options.trace or options.check:
            upward.rehearse(program, options, dfs)
            return None
        pairs: list[tuple[Any, Any]] = []
        with start(program, options, Observer(), dfs, upward.run_on_spark) as finished:
            for open_part in () if finished.output else finished.parts:
                with open_part() as part:
                    pairs += job.parse_output(iter(partial(part.read, MIB), b""))
        return JobRun(pairs, finished.report)


def open_lab(
    home: str | os.PathLike[str] | None,
    racks: int | None,
    nodes_per_rack: int | None,
    chunk_size: int | str | None,
    replication: int | None,
    namenodes: NameNodeCount | None,
) -> Lab:
    folder = default_folder() if home is None else Path(home).expanduser().absolute()
    size = parse_size(chunk_size) if isinstance(chunk_size, str) else chunk_size
    shape = racks, nodes_per_rack, size, replication, namenodes
    if user_of(folder) and not any(shape):
        local = LocalCluster(folder)  # The administrator runs it.
    else:
        require_administrator(folder)
        local = LocalCluster.as_described(folder, *shape)
        local.up(namenodes)
    _set_up_environment(folder)
    return Lab(local)


def _set_up_environment(folder: Path) -> None:
    """What `eval "$(dfs env)"` does for a shell, so that `!dfs` and `!hadoop` work in cells."""
    hadoop_home = make_hadoop_home()
    os.environ.update(DFS_HOME=str(folder), HADOOP_HOME=str(hadoop_home))
    for variable, folders in (
        ("PATH", [str(hadoop_home / "bin"), sysconfig.get_path("scripts")]),
        ("PYTHONPATH", [str(fallback_path())]),
    ):
        before = filter(None, os.environ.get(variable, "").split(os.pathsep))
        os.environ[variable] = os.pathsep.join(dict.fromkeys([*folders, *before]))
    aliases.install()  # As under `dfs run`: a cell may say `from mrjob.job import MRJob`.


def _cluster_map(status: ClusterStatus) -> Picture:
    rows = [["", each.name, each.process, each.role or "", ""] for each in status.namenodes]
    rows += [
        [n.rack, n.name, n.process, n.state, "" if n.replicas is None else f"{n.replicas:,}"]
        for n in status.nodes
    ]
    active = next((each.name for each in status.namenodes if each.role == "active"), "no NameNode")
    title = f"minidfs in {status.home}: {active} is active"
    headings = _row("th", ["Rack", "Node", "Process", "State", "Replicas"])
    return Picture(_table(title, headings, rows), title)


def _chunk_map(path: str, chunks: list[LocatedChunk], nodes: Sequence[NodeReport]) -> Picture:
    nodes = sorted(nodes, key=lambda node: (node.rack, node.name))
    racks = "".join(
        f'<th colspan="{len(list(members))}" style="text-align:center">{_text(rack)}</th>'
        for rack, members in groupby(nodes, lambda node: node.rack)
    )
    rows = []
    for chunk in chunks[:MOST_CHUNKS]:
        marks = {holder.node.name: HOLDER_MARKS[holder.state] for holder in chunk.holders}
        for holder in chunk.fragments:
            state = "" if holder.state == "good" else HOLDER_MARKS[holder.state]
            parts = marks.get(holder.node.name), holder.fragment.label, state
            marks[holder.node.name] = " ".join(filter(None, parts))
        name, size = chunk_name(chunk.replica.chunk), format_size(chunk.size)
        rows.append([name, size, *(marks.get(node.name, "") for node in nodes)])
    title = f"{path}: {count_of(len(chunks), 'chunk')}"
    if any(chunk.fragments for chunk in chunks):
        title += " (D is a data fragment, and P a parity fragment)"
    if len(chunks) > MOST_CHUNKS:
        title += f", of which these are the first {MOST_CHUNKS}"
    headings = f'<tr><th colspan="2"></th>{racks}</tr>'
    headings += _row("th", ["Chunk", "Size", *(node.name for node in nodes)])
    return Picture(_table(title, headings, rows), printable(title))


def _job_timeline(report: JobReport) -> Picture:
    attempts = report.attempts[:MOST_ATTEMPTS]
    end = report.ended or max([a.ended or a.started for a in attempts], default=report.started)
    span_s = max(end - report.started, 0.001)
    lanes = "".join(
        '<div style="display:flex;align-items:center;margin:2px 0">'
        f'<span style="width:5em">{_text(node)}</span>'
        '<div style="position:relative;flex:1;height:22px;background:#8882">'
        + "".join(_bar(a, report.started, end, span_s) for a in attempts if a.node == node)
        + "</div></div>"
        for node in sorted({attempt.node for attempt in attempts})
    )
    legend = " ".join(
        f'<span style="background:{colour};color:#fff;padding:0 .3em">{mark}</span> {_text(words)}'
        for colour, mark, words in ATTEMPT_LOOKS.values()
    )
    title = f"{report.name} ({report.job}): {report.state}, {span_s:.1f} s from left to right"
    if len(report.attempts) > MOST_ATTEMPTS:
        title += f"; only the first {MOST_ATTEMPTS:,} attempts are drawn"
    summary = "\n".join(map(_text, summarize(report)))
    html = f"<div><b>{_text(title)}</b>{lanes}<div>{legend}</div><pre>{summary}</pre></div>"
    return Picture(html, printable(title))


def _bar(attempt: AttemptReport, start: float, end: float, span_s: float) -> str:
    look = "reduce" if attempt.kind == "reduce" else attempt.locality
    colour, mark, _ = ATTEMPT_LOOKS[look if attempt.state in ("running", "succeeded") else "wasted"]
    left, width = attempt.started - start, (attempt.ended or end) - attempt.started
    tip = f"{attempt.kind} {attempt.task}, {attempt.state}; here because {attempt.why_here}"
    return (
        f'<div title="{_text(tip)}" style="position:absolute;height:100%;overflow:hidden;'
        f"left:{left / span_s:.2%};width:{width / span_s:.2%};min-width:2px;box-sizing:border-box;"
        f"border-right:1px solid #fff;background:{colour};color:#fff;font-size:12px;"
        f'line-height:22px">&nbsp;{mark}{attempt.task}</div>'
    )


def _table(title: str, headings: str, rows: Iterable[Sequence[str]]) -> str:
    body = "".join(_row("td", row) for row in rows)
    return f"<div><b>{_text(title)}</b><table>{headings}{body}</table></div>"


def _row(tag: str, cells: Sequence[str]) -> str:
    centred = (f'<{tag} style="text-align:center">{_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(centred)}</tr>"


def _text(text: str) -> str:
    return escape(printable(text))
