"""What tasks print. It stays on the node after the job, within bounds."""

import os
import shutil
from pathlib import Path

from dfswire.text import KIB, MIB, format_size

LOGS_FOLDER = "logs"
JOBS_KEPT = 100
HEAD_BYTES = MIB
TAIL_BYTES = 64 * KIB
TAIL_LINES_IN_FAILURE = 10


def log_file(node_folder: Path, job: str, attempt: str) -> Path:
    return node_folder / LOGS_FOLDER / job / f"{attempt}.log"


def prune_logs(node_folder: Path) -> None:
    jobs = sorted(node_folder.glob(f"{LOGS_FOLDER}/*"), key=os.path.getmtime)
    for folder in jobs[:-JOBS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)  # Safe: old logs, which the docs say expire.


class TaskLog:
    """Keeps the start and the end, so that a `print` for every record cannot fill the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        self._tail = b""

    def take_from(self, pipe: int) -> bool:
        """Returns False once the pipe has ended."""
        data = os.read(pipe, TAIL_BYTES)
        self._append(data[: max(0, HEAD_BYTES - self._size)])
        self._size += len(data)
        self._tail = (self._tail + data)[-TAIL_BYTES:]
        return bool(data)

    def close(self) -> str:
        """Returns the last few lines."""
        unwritten = self._size - HEAD_BYTES
        if unwritten > TAIL_BYTES:
            self._append(f"\n[{format_size(unwritten - TAIL_BYTES)} left out]\n".encode())
        if unwritten > 0:
            self._append(self._tail[-unwritten:])
        lines = self._tail[-4 * KIB :].decode(errors="replace").splitlines()
        return "\n".join(lines[-TAIL_LINES_IN_FAILURE:])

    def _append(self, data: bytes) -> None:
        if data:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(data)
