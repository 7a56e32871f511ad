"""One request as the operations see it, and the kinds of reply that they give."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dfswire.errors import BadRequest, DfsError, NotAFolder, NotFound
from dfswire.limits import check_attributes
from dfswire.messages.batch import Batchable
from dfswire.messages.files import FileStatus, Stat
from dfswire.text import MIB
from mrclient.files.filesystem import FileSystem
from mrclient.files.writer import FileWriter

PIECE_BYTES = 2 * MIB
JSON_TYPE = "application/json"
BYTES_TYPE = "application/octet-stream"

Json = dict[str, object]


@dataclass
class Call:
    fs: FileSystem
    """It acts as the caller, who therefore owns what it makes."""
    path: str
    parameters: dict[str, str]
    """By lower-case name. None is empty."""
    ask: Callable[[Batchable], Awaitable[Any]]
    """For an operation that runs in the event loop, where `fs` must not be made to wait."""

    async def find(self, path: str) -> FileStatus | None:
        try:
            return cast(FileStatus, await self.ask(Stat(path)))
        except (NotFound, NotAFolder):
            return None

    def flag(self, name: str) -> bool:
        return self._checked(name, "(?i)true|false", "true or false").lower() == "true"

    def number(self, name: str) -> int | None:
        text = self._checked(name, "[0-9]{1,18}", "a whole number, 0 or more")
        return int(text) if text else None

    def mode(self) -> int | None:
        text = self._checked("permission", "[0-7]{1,5}", "an octal number")
        mode = int(text, 8) if text else None
        check_attributes(mode=mode)
        return mode

    def _checked(self, name: str, pattern: str, meaning: str) -> str:
        text = self.parameters.get(name, "")
        if text and not re.fullmatch(pattern, text):
            raise invalid(name, f"{text!r} is not {meaning}")
        return text


@dataclass
class Download:
    """A reply that may be too long to hold in memory."""

    pieces: Generator[bytes, None, None]
    content_type: str
    size: int | None = None


@dataclass
class Upload:
    """Asks for the request's body. `finish` is called only if all of it has arrived."""

    writer: FileWriter
    finish: Callable[[], None]
    creates: bool


def invalid(parameter: str, reason: str) -> BadRequest:
    """Java's client looks for these words, to fall back on an older operation."""
    return BadRequest(f'Invalid value for webhdfs parameter "{parameter}": {reason}')


# Moving bodies between a connection and the blocking client, a piece at a time.


MAX_SILENCE_S = 3600
"""Spark opens its output first, and may compute for long before it writes any."""

InThread = Callable[..., Awaitable[Any]]


async def send(http: web.Request, download: Download, in_thread: InThread) -> web.StreamResponse:
    """Whatever fails after the first piece leaves the reply unfinished, so that it shows."""
    piece = await in_thread(next, download.pieces, b"")
    if len(piece) == download.size:
        return web.Response(body=piece, content_type=download.content_type)
    response = web.StreamResponse(headers={"Content-Type": download.content_type})
    response.content_length = download.size
    await response.prepare(http)
    try:
        while piece:
            async with asyncio.timeout(MAX_SILENCE_S):
                await response.write(piece)
            piece = await in_thread(next, download.pieces, b"")
    except Exception as error:
        _hang_up(http)
        if not isinstance(error, OSError):
            raise
    return response


async def send_unfinished(http: web.Request, refusal: web.Response) -> web.StreamResponse:
    """For a client that would take a refusal's body for the file's content, whatever the status."""
    response = web.StreamResponse(status=refusal.status, headers=refusal.headers)
    with suppress(ConnectionError):
        await response.prepare(http)
        await response.write((refusal.text or "").encode())
    _hang_up(http)
    return response


async def receive(http: web.Request, upload: Upload, in_thread: InThread) -> None:
    """Returns only if the whole body has arrived and is stored."""
    if http.headers.get("Expect", "").lower() == "100-continue":
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0  # That was not yet the response.
    while piece := await _next_piece(http):
        await in_thread(upload.writer.write, piece)
    await in_thread(upload.finish)


async def _next_piece(http: web.Request) -> bytes:
    try:
        async with asyncio.timeout(MAX_SILENCE_S):
            return await http.content.readexactly(PIECE_BYTES)
    except asyncio.IncompleteReadError as proper_end:
        return proper_end.partial
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise DfsError("the upload broke off, so nothing was written") from None


def _hang_up(http: web.Request) -> None:
    if http.transport:
        http.transport.close()
