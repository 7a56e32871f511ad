"""What the page asks for: the latest frame, and one story, job or attempt."""

import math
import os
import threading
import time
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace

from dfslab.web.routes import files
from dfslab.web.routes.questions import Answer, routes_for
from dfslab.web.views.frames import Frame, take_frame
from dfslab.web.views.jobs import JobWatch, job_list
from dfslab.web.views.narration import Line, Narrator
from dfslab.web.views.source import ClusterSource, LiveSource
from dfslab.web.views.stories import Story, Subject, story_page
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotFound, NotRunning, TryAgain
from dfswire.messages import Count, Message, Name
from dfswire.messages.accounts import ADMINISTRATOR
from dfswire.messages.admin import GetReport
from dfswire.messages.workers import PermitLogs, ReadTaskLog
from dfswire.topology import Peer
from mrclient.webhdfs.visitors import MAX_VISITORS, Visitor

FRAME_LIFE_S = 0.2
USERS_FRAME_LIFE_S = 1
"""Longer, since a whole class may be watching, and each has frames of their own."""
MAX_LINES = 3000
STORY_LIFE_S = 5
"""Of a story, while no event is logged. A rename or a change of mode logs none."""
MAX_STORIES = 4


class Question(Message, frozen=True):
    job: Name = "none"
    attempt: Name = "none"
    node: Name = "none"


def routes() -> list[web.RouteDef]:
    feed_of = lru_cache(MAX_VISITORS)(_Feed)
    about_jobs: dict[str, Answer[Question]] = {
        "jobs": lambda source, _, asked: job_list(source),
        "job": lambda _, visitor, asked: feed_of(visitor).jobs.page(asked.job),
        "log": _log,
    }
    return [
        *routes_for(Cursor, {"frame": lambda _, who, asked: feed_of(who).update_since(asked)}),
        *routes_for(Subject, {"story": lambda _, who, asked: feed_of(who).story(asked)}),
        *routes_for(Question, about_jobs),
        *files.routes(),
    ]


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


class _Told(NamedTuple):
    story: Story
    lines_ever: int
    until_s: float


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
        self._user = "" if who.is_administrator else who.name
        self._is_temporary = home.settings.temporary
        self._life_s = FRAME_LIFE_S if who.is_administrator else USERS_FRAME_LIFE_S
        self._narrator = Narrator(self._source)
        self._name = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._taken_s = -math.inf
        self._lines: deque[Line] = deque(maxlen=MAX_LINES)
        self._lines_ever = 0
        self._stories: dict[Subject, _Told] = {}
        self.jobs = JobWatch(self._source)

    def update_since(self, cursor: Cursor) -> Update:
        with self._lock:
            self._refresh()
            unseen = self._lines_ever - (cursor.lines if cursor.feed == self._name else 0)
            lines = list(self._lines)[-unseen:] if unseen > 0 else []
            onward = Cursor(self._name, self._lines_ever)
            return Update(self._frame, lines, onward, self._account, self._is_temporary)

    def story(self, subject: Subject) -> Story:
        """It is read again only once something has happened, since a whole class may be asking."""
        with self._lock:
            self._refresh()
            last, lines_ever = self._stories.get(subject), self._lines_ever
        if last and last.lines_ever == lines_ever and time.monotonic() < last.until_s:
            return last.story
        try:
            story = story_page(self._source, self.jobs, subject)
        except (TryAgain, NotRunning):
            if last is None:
                raise
            return replace(last.story, is_old=True)
        with self._lock:
            self._stories.pop(subject, None)
            self._stories[subject] = _Told(story, lines_ever, time.monotonic() + STORY_LIFE_S)
            if len(self._stories) > MAX_STORIES:
                del self._stories[next(iter(self._stories))]
        return story

    def _refresh(self) -> None:
        if time.monotonic() - self._taken_s <= self._life_s:
            return
        fresh = self._narrator.poll()
        self.jobs.glance(line.job for line in fresh if line.job)
        self._lines += fresh
        self._lines_ever += len(fresh)
        self._frame, self._taken_s = take_frame(self._source, self._user), time.monotonic()
