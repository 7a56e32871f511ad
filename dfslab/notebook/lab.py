"""What `dfslab.cluster()` returns."""

import os
import sysconfig
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dfslab.local.cluster import LocalCluster
from dfslab.local.hadoop_home import make_hadoop_home
from dfslab.local.status import cluster_status
from dfslab.notebook.pictures import Picture, chunk_map, cluster_map, job_timeline
from dfswire.cluster.home import default_folder
from dfswire.messages.jobs import JobReport
from dfswire.text import MIB, parse_size
from mrclient.files.filesystem import connect
from mrclient.jobs import upward
from mrclient.jobs.job import MRJob
from mrclient.jobs.launch import prepare
from mrclient.jobs.mrjob_shim import aliases, fallback_path
from mrclient.jobs.script import with_job_of
from mrclient.submit import history
from mrclient.submit.inputs import Dfs
from mrclient.submit.progress import Observer, summarize
from mrclient.submit.runner import start


@dataclass(frozen=True)
class JobRun:
    pairs: list[tuple[Any, Any]]
    """The output, unless `-o` sent it to a folder."""
    report: JobReport

    def __repr__(self) -> str:
        return "\n".join([f"{self.report.name} ({self.report.job})", *summarize(self.report)])

    def _repr_html_(self) -> str:
        return job_timeline(self.report).html


class Lab:
    def __init__(self, local: LocalCluster) -> None:
        self.fs = connect(local.home.folder)
        self._folder = local.home.folder

    @property
    def _local(self) -> LocalCluster:
        """Afresh, since `!dfs cluster add` may have added a node."""
        return LocalCluster(self._folder)

    def kill(self, *targets: str) -> None:
        self._local.kill(*targets)

    def start(self, *targets: str) -> None:
        self._local.start(*targets)

    def pause(self, *targets: str) -> None:
        self._local.pause(*targets)

    def resume(self, *targets: str) -> None:
        self._local.resume(*targets)

    def down(self) -> None:
        self._local.down()

    def __repr__(self) -> str:
        return f"<minidfs cluster in {self._folder}>"

    def _repr_html_(self) -> str:
        return cluster_map(cluster_status(self._local.home)).html

    def chunk_map(self, path: str) -> Picture:
        """Which node holds each chunk of a file."""
        nodes = self._local.home.settings.nodes
        return chunk_map(self.fs.resolve(path), self.fs.chunks(path), nodes)

    def timeline(self, job: str = "last") -> Picture:
        """When and where each attempt of a job ran."""
        return job_timeline(history.report_of(self.fs, job))

    def run(self, job: type[MRJob] | str | os.PathLike[str], *arguments: object) -> JobRun | None:
        """Run a job's class or script on the cluster, with the inputs and options of `dfs run`.

        `--trace` and `--check` print what they find, and give no result. Interrupting the cell
        kills the job, and leaves the cluster as it was.
        """
        words = [str(argument) for argument in arguments]
        if isinstance(job, type):
            return self._run(job(words))
        return with_job_of(Path(job), words, self._run)

    def _run(self, job: MRJob) -> JobRun | None:
        program, options = prepare(job, default_runner="dfs")
        if not options.args:
            raise TypeError("name the job's input, as in lab.run(WordCount, '/books')")
        if options.report:
            raise TypeError("--report is for the command line: the result here has `.report`")
        dfs = Dfs(self.fs)
        if options.trace or options.check:
            upward.rehearse(program, options, dfs)
            return None
        pairs: list[tuple[Any, Any]] = []
        with start(program, options, Observer(), dfs, upward.run_on_spark) as finished:
            for open_part in () if finished.output else finished.parts:
                with open_part() as part:
                    pairs += job.parse_output(iter(partial(part.read, MIB), b""))
        return JobRun(pairs, finished.report)


def open_lab(
    home: str | os.PathLike[str] | None,
    racks: int | None,
    nodes_per_rack: int | None,
    chunk_size: int | str | None,
    replication: int | None,
) -> Lab:
    folder = default_folder() if home is None else Path(home).expanduser().absolute()
    size = parse_size(chunk_size) if isinstance(chunk_size, str) else chunk_size
    local = LocalCluster.as_described(folder, racks, nodes_per_rack, size, replication)
    local.up()
    _set_up_environment(folder)
    return Lab(local)


def _set_up_environment(folder: Path) -> None:
    """What `eval "$(dfs env)"` does for a shell, so that `!dfs` and `!hadoop` work in cells."""
    hadoop_home = make_hadoop_home()
    os.environ.update(DFS_HOME=str(folder), HADOOP_HOME=str(hadoop_home))
    for variable, folders in (
        ("PATH", [str(hadoop_home / "bin"), sysconfig.get_path("scripts")]),
        ("PYTHONPATH", [str(fallback_path())]),
    ):
        before = filter(None, os.environ.get(variable, "").split(os.pathsep))
        os.environ[variable] = os.pathsep.join(dict.fromkeys([*folders, *before]))
    aliases.install()  # As under `dfs run`: a cell may say `from mrjob.job import MRJob`.
