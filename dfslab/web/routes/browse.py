"""What the page asks for: the latest frame, and one folder, file, chunk, job or attempt."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from aiohttp import web

from dfslab.web.routes import json_from, parameters_of
from dfslab.web.views import details
from dfslab.web.views.frames import Frame, take_frame
from dfslab.web.views.narration import Line, Narrator, line_of
from dfslab.web.views.source import ClusterSource
from dfswire.cluster.home import NAMENODE
from dfswire.errors import NotFound
from dfswire.messages import Count, Message, Name
from dfswire.messages.admin import GetReport
from dfswire.messages.workers import ReadTaskLog
from dfswire.text import KIB
from dfswire.topology import Peer
from mrclient.explain.stories import ChunkStory, events_about, weave
from mrclient.files.filesystem import FileSystem

PREVIEW_BYTES = 16 * KIB

FRAME_LIFE_S = 0.2
MAX_LINES = 3000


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


def routes(source: ClusterSource, fs: FileSystem) -> list[web.RouteDef]:
    answers: dict[str, Callable[[Question], object]] = {
        "folder": lambda asked: details.folder_page(source, asked.path, asked.after),
        "file": lambda asked: details.file_page(source, asked.path, asked.offset),
        "jobs": lambda asked: details.job_list(source),
        "job": lambda asked: details.job_page(source, asked.job),
        "story": lambda asked: _story(source, fs, asked),
        "preview": lambda asked: _preview(fs, asked),
        "log": lambda asked: _log(source, fs, asked),
    }
    feed = _Feed(source, is_local=fs.caller.home.machine is None)
    return [
        web.get("/api/frame", feed.answer),
        *(web.get(f"/api/{name}", partial(_answer, answer)) for name, answer in answers.items()),
    ]


async def _answer(answer: Callable[[Question], object], http: web.Request) -> web.Response:
    return await json_from(partial(answer, parameters_of(http, Question)))


def _story(source: ClusterSource, fs: FileSystem, asked: Question) -> Story:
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


def _log(source: ClusterSource, fs: FileSystem, asked: Question) -> str:
    for node in source.ask(NAMENODE, GetReport()).nodes:
        if node.name == asked.node and node.liveness == "live":
            log = fs.caller.call(Peer(node.name, node.url), ReadTaskLog(asked.job, asked.attempt))
            return log.decode(errors="replace")
    raise NotFound(f"the log is on {asked.node}, which is out of reach")


class Cursor(Message, frozen=True):
    feed: str = ""
    """Which feed counted the lines. After a restart there is a new one, which counts afresh."""
    lines: Count = 0


class Update(Message, frozen=True):
    frame: Frame
    lines: list[Line]
    cursor: Cursor
    is_local: bool
    """Whether it is all on this machine, and so can be broken from the page."""
    is_temporary: bool


class _Feed:
    """The latest frame and narration, which every open page polls for.

    However many pages are open, the cluster is asked a few times a second at most.
    """

    _frame: Frame

    def __init__(self, source: ClusterSource, is_local: bool) -> None:
        self._source = source
        self._is_local = is_local
        self._is_temporary = source.settings().temporary
        self._narrator = Narrator(source)
        self._name = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._taken_s = -math.inf
        self._lines: deque[Line] = deque(maxlen=MAX_LINES)
        self._lines_ever = 0

    async def answer(self, http: web.Request) -> web.Response:
        cursor = parameters_of(http, Cursor)
        return await json_from(lambda: self._update_since(cursor))

    def _update_since(self, cursor: Cursor) -> Update:
        with self._lock:
            if time.monotonic() - self._taken_s > FRAME_LIFE_S:
                self._refresh()
            unseen = self._lines_ever - (cursor.lines if cursor.feed == self._name else 0)
            lines = list(self._lines)[-unseen:] if unseen > 0 else []
            onward = Cursor(self._name, self._lines_ever)
            return Update(self._frame, lines, onward, self._is_local, self._is_temporary)

    def _refresh(self) -> None:
        fresh = self._narrator.poll()
        self._lines += fresh
        self._lines_ever += len(fresh)
        self._frame, self._taken_s = take_frame(self._source), time.monotonic()
