"""Moving bodies between a connection and the blocking client, a piece at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dfswire.errors import DfsError
from mrclient.webhdfs.call import PIECE_BYTES, Download, Upload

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
