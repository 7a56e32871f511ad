"""Looking at jobs that have been submitted, and stopping them."""

import sys

import click

from dfscli.arguments import json_option
from dfscli.output import say, show, show_json, show_table, time_text
from dfswire.messages.jobs import AttemptReport, JobSummary, ListJobs
from dfswire.text import printable
from mrclient.files.filesystem import connect
from mrclient.submit import history
from mrclient.submit.progress import headline, report_as_json, summarize


@click.group()
def job() -> None:
    """List, inspect and kill jobs. JOB is an id, its last number, or `last`."""


job_argument = click.argument("name", metavar="JOB")


@job.command("list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List running and past jobs."""
    jobs = connect().ask(ListJobs())
    if as_json:
        show_json(jobs)
        return
    rows = ([j.job, j.state, time_text(j.started), _took(j), j.name] for j in jobs)
    show_table(["Job", "State", "Started", ">Took", "Name"], rows)


@job.command("show")
@json_option
@job_argument
def show_job(name: str, as_json: bool) -> None:
    """Show a job's counters, and every attempt at its tasks."""
    report = history.report_of(connect(), name)
    if as_json:
        show_json(report_as_json(report))
        return
    show(headline(report))
    for line in summarize(report):
        show(line)
    if report.failure:
        for line in (report.failure.traceback or report.failure.summary).split("\n"):
            show(line)
    show("")
    rows = []
    for a in report.attempts:
        task = f"{a.kind} {a.task}" + " (backup)" * a.speculative
        rows.append([a.step + 1, task, a.node, a.locality, a.state, _took(a), a.reason])
    show_table([">Step", "Task", "Node", "Locality", "State", ">Took", ""], rows)


def _took(work: JobSummary | AttemptReport) -> str | None:
    return f"{work.ended - work.started:.1f} s" if work.ended else None


@job.command()
@job_argument
def logs(name: str) -> None:
    """Print what a job's tasks printed."""
    fs = connect()
    for attempt, log in history.logs_of(fs, history.report_of(fs, name)):
        task = f"step {attempt.step + 1}, {attempt.kind} {attempt.task}"
        if log is None:
            say(f"the log of {task} is on {attempt.node}, which does not answer")
        elif log:
            show(f"==> {task}, on {attempt.node} ({attempt.state}) <==")
            for line in log.decode(errors="replace").removesuffix("\n").split("\n"):
                print("\t".join(map(printable, line.split("\t"))))


@job.command()
@job_argument
def kill(name: str) -> None:
    """Stop a job. It publishes nothing."""
    report = history.kill(connect(), name)
    if report.state == "killed":
        say(f"{report.job} was killed.")
    else:
        say(f"{report.job} had already {report.state}.")
        sys.exit(1)
