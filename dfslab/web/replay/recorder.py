"""Recording a cluster as a story: steps, each with its picture, and the pictures between them.

A picture is a frame, and the answers to the page's questions at that moment. The longer the run,
the further apart are those between the steps, so that a recording takes bounded space.
"""

import math
import posixpath
from collections import defaultdict, deque
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dfslab.web.views.files import file_page, folder_page
from dfslab.web.views.frames import Frame, take_frame
from dfslab.web.views.jobs import JobWatch, job_list
from dfslab.web.views.narration import Line
from dfslab.web.views.source import ClusterSource
from dfslab.web.views.stories import Chronicler
from dfslab.web.views.verdict import Tone, Verdict
from dfswire.errors import DfsError
from dfswire.events import SCHEDULER_EPOCH_SHIFT
from dfswire.messages import Message
from dfswire.text import printable

EVERY_S = 0.25
MAX_FRAMES = 600
MIN_FRAMES = 16
MAX_NODES_IN_ALL_FRAMES = 60_000
MAX_STEPS_WITH_TURNS = 100
"""Past this many steps, the cluster's own turning points add no more."""
MAX_LINES = 20_000
"""Past this many only troubles and remarks are kept, and past twice as many, nothing."""
MAX_FOLDERS = 12
MAX_FILES = 24
MAX_JOBS = 8
TOLD_IN_A_STEP = 2
INSTANT_S = 1e-6
"""The page finds a picture by its time, so no two are closer than this."""

_TURNS_OF_MASTERS = ("NameNodeElected", "SafeModeChanged")
_TURNS = (*_TURNS_OF_MASTERS, "SchedulerChosen", "NodeChanged", "ReplicaDamaged")
"""The events that become steps: the cluster notices a fault, or someone takes over."""


class Focus(Message, frozen=True, omit_defaults=True):
    """What a step is about. The fields are the choices in the page's address."""

    view: str = "cluster"
    folder: str = ""
    file: str = ""
    chunk: str = ""
    """Its offset in the file."""
    node: str = ""
    job: str = ""

    def on_file(self, path: str) -> "Focus":
        return replace(self, folder=posixpath.dirname(path), file=path, chunk="")


class Step(Message, frozen=True):
    """A caption, and what to show with it."""

    tone: Tone
    text: str
    comment: str = ""
    """Follows the text, less boldly: an explanation, a question for the class, or a lesson."""
    focus: Focus = Focus()
    time: float = 0
    """Of its picture. The recorder sets it."""


def step_of_all(tone: Tone, texts: list[str], focus: Focus) -> Step:
    """One step for several things of a kind that have happened together."""
    untold = len(texts) - TOLD_IN_A_STEP
    rest = f"And {untold:,} more of the same." if untold > 0 else ""
    return Step(tone, "; ".join(texts[:TOLD_IN_A_STEP]), rest, focus)


class Recording(Message, frozen=True):
    title: str
    began: float
    steps: list[Step]
    frames: list[Frame]
    lines: list[Line]
    answers: dict[str, list[tuple[float, msgspec.Raw]]]
    """For a question such as `file /data/a`, each time at which its answer changed."""


class _Picture(NamedTuple):
    frame: Frame
    answers: dict[str, bytes]
    step: Step | None


