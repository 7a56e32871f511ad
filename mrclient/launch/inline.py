"""A job's input, as tasks in this process read it."""

import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast

from dfswire.messages.tasks import InputFile
from dfswire.text import MIB
from mrclient.engine.inline import staged_chunk_sizes
from mrclient.launch.data.inputs import STDIN, Dfs, Input, display_name, local_size


def open_input(file: InputFile, dfs: Dfs) -> BinaryIO:
    if file.path.startswith("dfs://"):
        return cast(BinaryIO, dfs.fs.open(file.path, "rb"))
    return open(file.path, "rb")


class InlineInputs:
    def __init__(
        self, inputs: list[Input], dfs: Dfs, scratch: Path, max_pipe_bytes: int = sys.maxsize
    ) -> None:
        self._dfs = dfs
        self._scratch = scratch
        self._max_pipe_bytes = max_pipe_bytes
        described = {source: self._describe(source) for source in dict.fromkeys(inputs)}
        self.files = [described[source] for source in inputs]

    def open(self, file: InputFile) -> BinaryIO:
        return open_input(file, self._dfs)

    def _describe(self, source: Input) -> tuple[InputFile, list[int]]:
        if not source.is_local:
            sizes = [chunk.size for chunk in self._dfs.fs.chunks(source.path)]
            return InputFile(source.path, f"dfs://{source.path}", sum(sizes)), sizes
        is_pipe = local_size(source.path) is None
        path = self._save_pipe(source.path) if is_pipe else Path(source.path).absolute()
        size = path.stat().st_size
        return InputFile(display_name(source.path), str(path), size), staged_chunk_sizes(size)

    def _save_pipe(self, path: str) -> Path:
        """A pipe cannot be split until it is saved."""
        is_stdin = path == STDIN
        with (
            open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as pipe,
            NamedTemporaryFile(dir=self._scratch, delete=False) as saved,
        ):
            while data := pipe.read(MIB):
                saved.write(data)
                if len(data) < MIB:
                    break  # A keyboard would want a second Ctrl-D.
                if saved.tell() >= self._max_pipe_bytes:
                    saved.write(pipe.readline(MIB))
                    break
        return Path(saved.name)
