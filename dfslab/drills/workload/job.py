"""A job in progress, seen from the drill, and the answer that it must give."""

import json
from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

from dfslab.drills.model import DrillStep
from dfslab.drills.workload.word_count import HELD_FILE, RELEASE_FILE, WordCount
from dfswire.messages.jobs import AttemptReport, JobReport
from mrclient.files.filesystem import FileSystem
from mrclient.jobs.program import program_of
from mrclient.submit.cluster import ClusterJob
from mrclient.submit.history import report_of
from mrclient.submit.inputs import Input

NO_BACKUPS = ("-D", "mapreduce.map.speculative=false", "-D", "mapreduce.reduce.speculative=false")


class DrillJob:
    """The word count that a `run` step submits, one of whose tasks can be held."""

    def __init__(self, fs: FileSystem, step: DrillStep) -> None:
        """Submits it. Nothing need end it, since the cluster is thrown away."""
        home = fs.caller.home
        self.step = step
        self._gate = Path(mkdtemp(prefix="gate-", dir=home.folder))
        arguments = ["--reducers", str(step.reducers), *["--two-steps"] * (step.steps == 2)]
        if step.hold:
            # Some node must then run two maps, and its loss takes finished output with it too.
            crowded = step.steps == 1 and len(fs.chunks(step.subject)) > len(home.settings.nodes)
            hold = "second-map" if step.hold == "map" and crowded else step.hold
            # A backup would overtake the held task before the fault could find it.
            arguments += ["--hold", hold, "--gate", str(self._gate), *NO_BACKUPS]
        job = ClusterJob(fs, program_of(WordCount(arguments)), step.output)
        job.submit([Input(step.subject, is_local=False)])
        self.id = job.id

    def report(self, fs: FileSystem) -> JobReport:
        return report_of(fs, self.id)

    def has_held_task(self) -> bool:
        return (self._gate / HELD_FILE).exists()

    def release(self) -> None:
        (self._gate / RELEASE_FILE).touch()


def running_attempts(report: JobReport) -> list[AttemptReport]:
    """Oldest first."""
    return sorted((a for a in report.attempts if a.state == "running"), key=lambda a: a.started)


def right_answer(text: bytes, steps: int = 1) -> list[bytes]:
    """The lines of `WordCount`'s output, sorted, worked out without the job engine."""
    words = Counter(text.decode(errors="replace").split())
    pairs = words.items() if steps == 1 else Counter(words.values()).items()
    return sorted(f"{json.dumps(key)}\t{count}\n".encode() for key, count in pairs)


def answer_in(fs: FileSystem, folder: str) -> list[bytes]:
    lines: list[bytes] = []
    for part in fs.glob(f"{folder}/part-*"):
        with fs.open(part.path, "rb") as file:
            lines += file
    return sorted(lines)
