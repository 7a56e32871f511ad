"""What tasks leave behind, over HTTP: map output for reducers, and logs for users."""

from dataclasses import dataclass
from pathlib import Path

from chunkserver.connections import Connection
from chunkserver.tasks.channel import MAP_OUTPUT_SUFFIX
from chunkserver.tasks.logs import log_file
from chunkserver.tasks.slots import step_folder
from dfswire.errors import BadRequest, NotFound
from dfswire.messages.workers import ReadTaskLog


@dataclass
class TaskEndpoints:
    _folder: Path

    def send_map_output(self, http: Connection, job: str, step: str, attempt: str) -> None:
        if not (step.isdecimal() and len(step) < 10):
            raise BadRequest("a step is a number")
        offset, length = http.requested_range()
        path = step_folder(self._folder, job, int(step)) / f"{attempt}{MAP_OUTPUT_SUFFIX}"
        try:
            file = path.open("rb")
        except OSError as error:
            raise NotFound(f"the output of {attempt} is gone ({error.strerror})") from None
        with file:
            http.send_file(file, offset, length)

    def read_log(self, request: ReadTaskLog) -> bytes:
        log = log_file(self._folder, request.job, request.attempt)
        return log.read_bytes() if log.exists() else b""
