"""What backup tasks gain when one node is slow, and what they cost when none is."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import product

from dfslab.drills.workload.job import NO_BACKUPS, right_answer
from dfslab.drills.workload.word_count import WordCount
from dfslab.experiments.result import INPUT, Measure, Result, Trial, duration_s, run_checked
from dfslab.faults import FAULTY_SEAMS
from dfslab.faults.slowness import slowed
from dfslab.local.cluster import temporary_cluster
from dfslab.local.folder import new_settings, shape_of
from dfslab.samples import text_for
from dfswire.cluster.settings import Timers
from dfswire.messages.jobs import JobReport
from dfswire.text import KIB, format_size
from mrclient.files.filesystem import connect
from mrclient.jobs.program import program_of

TIME = Measure("job time (s)", 1)
STARTED = Measure("backups started", 0)
WON = Measure("backups that won", 0, is_plotted=False)

CHUNKS = 12
SLOWDOWN = 50
TIMERS = Timers(heartbeat_s=0.25, stale_s=1)
"""No attempt is backed up before `stale_s`, and these tasks are far shorter than the usual 3 s."""
HEALTHY, ONE_SLOW = "all healthy", "one is slow"
OPTIONS = {"on": (), "off": NO_BACKUPS}


def run(runs: int, small: bool, say: Callable[[str], None]) -> Result:
    chunk_size = (256 if small else 512) * KIB
    settings = new_settings(chunk_size=chunk_size, timers=TIMERS)
    text, trials = text_for(INPUT, CHUNKS * chunk_size), []
    answer, reducers = right_answer(text), ["--reducers", str(len(settings.nodes))]
    programs = {name: program_of(WordCount([*reducers, *more])) for name, more in OPTIONS.items()}
    with temporary_cluster(settings, FAULTY_SEAMS) as cluster, connect(cluster.home.folder) as fs:
        with fs.create(INPUT) as file:
            file.write(text)
        victim = fs.chunks(INPUT)[0].holders[0].node.name
        run_checked(fs, programs["on"], answer)  # Not counted: the nodes warm up.
        for _, condition, variant in product(range(runs), (HEALTHY, ONE_SLOW), OPTIONS):
            with slowed(cluster, victim, SLOWDOWN) if condition == ONE_SLOW else nullcontext():
                report = run_checked(fs, programs[variant], answer)
            trials.append(Trial(condition, variant, _values(report)))
            say(f"backups {variant}, {condition}: {duration_s(report):.1f} s")
    result = Result(
        "Backup tasks against a straggler",
        f"A word count of {format_size(len(text))} in {CHUNKS} chunks, on {shape_of(settings)}, as "
        f"real processes. The slow node's tasks run for one part in {SLOWDOWN}.",
        "nodes",
        "backups",
        (TIME, STARTED, WON),
        trials,
    )
    change = result.compare(TIME, (ONE_SLOW, "off"), than=(ONE_SLOW, "on"))
    return result._replace(
        finding=f"With a slow node, the job took {change} without backups. "
        "The MapReduce paper's sort took 44% longer."
    )


def _values(report: JobReport) -> dict[str, float]:
    backups = [attempt for attempt in report.attempts if attempt.speculative]
    won = sum(attempt.state == "succeeded" for attempt in backups)
    return {TIME.name: duration_s(report), STARTED.name: len(backups), WON.name: won}
