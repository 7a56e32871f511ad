"""Running one job for an experiment. A time counts only if the answer was right."""

from dfslab.drills.workload.job import answer_in
from dfswire.errors import JobError
from dfswire.messages.jobs import JobReport
from mrclient.engine.program import Program
from mrclient.files.filesystem import FileSystem
from mrclient.launch.data.inputs import Dfs
from mrclient.launch.runs import Observer, run_on_cluster

INPUT, OUTPUT = "/input", "/output"


def run_checked(fs: FileSystem, program: Program, answer: list[bytes]) -> JobReport:
    with run_on_cluster(program, [f"dfs://{INPUT}"], OUTPUT, Observer(), Dfs(fs)) as run:
        if answer_in(fs, OUTPUT) != answer:
            raise JobError(f"{run.report.job} gave a wrong answer")
    fs.remove(OUTPUT, recursive=True, skip_trash=True)  # Ours, and on a temporary cluster.
    return run.report


def duration_s(report: JobReport) -> float:
    return (report.ended or report.started) - report.started
