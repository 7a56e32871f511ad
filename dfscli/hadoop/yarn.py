"""`yarn application`, `yarn logs` and `yarn node`.

YARN knows the job `job_X_0001` as `application_X_0001`, and an attempt at a task as a container.
"""

import time

from dfscli.hadoop.conventions import UsageError, address, date_text
from dfscli.hadoop.job_log import application_id
from dfscli.hadoop.jobs import (
    QUEUE,
    UNKNOWN,
    dashboard_url,
    job_called,
    progress_of,
    show_columns,
)
from dfscli.hadoop.usage import unsupported
from dfscli.output import say, show
from dfswire.cluster.home import SCHEDULER
from dfswire.messages.admin import GetReport, NodeReport
from dfswire.messages.jobs import JobSummary
from dfswire.messages.workers import GetSlots
from dfswire.paths import JOB_PREFIX
from dfswire.rpc.readiness import require_running
from dfswire.text import printable
from mrclient.files.filesystem import FileSystem, connect
from mrclient.submit import history

APPLICATION_USAGE = (
    "Usage: yarn application -list [-appStates <states>] | -status <id> | -kill <id>..."
)
LOGS_USAGE = "Usage: yarn logs -applicationId <id> [-containerId <id>] [-log_files stderr]"
NODE_USAGE = "Usage: yarn node -list [-all]"
PREFIX = "application_"
STATES = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED")
APPLICATION_COLUMNS = {
    "Application-Id": 30,
    "Application-Name": 20,
    "Application-Type": 20,
    "User": 10,
    "Queue": 10,
    "State": 18,
    "Final-State": 18,
    "Progress": 15,
    "Tracking-URL": 35,
}
NODE_COLUMNS = {
    "Node-Id": 16,
    "Node-State": 15,
    "Node-Http-Address": 17,
    "Number-of-Running-Containers": 28,
}


def application(arguments: list[str]) -> int:
    match arguments:
        case ["-list" | "--list"]:
            _list(["SUBMITTED", "ACCEPTED", "RUNNING"])
        case ["-list" | "--list", "-appStates", states] | ["-appStates", states, "-list"]:
            _list(_states_in(states))
        case ["-status" | "--status", name]:
            return _show_status(connect(), name)
        case ["-kill" | "--kill", *names] if names:
            fs = connect()
            found = [_kill(fs, name) for name in names]
            return 0 if any(found) else 255
        case ["-help", *_]:
            show(APPLICATION_USAGE)
        case _:
            raise unsupported("application", arguments, APPLICATION_USAGE)
    return 0


def _job_of(fs: FileSystem, name: str) -> JobSummary | None:
    if not name.startswith(PREFIX):
        raise UsageError(
            f"Invalid ApplicationId prefix: {name}. "
            "The valid ApplicationId should start with prefix application"
        )
    return job_called(fs, JOB_PREFIX + name.removeprefix(PREFIX))


def _states_in(text: str) -> list[str]:
    asked = {state.strip().upper() for state in text.split(",")}
    if unknown := asked.difference(STATES, ["ALL"]):
        raise UsageError(
            f"The application state {min(unknown)} is invalid.",
            f"The valid application state can be one of the following: ALL,{','.join(STATES)}",
        )
    return [state for state in STATES if asked & {state, "ALL"}]


def _state(job: JobSummary) -> str:
    """To YARN, a job that has failed has finished. Only its final state tells how."""
    if job.waiting_for:
        return "ACCEPTED"
    return "FINISHED" if job.state in ("succeeded", "failed") else job.state.upper()


def _fields(fs: FileSystem, job: JobSummary) -> dict[str, object]:
    progress = progress_of(fs, job)
    phases = [progress.map_fraction, progress.reduce_fraction][: 1 + bool(progress.reducers)]
    return {
        "Application-Id": application_id(job.job),
        "Application-Name": job.name,
        "Application-Type": "MAPREDUCE",
        "User": job.user,
        "Queue": QUEUE,
        "Application Priority": 0,
        "Start-Time": int(job.started * 1000),
        "Finish-Time": int((job.ended or 0) * 1000),
        "Progress": f"{(progress.step + sum(phases) / len(phases)) / progress.steps:.0%}",
        "State": _state(job),
        "Final-State": "UNDEFINED" if job.state == "running" else job.state.upper(),
        "Tracking-URL": dashboard_url(fs),
    }