class Recorder:
    """Collects what a replay shows. Only `announce` may be called while another thread is in it."""

    def __init__(self, source: ClusterSource) -> None:
        self._source = source
        self._narrator = Chronicler(source)
        self._jobs = JobWatch(source)
        self._began = source.now()
        self._pictures: list[_Picture] = []
        self._lines: list[Line] = []
        self._announced: deque[Step] = deque()
        self._steps: list[Step] = []
        self._focus = Focus()
        self._banner: Verdict | None = None
        self._every_s = EVERY_S
        self._last_time = -math.inf

    def announce(self, step: Step) -> None:
        """Its picture is taken by the next `tell`, or sooner if it brings a turning point."""
        self._announced.append(step)

    def tell(self, *steps: Step) -> None:
        """Take the pictures now, of all that is announced and of these."""
        self._tell(self._poll(), steps)

    def end(self, verdict: Step, banner: Verdict | None = None) -> None:
        """A `banner` replaces the cluster's own, which knows nothing of what went wrong."""
        self._banner = banner
        self.tell(verdict)
        self.remark(self._last_time, verdict.tone, verdict.text)
        self._lines = self._narrator.in_stories(self._lines)  # While the cluster can be asked.

    def look(self) -> None:
        """Call every `EVERY_S`, for what happens between the steps."""
        if turns := self._poll():
            self._tell(turns)
        elif self._steps and self._source.now() - self._last_time >= self._every_s - EVERY_S / 2:
            self._take_picture()
            self._thin_out()

    def remark(self, time: float, tone: Tone, text: str, nodes: tuple[str, ...] = ()) -> None:
        """Narrate something that the cluster does not know, such as what was done to it."""
        self._keep(Line(time, "Remark", tone, printable(text), nodes))

    def recording(self, title: str, file: str = "") -> Recording:
        """Steps that are about no file of their own light up `file`."""
        changes: dict[str, list[tuple[float, msgspec.Raw]]] = defaultdict(list)
        before: dict[str, bytes] = {}
        steps = []
        for frame, answers, step in self._pictures:
            for question in before | answers:
                if answers.get(question) != before.get(question):
                    answer = msgspec.Raw(answers.get(question, b"null"))
                    changes[question].append((frame.time, answer))
            before = answers
            if step:
                focus = step.focus.on_file(file) if file and not step.focus.file else step.focus
                steps.append(replace(step, focus=_within(answers, focus), time=frame.time))
        frames = [picture.frame for picture in self._pictures]
        lines = sorted(self._lines, key=lambda line: line.time)
        return Recording(title, self._began, steps, frames, lines, changes)

    def _poll(self) -> list[Line]:
        """Keep the news, and return its turning points. Until there is trouble, there are none."""
        lines = self._narrator.poll()
        for line in lines:
            self._keep(line)
        has_trouble = any(step.tone == "bad" for step in (*self._steps, *self._announced.copy()))
        if not has_trouble or len(self._steps) >= MAX_STEPS_WITH_TURNS:
            return []
        # Of what has changed twice since the last look, the picture shows only the later state.
        latest = {
            (line.kind, line.nodes, line.chunk): line for line in filter(self._is_turn, lines)
        }
        return sorted(latest.values(), key=lambda line: _TURNS.index(line.kind))

    def _is_turn(self, line: Line) -> bool:
        if line.kind != "NodeChanged":
            return line.kind in _TURNS
        # The NameNode and the scheduler each miss a node. One is enough: that of the story.
        is_schedulers = bool(line.number >> SCHEDULER_EPOCH_SHIFT)
        return line.tone in ("warn", "bad") and is_schedulers == (self._focus.view == "jobs")

    def _tell(self, turns: list[Line], steps: tuple[Step, ...] = ()) -> None:
        """Causes come first, then what the cluster made of them, and then what follows."""
        while self._announced:
            self._take_picture(self._announced.popleft())
        for step in (*self._steps_for(turns), *steps):
            self._take_picture(step)

    def _steps_for(self, turns: list[Line]) -> list[Step]:
        """One for each kind and tone, so that the nodes of a rack die in one step."""
        alike: dict[tuple[str, Tone], list[str]] = defaultdict(list)
        for line in turns:
            alike[line.kind, line.tone].append(line.text)
        steps = []
        for (kind, tone), texts in alike.items():
            focus = replace(self._focus, node="")
            if kind in _TURNS_OF_MASTERS:
                focus = replace(focus, view="cluster")
            steps.append(step_of_all(tone, texts, focus))
        return steps

    def _take_picture(self, step: Step | None = None) -> None:
        if step:
            step = replace(step, text=printable(step.text), comment=printable(step.comment))
            self._steps.append(step)
            self._focus = step.focus
        frame = take_frame(self._source)
        self._last_time = max(frame.time, self._last_time + INSTANT_S)
        frame = replace(frame, time=self._last_time, verdict=self._banner or frame.verdict)
        self._pictures.append(_Picture(frame, self._answers(), step))

    def _thin_out(self) -> None:
        nodes = len(self._pictures[-1].frame.nodes)
        affordable = min(MAX_FRAMES, max(MIN_FRAMES, MAX_NODES_IN_ALL_FRAMES // max(1, nodes)))
        if len(self._pictures) - len(self._steps) >= affordable:
            self._pictures = [p for n, p in enumerate(self._pictures) if p.step or n % 2]
            self._every_s *= 2

    def _keep(self, line: Line) -> None:
        is_notable = line.kind == "Remark" or line.tone in ("warn", "bad")
        if len(self._lines) < MAX_LINES * (2 if is_notable else 1):
            self._lines.append(line)
            if len(self._lines) == MAX_LINES:
                self.remark(line.time, "plain", "from here on, routine events are not recorded")

    def _answers(self) -> dict[str, bytes]:
        """What the story is about is recorded, however many other files and jobs there are."""
        found: dict[str, object] = {}
        focus, source = self._focus, self._source
        folders, files = deque(filter(None, ["/", focus.folder])), []
        with suppress(DfsError):  # The NameNode is away, and the page will say so.
            found["jobs"] = jobs = job_list(source)[:MAX_JOBS]
            for job in dict.fromkeys(filter(None, [*(job.job for job in jobs), focus.job])):
                found[f"job {job}"] = self._jobs.page(job)
            for _ in range(MAX_FOLDERS):
                with suppress(DfsError, IndexError):  # It has just been removed, or none is left.
                    path = folders.popleft()
                    found[f"folder {path}"] = page = folder_page(source, path)
                    inside = (entry.path for entry in page.entries if entry.is_folder)
                    folders += (path for path in inside if path != focus.folder)
                    files += [entry.path for entry in page.entries if not entry.is_folder]
        for path in dict.fromkeys(filter(None, [*files[:MAX_FILES], focus.file])):
            with suppress(DfsError):
                found[f"file {path}"] = file = file_page(source, path)
                self._narrator.follow(chunk.name for chunk in file.chunks)
        return {question: msgspec.json.encode(answer) for question, answer in found.items()}


def _within(answers: dict[str, bytes], focus: Focus) -> Focus:
    """Without what the picture lacks: a file may not be there yet, or no NameNode to ask."""
    if f"folder {focus.folder}" not in answers or focus.folder == "/":
        focus = replace(focus, folder="")
    if f"file {focus.file}" not in answers:
        focus = replace(focus, file="", chunk="")
    has_nothing = {"files": not focus.file, "jobs": "jobs" not in answers}.get(focus.view)
    return replace(focus, view="cluster") if has_nothing else focus
