"""Recording a cluster in bounded space. The longer the run, the further apart its frames."""

import math
from collections import defaultdict, deque
from contextlib import suppress
from typing import NamedTuple

import msgspec

from dfslab.web.watching import details
from dfslab.web.watching.frames import Frame, take_frame
from dfslab.web.watching.lines import Line, Narrator
from dfslab.web.watching.source import Source
from dfslab.web.watching.verdict import Tone
from dfswire.errors import DfsError
from dfswire.messages import Message
from dfswire.text import printable

EVERY_S = 0.25
MAX_FRAMES = 600
MIN_FRAMES = 16
MAX_NODES_IN_ALL_FRAMES = 60_000
MAX_LINES = 20_000
"""Past this many only troubles and remarks are kept, and past twice as many, nothing."""
MAX_FOLDERS = 12
MAX_FILES = 24
MAX_JOBS = 8


class Recording(Message, frozen=True):
    title: str
    frames: list[Frame]
    lines: list[Line]
    answers: dict[str, list[tuple[float, msgspec.Raw]]]
    """For a question such as `file /data/a`, each time at which its answer changed."""


class _Moment(NamedTuple):
    frame: Frame
    answers: dict[str, bytes]


class Recorder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._narrator = Narrator(source)
        self._moments: list[_Moment] = []
        self._lines: list[Line] = []
        self._every_s = EVERY_S
        self._last_look = -math.inf

    def look(self, is_last: bool = False) -> None:
        """Call every `EVERY_S`."""
        for line in self._narrator.poll():
            self._keep(line)
        now = self._source.now()
        if now - self._last_look < self._every_s - EVERY_S / 2 and not is_last:
            return
        self._last_look, frame = now, take_frame(self._source)
        affordable = max(MIN_FRAMES, MAX_NODES_IN_ALL_FRAMES // max(1, len(frame.nodes)))
        if len(self._moments) >= min(MAX_FRAMES, affordable):
            self._moments, self._every_s = self._moments[::2], 2 * self._every_s
        self._moments.append(_Moment(frame, self._answers()))

    def remark(self, time: float, tone: Tone, text: str, nodes: tuple[str, ...] = ()) -> None:
        """Something that the cluster does not know, such as what was done to it."""
        self._keep(Line(time, "Remark", tone, printable(text), nodes))

    def recording(self, title: str) -> Recording:
        changes: dict[str, list[tuple[float, msgspec.Raw]]] = defaultdict(list)
        before: dict[str, bytes] = {}
        for frame, answers in self._moments:
            for question in before | answers:
                if answers.get(question) != before.get(question):
                    answer = msgspec.Raw(answers.get(question, b"null"))
                    changes[question].append((frame.time, answer))
            before = answers
        lines = sorted(self._lines, key=lambda line: line.time)
        return Recording(title, [moment.frame for moment in self._moments], lines, changes)

    def _keep(self, line: Line) -> None:
        is_notable = line.kind == "Remark" or line.tone in ("warn", "bad")
        if len(self._lines) < MAX_LINES * (2 if is_notable else 1):
            self._lines.append(line)
            if len(self._lines) == MAX_LINES:
                self.remark(line.time, "plain", "from here on, routine events are not recorded")

    def _answers(self) -> dict[str, bytes]:
        found: dict[str, object] = {}
        with suppress(DfsError):  # The NameNode is away, and the page will say so.
            found["jobs"] = jobs = details.job_list(self._source)[:MAX_JOBS]
            for job in jobs:
                found[f"job {job.job}"] = details.job_page(self._source, job.job)
            self._add_files(found)
        return {question: msgspec.json.encode(answer) for question, answer in found.items()}

    def _add_files(self, found: dict[str, object]) -> None:
        folders, files = deque(["/"]), []
        for _ in range(MAX_FOLDERS):
            with suppress(DfsError, IndexError):  # It has just been removed, or none is left.
                path = folders.popleft()
                found[f"folder {path}"] = page = details.folder_page(self._source, path)
                folders += (entry.path for entry in page.entries if entry.is_folder)
                files += [entry.path for entry in page.entries if not entry.is_folder]
        for path in files[:MAX_FILES]:
            with suppress(DfsError):
                found[f"file {path}"] = details.file_page(self._source, path)
