"""A write that halts in its last chunk, so that a drill's fault finds it in progress.

The writer is a process, so that it can be killed: this module, run with HOME PATH SIZE. It halts
twice, each time printing a line and waiting for one. First it has a pipeline and has sent nothing,
which can last for ever. Then it has sent all but the last piece, and the nodes wait.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from dfslab.faults.network import FaultyNetwork
from dfslab.faults.state import Link, Switchboard
from dfslab.samples import text_for
from dfswire.cluster.home import ClusterHome
from dfswire.errors import DfsError
from dfswire.messages import Reply, Request
from dfswire.messages.files import Pipeline, PlaceChunk, SealChunk
from dfswire.rpc.client import Caller
from dfswire.rpc.connections import Exchange
from dfswire.topology import Peer
from mrclient.files.filesystem import FileSystem
from mrclient.terminal import run_command


class HaltedWrite:
    """The drill's handle on the writer's process."""

    def __init__(self, home: ClusterHome, path: str, size: int) -> None:
        self.path = path
        self.is_halted = True
        self.last_chunk = 0
        self.pipeline: list[str] = []
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(home.folder), path, str(size)],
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


def _halt(*words: object) -> None:
    print(*words, flush=True)
    if not sys.stdin.readline():
        os._exit(1)  # The drill is gone.


class _HaltingNetwork(FaultyNetwork):
    bytes_to_go = 0

    def cross(self, link: Link, size: int, timeout_s: float) -> bool:
        if self.bytes_to_go:
            self.bytes_to_go -= size
            if not self.bytes_to_go:
                _halt("half-way")
        return super().cross(link, size, timeout_s)


class _HaltingCaller(Caller):
    def __init__(self, home: ClusterHome, size: int) -> None:
        self._halting = _HaltingNetwork(Switchboard(home.folder))
        super().__init__(home, network=self._halting)
        self._size, self._earlier_chunks = size, (size - 1) // home.settings.chunk_size
        self._seals = threading.Semaphore(0)
        self._has_halted = self._is_to_halt_again = False

    def ask(self, daemon: str, request: Request[Reply], **options: Any) -> Reply:
        reply = super().ask(daemon, request, **options)
        if isinstance(request, SealChunk):
            self._seals.release()
        elif isinstance(reply, Pipeline) and self._is_for_last(request) and not self._has_halted:
            for _ in range(self._earlier_chunks):
                self._seals.acquire(timeout=self.home.timers.retry_s)
            _halt(reply.replica.chunk, *(node.name for node in reply.nodes))
            self._has_halted = self._is_to_halt_again = True
        return reply

    def _is_for_last(self, request: object) -> bool:
        return isinstance(request, PlaceChunk) and request.offset + request.size == self._size

    def open(self, peer: Peer, method: str, *args: Any, **options: Any) -> Exchange:
        exchange = super().open(peer, method, *args, **options)
        if method == "PUT" and self._is_to_halt_again:
            self._halting.bytes_to_go, self._is_to_halt_again = options["more_bytes"], False
        return exchange


def main() -> None:
    home, path, size = ClusterHome(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3])
    with FileSystem(_HaltingCaller(home, size)).create(path) as file:
        file.write(text_for(path, size))


if __name__ == "__main__":
    run_command("the writer", main)
