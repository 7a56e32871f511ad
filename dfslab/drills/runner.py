"""Running a drill, from an empty cluster to the verdict."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from dfslab.drills.actions import ACTIONS, FAULTS, bring_write_half_way, victims_of
from dfslab.drills.expectations import EXPECTATIONS
from dfslab.drills.model import VERBS, Drill, DrillStep
from dfslab.drills.narrator import Line
from dfslab.drills.parser import PLACEHOLDER, settings_of
from dfslab.drills.stage import Stage, Strike
from dfslab.faults import FAULTY_SEAMS
from dfslab.local.cluster import LocalCluster, temporary_cluster
from dfslab.local.folder import shape_of
from dfswire.errors import DfsError
from dfswire.events import CopyEnded
from dfswire.messages.jobs import JobReport
from dfswire.text import format_size


class DrillObserver:
    """Is told what a drill says and does, in the drill's own thread. This base ignores it all."""

    def began(self, step: DrillStep, victims: list[str]) -> None:
        """Before a step is told or taken. Its `say` and `ask` have their braces filled in."""

    def narrated(self, line: Line) -> None:
        pass

    def struck(self, strike: Strike) -> None:
        """Just after a fault, whose line has been narrated."""

    def ended(self, verdict: "Verdict") -> None:
        """While the cluster is still there."""


ObserverFactory = Callable[[LocalCluster], AbstractContextManager[DrillObserver]]


@dataclass
class Verdict:
    expectations: int
    held: int = 0
    failure: str = ""
    """The step at which the drill stopped, and why."""
    timeline: list[Line] = field(default_factory=list)
    strikes: list[Strike] = field(default_factory=list)
    compared_bytes: int = 0
    lesson: str = ""

    def __str__(self) -> str:
        return (
            f"Verdict: {'FAILED' if self.failure else 'passed'}. {self.held} of "
            f"{self.expectations} expectations held, and {format_size(self.compared_bytes)} "
            "compared equal byte for byte."
        )


def run_drill(
    drill: Drill,
    show: Callable[[Line], None],
    predict: Callable[[str], str] | None = None,
    observe: ObserverFactory | None = None,
) -> Verdict:
    """`predict` is given a question before each fault, and may take as long as it likes."""
    with (
        temporary_cluster(settings_of(drill.cluster), FAULTY_SEAMS) as cluster,
        ExitStack() as cleanup,
    ):
        observer = cleanup.enter_context(observe(cluster)) if observe else DrillObserver()

        def listener(line: Line) -> None:
            show(line)
            observer.narrated(line)

        verdict = _Run(drill, Stage(cluster, listener, cleanup), observer, predict).play()
        observer.ended(verdict)
        return verdict


class _Run:
    """Takes the steps of a drill in order, and builds up the verdict."""

    def __init__(
        self,
        drill: Drill,
        stage: Stage,
        observer: DrillObserver,
        predict: Callable[[str], str] | None,
    ) -> None:
        self._drill, self._stage, self._narrator = drill, stage, stage.narrator
        self._observer, self._predict = observer, predict
        self._verdict = Verdict(sum(step.verb in EXPECTATIONS for step in drill.steps))

    def play(self) -> Verdict:
        stage, verdict = self._stage, self._verdict
        self._narrator.tell("action", f"a temporary cluster is up: {shape_of(stage.home.settings)}")
        for number, step in enumerate(self._drill.steps, 1):
            try:
                self._take(step)
            except DfsError as error:
                verdict.failure = f"step {number} ({step}): {error}"
                verdict.timeline.append(self._narrator.tell("failed", verdict.failure))
                break
        else:
            verdict.lesson = self._fill_in(self._drill.lesson)
        for at, copy in self._narrator.seen(CopyEnded):
            earlier = [strike for strike in stage.strikes if strike.line.time <= at]
            if earlier and not copy.error:
                earlier[-1].copied_bytes += copy.size
        verdict.strikes, verdict.compared_bytes = stage.strikes, stage.compared_bytes
        return verdict

    def _take(self, step: DrillStep) -> None:
        kind = VERBS[step.verb].kind
        victims = victims_of(self._stage, step) if kind == "fault" else []
        if step.alias:
            self._stage.aliases[step.alias] = victims
        step = replace(step, say=self._fill_in(step.say), ask=self._fill_in(step.ask))
        self._observer.began(step, victims)
        if step.say:
            self._narrator.tell("say", step.say)
        if kind == "fault":
            self._strike(step, victims)
        elif kind == "expectation":
            self._expect(step)
        else:
            ACTIONS[step.verb](self._stage, step)

    def _strike(self, step: DrillStep, victims: list[str]) -> None:
        stage = self._stage
        self._ask(step.ask or f"Next: {step}. What will happen?")
        if stage.write and stage.write.is_halted:
            bring_write_half_way(stage)
        job_before = self._job_report()
        self._narrator.catch_up()  # A scheduler that is killed loses its unread events.
        at = time.time()
        line = self._narrator.tell("fault", FAULTS[step.verb](stage, step, victims), at)
        if stage.write:
            stage.write.go_on()
        stage.strikes.append(Strike(step.verb, victims, line, job_before))
        self._verdict.timeline.append(line)
        self._observer.struck(stage.strikes[-1])

    def _ask(self, question: str) -> None:
        if self._predict:
            with self._stage.switchboard.clocks_stopped(), self._narrator.taking_a_break():
                answer = self._predict(question)
            if answer:
                self._verdict.timeline.append(self._narrator.tell("prediction", answer))

    def _job_report(self) -> JobReport | None:
        with suppress(DfsError):  # An earlier fault may have taken the NameNode.
            return self._stage.job.report(self._stage.inspector) if self._stage.job else None
        return None

    def _expect(self, step: DrillStep) -> None:
        stage, elapsed_s = self._stage, self._narrator.elapsed_s
        finding = stage.wait_for(lambda: EXPECTATIONS[step.verb](stage, step), step.within_s)
        self._narrator.catch_up()
        self._verdict.held += 1
        self._verdict.timeline.append(self._narrator.tell("held", finding.text))
        for strike in stage.strikes[-1:]:
            if finding.detected and strike.detect_s is None:
                strike.detect_s = elapsed_s(finding.detected) - strike.line.elapsed_s
            if finding.healed and strike.heal_s is None:
                strike.heal_s = elapsed_s(finding.healed) - strike.line.elapsed_s

    def _fill_in(self, text: str) -> str:
        aliases, timers = self._stage.aliases, self._stage.home.timers

        def value_of(name: str) -> str:
            return ", ".join(aliases[name]) if name in aliases else f"{getattr(timers, name):g}"

        return " ".join(PLACEHOLDER.sub(lambda match: value_of(match[1]), text).split())
