"""Chunk maps and job timelines as plain HTML. Notebooks may strip scripts, so there are none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

from dfslab.local.status import ClusterStatus
from dfswire.cluster.settings import NodeSettings
from dfswire.messages.chunks import LocatedChunk, chunk_name
from dfswire.messages.jobs import AttemptReport, JobReport
from dfswire.text import count_of, format_size, printable
from mrclient.submit.progress import summarize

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


def cluster_map(status: ClusterStatus) -> Picture:
    rows = [
        [node.rack, node.name, node.process, node.state, f"{node.replicas:,}"]
        for node in status.nodes
    ]
    title = f"minidfs in {status.home}: the NameNode is {status.namenode.process}"
    headings = _row("th", ["Rack", "Node", "Process", "State", "Replicas"])
    return Picture(_table(title, headings, rows), title)


def chunk_map(path: str, chunks: list[LocatedChunk], nodes: Sequence[NodeSettings]) -> Picture:
    nodes = sorted(nodes, key=lambda node: (node.rack, node.name))
    racks = "".join(
        f'<th colspan="{len(list(members))}" style="text-align:center">{_text(rack)}</th>'
        for rack, members in groupby(nodes, lambda node: node.rack)
    )
    rows = []
    for chunk in chunks[:MOST_CHUNKS]:
        marks = {holder.node.name: HOLDER_MARKS[holder.state] for holder in chunk.holders}
        name, size = chunk_name(chunk.replica.chunk), format_size(chunk.size)
        rows.append([name, size, *(marks.get(node.name, "") for node in nodes)])
    title = f"{path}: {count_of(len(chunks), 'chunk')}"
    if len(chunks) > MOST_CHUNKS:
        title += f", of which these are the first {MOST_CHUNKS}"
    headings = f'<tr><th colspan="2"></th>{racks}</tr>'
    headings += _row("th", ["Chunk", "Size", *(node.name for node in nodes)])
    return Picture(_table(title, headings, rows), printable(title))


def job_timeline(report: JobReport) -> Picture:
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
