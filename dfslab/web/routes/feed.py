"""The latest frame and narration, which every open page polls for.

However many pages are open, the cluster is asked a few times a second at most.
"""

import math
import os
import threading
import time
from collections import deque

from aiohttp import web

from dfslab.web.routes import json_from, parameters_of
from dfslab.web.watching.frames import Frame, take_frame
from dfslab.web.watching.lines import Line, Narrator
from dfslab.web.watching.source import Source
from dfswire.messages import Count, Message

FRAME_LIFE_S = 0.2
MAX_LINES = 3000


class Cursor(Message, frozen=True):
    feed: str = ""
    """Another feed's count of lines means nothing here, as after a restart."""
    lines: Count = 0


class Update(Message, frozen=True):
    frame: Frame
    lines: list[Line]
    cursor: Cursor
    is_local: bool
    """Whether it is all on this machine, and so can be broken from the page."""
    is_temporary: bool


class Feed:
    _frame: Frame

    def __init__(self, source: Source, is_local: bool) -> None:
        self._source = source
        self._is_local = is_local
        self._is_temporary = source.settings().temporary
        self._narrator = Narrator(source)
        self._name = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._taken_s = -math.inf
        self._lines: deque[Line] = deque(maxlen=MAX_LINES)
        self._lines_ever = 0

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/frame", self._answer)]

    async def _answer(self, http: web.Request) -> web.Response:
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
