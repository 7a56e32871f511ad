"""Questions about one folder, file, chunk, job or attempt."""

from collections.abc import Callable
from functools import partial

from aiohttp import web

from dfslab.web.routes import json_from, parameters_of
from dfslab.web.watching import details
from dfslab.web.watching.lines import Line, line_of
from dfslab.web.watching.source import Source
from dfswire.cluster.home import NAMENODE
from dfswire.errors import NotFound
from dfswire.messages import Count, Message, Name
from dfswire.messages.admin import GetReport
from dfswire.messages.workers import ReadTaskLog
from dfswire.text import KIB
from dfswire.topology import Peer
from mrclient.explaining.stories import ChunkStory, events_about, weave
from mrclient.files.filesystem import FileSystem

PREVIEW_BYTES = 16 * KIB


class Question(Message, frozen=True):
    path: str = "/"
    after: str = ""
    offset: Count = 0
    job: Name = "none"
    attempt: Name = "none"
    node: Name = "none"


class Story(Message, frozen=True):
    lines: list[Line]
    is_complete: bool


class Preview(Message, frozen=True):
    text: str
    is_binary: bool
    size: int


def routes(source: Source, fs: FileSystem) -> list[web.RouteDef]:
    answers: dict[str, Callable[[Question], object]] = {
        "folder": lambda asked: details.folder_page(source, asked.path, asked.after),
        "file": lambda asked: details.file_page(source, asked.path, asked.offset),
        "jobs": lambda asked: details.job_list(source),
        "job": lambda asked: details.job_page(source, asked.job),
        "story": lambda asked: _story(source, fs, asked),
        "preview": lambda asked: _preview(fs, asked),
        "log": lambda asked: _log(source, fs, asked),
    }
    return [web.get(f"/api/{name}", partial(_answer, answer)) for name, answer in answers.items()]


async def _answer(answer: Callable[[Question], object], http: web.Request) -> web.Response:
    return await json_from(partial(answer, parameters_of(http, Question)))


def _story(source: Source, fs: FileSystem, asked: Question) -> Story:
    _, chunks = details.locate(source, asked.path, asked.offset)
    if not chunks:
        raise NotFound("it has no chunks", asked.path)
    nodes = [node.name for node in source.ask(NAMENODE, GetReport()).nodes]
    of_chunk = list(events_about(fs, [chunks[0].replica.chunk]))
    story = ChunkStory(chunks[0], weave(of_chunk, list(events_about(fs, nodes))))
    return Story([line_of(entry, "it") for entry in story.events], story.is_complete)


def _preview(fs: FileSystem, asked: Question) -> Preview:
    start = bytearray()
    with fs.open_unbuffered(asked.path) as file:
        file.copy_range(0, PREVIEW_BYTES, start.extend)
    if b"\0" not in start:
        return Preview(start.decode(errors="replace"), False, len(start))
    shown = start[:512]
    rows = (f"{at:04x}  {shown[at : at + 16].hex(' ')}" for at in range(0, len(shown), 16))
    return Preview("\n".join(rows), True, len(shown))


def _log(source: Source, fs: FileSystem, asked: Question) -> str:
    for node in source.ask(NAMENODE, GetReport()).nodes:
        if node.name == asked.node and node.liveness == "live":
            log = fs.caller.call(Peer(node.name, node.url), ReadTaskLog(asked.job, asked.attempt))
            return log.decode(errors="replace")
    raise NotFound(f"the log is on {asked.node}, which is out of reach")
