"""Recording a cluster, and saving the recording as a page that replays it.

A recording takes bounded space: the longer the run, the further apart its frames.
"""

import gzip
import hashlib
import json
import math
import posixpath
import re
from base64 import b64encode
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from dfslab.web import INDEX, assets
from dfslab.web.views.files import file_page, folder_page
from dfslab.web.views.frames import Frame, Tone, take_frame
from dfslab.web.views.jobs import job_list, job_page
from dfslab.web.views.narration import Line, Narrator
from dfslab.web.views.source import ClusterSource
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

_IMPORT = re.compile(r'from "(\.[^"]+)"')
_ASSET_TAGS = re.compile(r"<!-- assets -->.*<!-- /assets -->", re.DOTALL)
_START = 'import "minidfs/main.js";'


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
    """Collects what a replay shows: frames, narration, and the answers to the page's questions."""

    def __init__(self, source: ClusterSource) -> None:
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
            found["jobs"] = jobs = job_list(self._source)[:MAX_JOBS]
            for job in jobs:
                found[f"job {job.job}"] = job_page(self._source, job.job)
            self._add_files(found)
        return {question: msgspec.json.encode(answer) for question, answer in found.items()}

    def _add_files(self, found: dict[str, object]) -> None:
        folders, files = deque(["/"]), []
        for _ in range(MAX_FOLDERS):
            with suppress(DfsError, IndexError):  # It has just been removed, or none is left.
                path = folders.popleft()
                found[f"folder {path}"] = page = folder_page(self._source, path)
                folders += (entry.path for entry in page.entries if entry.is_folder)
                files += [entry.path for entry in page.entries if not entry.is_folder]
        for path in files[:MAX_FILES]:
            with suppress(DfsError):
                found[f"file {path}"] = file_page(self._source, path)


def save_replay(recording: Recording, file: Path) -> None:
    """Write one HTML file that holds the dashboard's modules, its styles and the recording."""
    texts = {name: file.read_text("utf-8") for name, file in assets().items()}
    style = "".join(text for name, text in texts.items() if name.endswith(".css"))
    modules = {f"minidfs/{n}": _as_url(n, text) for n, text in texts.items() if n.endswith(".js")}
    import_map = json.dumps({"imports": modules})
    policy = (
        f"default-src 'none'; script-src data: {_digest(import_map)} {_digest(_START)}; "
        f"style-src {_digest(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    # In base 64, no name that it holds can end the element.
    packed = b64encode(gzip.compress(msgspec.json.encode(recording), 6, mtime=0)).decode()
    tags = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>\n"
        f'<script type="text/plain" id="recording">{packed}</script>\n'
        f'<script type="importmap">{import_map}</script>\n'
        f'<script type="module">{_START}</script>'
    )
    file.write_text(_ASSET_TAGS.sub(lambda _: tags, INDEX.read_text("utf-8")), "utf-8")


def _as_url(name: str, module: str) -> str:
    """A data URL has no folder for an import to be relative to, so each gets a full name."""

    def in_full(match: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), match[1]))
        return f'from "minidfs/{target}"'

    code = _IMPORT.sub(in_full, module).encode()
    return f"data:text/javascript;charset=utf-8;base64,{b64encode(code).decode()}"


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
