"""A write in progress, seen from the drill. The writer is a process, so that it can be killed."""

import subprocess
import sys
from contextlib import suppress
from typing import IO, cast

from dfswire.cluster.home import ClusterHome
from dfswire.errors import DfsError


class HaltedWrite:
    def __init__(self, home: ClusterHome, path: str, size: int) -> None:
        self.path = path
        self.is_halted = True
        self.last_chunk = 0
        self.pipeline: list[str] = []
        module = "dfslab.drills.workload.writer"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(home.folder), path, str(size)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the drill, which then ends the writer.
        )
        self._output = cast(IO[bytes], self.process.stdout)

    def await_pipeline(self) -> None:
        line = self._output.readline().decode().strip()
        chunk, *self.pipeline = line.split() or [""]
        if not chunk.isdecimal():
            raise DfsError(line or "the writer ended without a word")
        self.last_chunk = int(chunk)

    def go_half_way(self) -> None:
        self._tell(b"\n")
        if (line := self._output.readline().decode().strip()) != "half-way":
            raise DfsError(f"the last chunk never got under way. {line}")

    def go_on(self) -> None:
        if self.is_halted:
            self.is_halted = False
            self._tell(b"\n\n")  # Enough for both halts.

    def last_words(self) -> str:
        """Call it once the process has ended."""
        return self._output.read().decode().strip() or "the writer was killed"

    def close(self) -> None:
        with self.process:
            self.process.kill()

    def _tell(self, lines: bytes) -> None:
        with suppress(BrokenPipeError):  # It has been killed.
            cast(IO[bytes], self.process.stdin).write(lines)
