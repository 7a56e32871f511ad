"""Downloads and uploads, a piece at a time. A stored file is only ever sent as an attachment."""

import asyncio
from urllib.parse import quote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dfslab.web.routes import parameters_of
from dfswire.errors import BadRequest, DfsError
from dfswire.messages import Message
from dfswire.text import MIB
from mrclient.files.filesystem import FileSystem

PIECE_BYTES = MIB


class Place(Message, frozen=True):
    path: str


class Content:
    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/content", self._download, allow_head=False),
            web.put("/api/content", self._upload),
        ]

    async def _download(self, http: web.Request) -> web.StreamResponse:
        path = parameters_of(http, Place).path
        with await asyncio.to_thread(self._fs.open_unbuffered, path) as file:
            piece = await asyncio.to_thread(file.read, PIECE_BYTES)  # While we can still refuse.
            disposition = f"attachment; filename*=UTF-8''{quote(file.status.name, safe='')}"
            response = web.StreamResponse(headers={"Content-Disposition": disposition})
            response.content_type = "application/octet-stream"
            response.content_length = file.status.size
            await response.prepare(http)
            try:
                while piece:
                    await response.write(piece)
                    piece = await asyncio.to_thread(file.read, PIECE_BYTES)
            except (DfsError, ConnectionError):
                response.force_close()  # Short of its stated length, so the browser discards it.
            return response

    async def _upload(self, http: web.Request) -> web.Response:
        """It never replaces a file, and one that breaks off leaves none."""
        writer = await asyncio.to_thread(self._fs.create, parameters_of(http, Place).path)
        try:
            while piece := await self._next_piece(http):
                await asyncio.to_thread(writer.write, piece)
            await asyncio.to_thread(writer.close)
        finally:
            await asyncio.to_thread(writer.abort)  # Does nothing once it is closed.
        return web.Response(status=201)

    async def _next_piece(self, http: web.Request) -> bytes:
        try:
            async with asyncio.timeout(self._fs.caller.home.timers.retry_s):
                return await http.content.read(PIECE_BYTES)
        except (TimeoutError, HttpProcessingError):
            raise BadRequest("the upload broke off") from None
