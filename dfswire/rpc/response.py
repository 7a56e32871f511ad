"""Reading a daemon's HTTP response: a status, a few headers, and a body of stated length.

`http.client` could do it, but its parser is made for email. That takes longer than all the rest of
a small call, and every command would pay for importing it.
"""

import socket

from dfswire.limits import MAX_HEAD_BYTES

STILL_WORKING = b"HTTP/1.1 100 Continue\r\n\r\n"
"""A daemon may send this any number of times before its response. The wait starts afresh."""


class Response:
    """The next response on a connection. Making one waits for its head, and its body is a file.

    What is cut short, or is not HTTP, raises `ConnectionError`.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._file = connection.makefile("rb")
        try:
            self.status, self.headers = self._read_head()
            while self.status == 100:
                self.status, self.headers = self._read_head()
            self.length = _count_in(self.headers.get("content-length", "0"))
            """Of what is left of the body."""
            if self.status == 200 and "content-length" not in self.headers:
                raise ConnectionError
        except BaseException:
            self.close()
            raise

    @property
    def leaves_connection_usable(self) -> bool:
        is_over = "content-length" in self.headers and self.length == 0
        return is_over and self.headers.get("connection") != "close"

    def read(self, size: int = -1) -> bytes:
        """With a size, a body that was cut short just ends early, as a file would."""
        data = self._file.read(self.length if size < 0 else min(size, self.length))
        self.length -= len(data)
        if size < 0 and self.length:
            raise ConnectionError
        return data

    def readinto(self, buffer: bytearray | memoryview) -> int:
        size = self._file.readinto(memoryview(buffer)[: self.length])
        self.length -= size
        return size

    def close(self) -> None:
        """The connection stays open."""
        self._file.close()

    def _read_head(self) -> tuple[int, dict[str, str]]:
        """The status, and the headers by their names in lower case."""
        line = self._file.readline(MAX_HEAD_BYTES)
        if not line.startswith(b"HTTP/1."):
            raise ConnectionError
        status = _count_in(line[9:12].decode("latin-1"))
        headers, room_bytes = {}, MAX_HEAD_BYTES - len(line)
        while (line := self._file.readline(room_bytes)) != b"\r\n":
            if not line:
                raise ConnectionError
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
            room_bytes -= len(line)
        return status, headers


def _count_in(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise ConnectionError
    return int(text)
