"""The expectations. Each looks once, and returns a `Finding` or raises `NotYet` or `Failed`."""

from collections.abc import Callable

from dfslab.drills.acting.stage import Finding, Stage
from dfslab.drills.expecting import files, jobs, nodes, writes
from dfslab.drills.script.model import Step

EXPECTATIONS: dict[str, Callable[[Stage, Step], Finding]] = {
    f"expect.{look.__name__}": look
    for look in (
        *(nodes.dead, nodes.alive, nodes.full, nodes.recovered, nodes.crossed),
        *(files.intact, files.unreadable, files.absent, files.missing, files.damaged),
        *(files.healthy, files.trimmed, files.avoids),
        *(writes.refused, writes.written, writes.resent, writes.abandoned),
        *(jobs.output, jobs.rerun, jobs.kept, jobs.overtaken),
    )
}
