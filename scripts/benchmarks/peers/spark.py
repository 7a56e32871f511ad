"""A PySpark session that stays up, so that neither the JVM's start nor its first run counts."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.measuring import require, seconds
from scripts.benchmarks.peers.installing import PROGRAMS, peers_python


@dataclass
class WarmSpark:
    _session: subprocess.Popen[bytes]
    _output: Path
    _log: Path

    def timed_run(self, timer: Callable[..., float] = seconds) -> float:
        shutil.rmtree(self._output, ignore_errors=True)  # Safe: only this session writes there.
        return timer(self._run)

    def output(self) -> bytes:
        return b"".join(part.read_bytes() for part in sorted(self._output.glob("part-*")))

    def _run(self) -> None:
        assert self._session.stdin and self._session.stdout
        self._session.stdin.write(b"run\n")
        finished = self._session.stdout.readline() == b"done\n"
        require(finished, f"Spark finishes:\n{self._log.read_text()}")


@contextmanager
def warm_spark(job: str, source: Path | str, scratch: Path) -> Iterator[WarmSpark]:
    python, output, log = peers_python(), scratch / "spark-output", scratch / "spark.log"
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [python, PROGRAMS / "spark_jobs.py", job, source, output],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=scratch,
            env=os.environ | {"PYSPARK_PYTHON": str(python), "SPARK_LOCAL_IP": "127.0.0.1"},
        ) as session,
    ):
        spark = WarmSpark(session, output, log)
        spark.timed_run()
        yield spark
