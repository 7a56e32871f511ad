"""Answering with a range of a file, which the kernel copies to the socket by itself."""

import asyncio
import os
from typing import BinaryIO

from aiohttp import web

from dfswire.errors import BadRequest
from dfswire.text import MIB


def requested_range(http: web.Request) -> tuple[int, int]:
    numbers = [http.query.get(name, "") for name in ("offset", "length")]
    if not all(number.isdecimal() and len(number) < 19 for number in numbers):
        raise BadRequest("the query needs an offset and a length, as whole numbers")
    return int(numbers[0]), int(numbers[1])


async def send_file_range(
    http: web.Request, file: BinaryIO, offset: int, length: int, preamble: bytes = b""
) -> web.StreamResponse:
    response = web.StreamResponse()
    response.content_length = len(preamble) + length
    try:
        await response.prepare(http)
        await response.write(preamble)
        if length and await _send(http, response, file, offset, length) < length:
            response.force_close()
    except (OSError, RuntimeError):  # asyncio raises the latter if the reader has hung up.
        # It is too late for an error message. A reader knows a short body for a fault.
        response.force_close()
    return response


async def _send(
    http: web.Request, response: web.StreamResponse, file: BinaryIO, offset: int, length: int
) -> int:
    if http.transport and not http.secure:
        return await asyncio.get_running_loop().sendfile(http.transport, file, offset, length)
    # The kernel cannot encrypt for us, and asyncio would then send in far too small pieces.
    sent = 0
    while data := await asyncio.to_thread(
        os.pread, file.fileno(), min(MIB, length - sent), offset + sent
    ):
        await response.write(data)
        sent += len(data)
    return sent
