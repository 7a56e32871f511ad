"""The expectations. Each looks once, and returns a `Finding` or raises `NotYet` or `Failed`."""

from collections.abc import Callable

from dfslab.drills.checks import files, jobs, nodes
from dfslab.drills.format.model import Step
from dfslab.drills.stage import Finding, Stage

EXPECTATIONS: dict[str, Callable[[Stage, Step], Finding]] = {
    f"expect.{look.__name__}": look
    for look in (
        *(nodes.dead, nodes.alive, nodes.full, nodes.recovered, nodes.crossed),
        *(files.intact, files.unreadable, files.absent, files.missing, files.damaged),
        *(files.healthy, files.trimmed, files.avoids),
        *(files.refused, files.written, files.resent, files.abandoned),
        *(jobs.output, jobs.rerun, jobs.kept, jobs.overtaken),
    )
}
