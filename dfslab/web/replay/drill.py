"""Recording a drill: what it says and does become the steps, and a thread watches in between."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from dfslab.drills import runner
from dfslab.drills.model import VERBS, DrillStep, HolderOf, RackOf, parse_role
from dfslab.drills.narrator import Line
from dfslab.local.cluster import LocalCluster
from dfslab.web.replay.page import save_replay
from dfslab.web.replay.recorder import EVERY_S, Focus, Recorder, Step
from dfslab.web.views.source import LiveSource
from dfslab.web.views.verdict import Tone, Verdict
from dfswire.cluster.home import SCHEDULER, kind_of
from dfswire.cluster.settings import Settings
from dfswire.rpc.client import Caller
from dfswire.text import printable

_TONES: dict[str, Tone] = {"intent": "plain", "action": "plain", "fault": "bad", "held": "good"}
_ON_THE_GRID = ("show", "encode", "rot", "expect.damaged", "expect.degraded", "expect.missing")
_ON_THE_TIMELINE = ("run", "expect.output", "expect.rerun", "expect.kept", "expect.overtaken")


@contextmanager
def recording_drill(
    cluster: LocalCluster, title: str, page: Path
) -> Iterator[runner.DrillObserver]:
    """A drill that is interrupted leaves a replay too, of as far as it got."""
    with closing(Caller(cluster.home)) as caller:
        recorder = Recorder(LiveSource(caller))
        scribe = _Scribe(recorder, cluster.home.settings, title)
        watcher = threading.Thread(target=scribe.watch, name="recorder", daemon=True)
        watcher.start()
        try:
            yield scribe
        finally:
            scribe.stop()
            watcher.join()
            save_replay(recorder.recording(title), page)


class _Scribe(runner.DrillObserver):
    """Makes steps of a drill's lines. The drill waits for each picture, so none comes too late.

    The words before a fault or an expectation say what is to come, so they are a step of their own.
    Those before an action describe what it leaves, so they go with its picture.
    """

    def __init__(self, recorder: Recorder, settings: Settings, title: str) -> None:
        self._recorder, self._settings = recorder, settings
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._focus = Focus()
        self._victims: tuple[str, ...] = ()
        self._words = title
        """Those that wait for their action."""

    def watch(self) -> None:
        while not self._is_over.wait(EVERY_S):
            with self._lock:
                if not self._is_over.is_set():
                    self._recorder.look()

    def began(self, step: DrillStep, victims: list[str]) -> None:
        before, self._focus = self._focus, self._focus_of(step, victims)
        self._victims = tuple(victims)
        if VERBS[step.verb].kind == "action" and step.verb != "say":
            self._words = step.say
            self._tell()
        elif step.say or step.ask:
            # Which tasks a victim has is on the timeline.
            focus = before if victims and before.view == "jobs" else self._focus
            self._tell(Step("plain", step.say, step.ask, focus))
        else:
            self._tell()

    def narrated(self, line: Line) -> None:
        if line.kind == "prediction":
            self._tell(Step("plain", "The prediction:", line.text, self._focus))
        elif line.kind == "picture":
            self._tell(self._step("plain", f"where the chunks of {self._focus.file} lie"))
        elif tone := _TONES.get(line.kind):  # The recorder reads the cluster's events itself.
            step = self._step(tone, line.text)
            if line.kind != "held":  # A deed comes before the events, and a finding after them.
                self._recorder.announce(step)
            with self._lock:
                self._recorder.remark(line.time, tone, line.text, self._victims)
            if line.kind == "held":
                self._tell(step)
            elif line.kind != "intent":
                self._tell()

    def ended(self, verdict: runner.Verdict) -> None:
        if verdict.failure:
            banner = Verdict("bad", "The drill failed", f"At {printable(verdict.failure)}")
            self._end(Step("bad", str(verdict), verdict.failure, self._focus), banner)
            return
        if verdict.lesson:
            self._tell(Step("plain", "The lesson:", verdict.lesson, self._focus))
        self._end(Step("good", str(verdict), focus=self._focus))

    def stop(self) -> None:
        if not self._is_over.is_set():
            self._end(Step("warn", "No verdict: the drill was interrupted.", focus=self._focus))

    def _end(self, last: Step, banner: Verdict | None = None) -> None:
        self._is_over.set()
        with self._lock:
            self._recorder.end(last, banner)

    def _tell(self, *steps: Step) -> None:
        with self._lock:
            self._recorder.tell(*steps)

    def _step(self, tone: Tone, deed: str) -> Step:
        words, self._words = self._words, ""
        return Step(tone, words or deed, deed if words else "", self._focus)

    def _focus_of(self, step: DrillStep, victims: list[str]) -> Focus:
        """A file stays lit until the drill speaks of another."""
        if step.verb == "say":
            return self._focus
        focus = replace(self._focus, view="cluster", node="")
        role = parse_role(step.subject)
        role = role.member if isinstance(role, RackOf) else role
        path = role.path if isinstance(role, HolderOf) else step.subject
        if path.startswith("/") and path != focus.file:
            focus = focus.on_file(path)
        if VERBS[step.verb].subject in ("folder", "new snapshot", "snapshot"):
            return Focus(folder=path)
        if step.verb == "rot":
            focus = replace(focus, chunk=str((step.chunk - 1) * self._settings.chunk_size))
        if step.verb in _ON_THE_GRID:
            return replace(focus, view="files")
        strikes_scheduler = any(kind_of(victim) == SCHEDULER for victim in victims)
        if step.verb in _ON_THE_TIMELINE or (strikes_scheduler and self._focus.view == "jobs"):
            return Focus("jobs")
        is_one_node = len(victims) == 1 and any(n.name in victims for n in self._settings.nodes)
        return replace(focus, node=victims[0]) if is_one_node else focus
