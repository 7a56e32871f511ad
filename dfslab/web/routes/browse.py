"""What the page asks for: the latest frame, and one chunk, job or attempt."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial

from aiohttp import web

from dfslab.web.routes import VISITOR, files, json_from, parameters_of
from dfslab.web.routes.questions import Answer, routes_for
from dfslab.web.views.files import locate
from dfslab.web.views.frames import Frame, take_frame
from dfslab.web.views.jobs import job_list, job_page
from dfslab.web.views.narration import Line, Narrator, line_of, shown
from dfslab.web.views.source import ClusterSource, LiveSource
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotFound
from dfswire.messages import Count, Message, Name
from dfswire.messages.accounts import ADMINISTRATOR
from dfswire.messages.admin import GetReport
from dfswire.messages.workers import PermitLogs, ReadTaskLog
from dfswire.topology import Peer
from mrclient.explain.stories import ChunkStory, events_about, weave
from mrclient.webhdfs.visitors import MAX_VISITORS, Visitor

FRAME_LIFE_S = 0.2
USERS_FRAME_LIFE_S = 1
"""Longer, since a whole class may be watching, and each has frames of their own."""
MAX_LINES = 3000


class Question(Message, frozen=True):
    path: str = "/"
    offset: Count = 0
    job: Name = "none"
    attempt: Name = "none"
    node: Name = "none"


class Story(Message, frozen=True):
    lines: list[Line]
    is_complete: bool


def routes() -> list[web.RouteDef]:
    answers: dict[str, Answer[Question]] = {
        "jobs": lambda source, _, asked: job_list(source),
        "job": lambda source, _, asked: job_page(source, asked.job),
        "story": _story,
        "log": _log,
    }
    return [
        web.get("/api/frame", partial(_latest, lru_cache(MAX_VISITORS)(_Feed))),
        *routes_for(Question, answers),
        *files.routes(),
    ]


async def _latest(feed_of: "Callable[[Visitor], _Feed]", http: web.Request) -> web.Response:
    feed = feed_of(VISITOR.get())
    return await json_from(partial(feed.update_since, parameters_of(http, Cursor)))


def _story(source: ClusterSource, visitor: Visitor, asked: Question) -> Story:
    _, chunks = locate(source, asked.path, asked.offset)
    if not chunks:
        raise NotFound("it has no chunks", asked.path)
    nodes = [node.name for node in source.ask(NAMENODE, GetReport()).nodes]
    of_chunk = shown(events_about(visitor.fs, [chunks[0].replica.chunk]))
    story = ChunkStory(chunks[0], weave(of_chunk, shown(events_about(visitor.fs, nodes))))
    return Story([line_of(entry, "it") for entry in story.events], story.is_complete)


def _log(source: ClusterSource, visitor: Visitor, asked: Question) -> str:
    permit = "" if visitor.who.is_administrator else source.ask(SCHEDULER, PermitLogs(asked.job))
    request = ReadTaskLog(asked.job, asked.attempt, permit)
    for node in source.ask(NAMENODE, GetReport()).nodes:
        if node.name == asked.node and node.liveness == "live":
            log = visitor.fs.caller.call(Peer(node.name, node.url), request)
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
    account: str
    """Who is logged in. A local cluster has no accounts, and only such a one can be broken."""
    is_temporary: bool


class _Feed:
    """The latest frame and narration as one account may see them, which its pages poll for.

    However many pages it has open, the cluster is asked a few times a second at most.
    """

    _frame: Frame

    def __init__(self, visitor: Visitor) -> None:
        home, who = visitor.fs.caller.home, visitor.who
        self._source = LiveSource(visitor.fs.caller)
        name = ADMINISTRATOR.name if who.is_administrator else who.name
        self._account = name if home.machine else ""
        self._is_temporary = home.settings.temporary
        self._life_s = FRAME_LIFE_S if who.is_administrator else USERS_FRAME_LIFE_S
        self._narrator = Narrator(self._source)
        self._name = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._taken_s = -math.inf
        self._lines: deque[Line] = deque(maxlen=MAX_LINES)
        self._lines_ever = 0

    def update_since(self, cursor: Cursor) -> Update:
        with self._lock:
            if time.monotonic() - self._taken_s > self._life_s:
                self._refresh()
            unseen = self._lines_ever - (cursor.lines if cursor.feed == self._name else 0)
            lines = list(self._lines)[-unseen:] if unseen > 0 else []
            onward = Cursor(self._name, self._lines_ever)
            return Update(self._frame, lines, onward, self._account, self._is_temporary)

    def _refresh(self) -> None:
        fresh = self._narrator.poll()
        self._lines += fresh
        self._lines_ever += len(fresh)
        self._frame, self._taken_s = take_frame(self._source), time.monotonic()