def _list(states: list[str]) -> None:
    fs = connect()
    listed = [_fields(fs, job) for job in history.list_jobs(fs) if _state(job) in states]
    which = f"application-types: [], states: [{', '.join(states)}] and tags: []"
    show(f"Total number of applications ({which}):{len(listed)}")
    show_columns(APPLICATION_COLUMNS, [[row[c] for c in APPLICATION_COLUMNS] for row in listed])


def _show_status(fs: FileSystem, name: str) -> int:
    if not (job := _job_of(fs, name)):
        show(f"Application with id '{name}' doesn't exist in RM or Timeline Server.")
        return 255
    waiting = job.waiting_for and f"waiting for {job.waiting_for}"
    fields = _fields(fs, job) | {"Diagnostics": waiting or history.report_of(fs, job.job).error}
    show("Application Report : ")
    for label, value in fields.items():
        print(f"\t{label} : {printable(str(value))}")
    return 0


def _kill(fs: FileSystem, name: str) -> bool:
    """Whether there is such an application."""
    if not (job := _job_of(fs, name)):
        show(f"Application with id '{name}' doesn't exist in RM.")
    elif job.state == "running" and history.kill(fs, job.job).state == "killed":
        show(f"Killing application {name}")
    else:
        show(f"Application {name} has already finished ")
    return job is not None


def logs(arguments: list[str]) -> int:
    """A task has one log, for all that it prints. It is shown as `stderr`."""
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    name, only = options.pop("-applicationId", ""), options.pop("-containerId", "")
    kind = options.pop("-log_files", "stderr")
    if options or len(arguments) % 2 or not name or kind not in ("stderr", "ALL"):
        raise unsupported("logs", arguments, LOGS_USAGE)
    fs = connect()
    if not (job := _job_of(fs, name)):
        raise UsageError(f"Can not find the logs for the application: {name}")
    report = history.report_of(fs, job.job)
    containers = [
        f"container_{name.removeprefix(PREFIX)}_01_{number:06}"
        for number, _ in enumerate(report.attempts, 2)  # On YARN, the first is the job's master.
    ]
    if only and only not in containers:
        raise UsageError(f"Can not find the logs for the container: {only}")
    for container, (attempt, log) in zip(containers, history.logs_of(fs, report), strict=True):
        if only not in ("", container):
            continue
        if log is None:
            say(f"the log of {container} is on {attempt.node}, which does not answer")
        else:
            _show_log(f"Container: {container} on {attempt.node}", attempt.ended, log)
    return 0


def _show_log(heading: str, ended: float | None, log: bytes) -> None:
    print(heading, "LogAggregationType: AGGREGATED", "=" * len(heading), "LogType:stderr", sep="\n")
    print(f"LogLastModifiedTime:{date_text(ended or time.time())}")
    print(f"LogLength:{len(log)}", "LogContents:", sep="\n")
    for line in log.decode(errors="replace").split("\n"):
        print("\t".join(map(printable, line.split("\t"))))
    print(end := "End of LogType:stderr", "*" * (len(end) + 50), "", sep="\n")


def node(arguments: list[str]) -> int:
    if arguments not in (["-list"], ["-list", "-all"], ["-all", "-list"]):
        raise unsupported("node", arguments, NODE_USAGE)
    fs = connect()
    require_running(fs.caller.home, SCHEDULER)
    slots = fs.caller.ask(SCHEDULER, GetSlots())
    rows: list[list[object]] = []
    for each in sorted(fs.ask(GetReport()).nodes, key=lambda each: each.name):
        if "-all" in arguments or _node_state(each) == "RUNNING":
            running = len(slots[each.name].running) if each.name in slots else 0
            place = address(each.url) or UNKNOWN
            rows.append([each.name, _node_state(each), place, running])
    show(f"Total Nodes:{len(rows)}")
    show_columns(NODE_COLUMNS, rows)
    return 0


def _node_state(node: NodeReport) -> str:
    if node.service != "active":
        return "DECOMMISSIONED" if node.service == "retired" else "DECOMMISSIONING"
    return "LOST" if node.liveness == "dead" else "RUNNING"
