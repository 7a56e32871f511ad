"""Expectations about the job. Each lets a held task go on, and waits for the job to end."""

from dfslab.drills.format.model import Step
from dfslab.drills.stage import Failed, Finding, NotYet, Stage, cast, required
from dfslab.drills.workload.job import answer_in, right_answer
from dfswire.events import AttemptEnded
from dfswire.messages.jobs import AttemptReport, JobReport
from dfswire.text import count_of


def output(stage: Stage, step: Step) -> Finding:
    report, run = _final_report(stage), required(stage.job).step
    lines = answer_in(stage.new_client(), run.output)
    if lines != right_answer(stage.contents[run.subject], run.steps):
        raise Failed(f"{run.output} differs from a count made without the cluster")
    stage.compared_bytes += sum(map(len, lines))
    return Finding(
        f"the {len(lines):,} lines of {run.output} equal a count made without the cluster",
        healed=report.ended,
    )


def rerun(stage: Stage, step: Step) -> Finding:
    group, again = _group_and_reruns(stage, step.subject)
    if not again:
        raise Failed(f"none of the {step.subject} ran again")
    ends = stage.narrator.seen(AttemptEnded, stage.struck_at)
    noticed = [at for at, end in ends if end.state == "lost"]
    which = ", ".join(f"{a.kind} {a.task} on {a.node}" for a in again if a.state == "succeeded")
    count = len({_task(attempt) for attempt in again})
    text = f"{step.subject} that ran again: {count} of {group} ({which})"
    return Finding(text, detected=min(noticed, default=None))


def kept(stage: Stage, step: Step) -> Finding:
    group, again = _group_and_reruns(stage, step.subject)
    if again:
        raise Failed(f"{again[0].kind} {again[0].task} ran again, on {again[0].node}")
    return Finding(f"{step.subject} were kept: none of {count_of(group, 'task')} ran again")


def overtaken(stage: Stage, step: Step) -> Finding:
    nodes, attempts = cast(stage, step.subject), _final_report(stage).attempts
    losers = {_task(a): a for a in attempts if a.node in nodes and a.state == "killed"}
    winners = [
        a for a in attempts if a.speculative and a.state == "succeeded" and _task(a) in losers
    ]
    if not winners:
        raise Failed(f"no backup overtook a task on {', '.join(nodes)}")
    races = (f"{a.kind} {a.task} on {a.node} overtook {losers[_task(a)].node}" for a in winners)
    return Finding(f"the backup of {', and of '.join(races)}", min(a.started for a in winners))


def _final_report(stage: Stage) -> JobReport:
    job = required(stage.job)
    job.release()
    report = job.report(stage.inspector)
    if report.state == "running":
        raise NotYet("the job is still running")
    if report.state != "succeeded":
        raise Failed(f"the job {report.state}: {report.error}")
    stage.narrator.catch_up()
    return report


def _task(attempt: AttemptReport) -> tuple[int, str, int]:
    return attempt.step, attempt.kind, attempt.task


def _group_and_reruns(stage: Stage, group: str) -> tuple[int, list[AttemptReport]]:
    """How many tasks were in the group at the last fault, and their attempts since."""
    after = _final_report(stage).attempts
    report = stage.strikes[-1].job_before if stage.strikes else None
    before = report.attempts if report else ()
    current_step = max((attempt.step for attempt in before), default=0)

    def group_of(attempt: AttemptReport) -> str:
        if attempt.step < current_step:
            return "published steps"
        return f"{'finished' if attempt.state == 'succeeded' else attempt.state} {attempt.kind}s"

    tasks = {_task(attempt) for attempt in before if group_of(attempt) == group}
    if not tasks:
        raise Failed(f"there were no {group} when the last fault struck")
    known = {attempt.attempt for attempt in before}
    return len(tasks), [a for a in after if _task(a) in tasks and a.attempt not in known]
