"""The routes that move files: the page and its modules, and downloads and uploads.

Only the page and its modules may be rendered or run. A stored file is always sent as an attachment.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated
from urllib.parse import quote
from weakref import WeakKeyDictionary

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import Meta

from dfslab.web import CONTENT_TYPES, INDEX, assets
from dfslab.web.routes import VISITOR, parameters_of
from dfswire.errors import AlreadyExists, BadRequest, DfsError
from dfswire.messages import Message
from dfswire.text import MIB, printable
from mrclient.files.filesystem import FileSystem
from mrclient.webhdfs.visitors import Visitor

PIECE_BYTES = MIB
MAX_TRANSFERS_PER_USER = 100
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class Place(Message, frozen=True):
    path: str
    ticket: Annotated[str, Meta(max_length=64)] = ""
    """The page's own name for a transfer, by which it asks how that is going."""


@dataclass
class Transfer:
    """How an upload or a download is going.

    A browser tells a page nothing of a download, and of a refused upload only once it is all sent.
    """

    moved_bytes: int = 0
    size: int = 0
    is_over: bool = False
    problem: str = ""

    def fail(self, error: BaseException) -> None:
        self.problem = printable(str(error)) if isinstance(error, DfsError) else "it was broken off"


_transfers = WeakKeyDictionary[Visitor, dict[str, Transfer]]()
"""Each account's latest, by ticket."""


def page_routes() -> list[web.RouteDef]:
    return [web.get("/", _page), web.get("/static/{name:.+}", _asset)]


async def _page(http: web.Request) -> web.Response:
    text, headers = INDEX.read_text("utf-8"), {"Content-Security-Policy": POLICY}
    return web.Response(text=text, content_type="text/html", headers=headers)


async def _asset(http: web.Request) -> web.Response:
    file = assets().get(http.match_info["name"])
    if file is None:
        raise web.HTTPNotFound
    return web.Response(text=file.read_text("utf-8"), content_type=CONTENT_TYPES[file.suffix])


def file_routes() -> list[web.RouteDef]:
    return [
        web.get("/api/content", download, allow_head=False),
        web.put("/api/content", _upload),
        web.get("/api/transfer", _progress),
    ]


async def download(http: web.Request) -> web.StreamResponse:
    asked, visitor = parameters_of(http, Place), VISITOR.get()
    with (
        _followed(asked.ticket) as transfer,
        await visitor.in_thread(visitor.fs.open_unbuffered, asked.path) as file,
    ):
        piece = await visitor.in_thread(file.read, PIECE_BYTES)  # While we can still refuse.
        disposition = f"attachment; filename*=UTF-8''{quote(file.status.name, safe='')}"
        response = web.StreamResponse(headers={"Content-Disposition": disposition})
        response.content_type = "application/octet-stream"
        response.content_length = transfer.size = file.status.size
        await response.prepare(http)
        try:
            while piece:
                await response.write(piece)
                transfer.moved_bytes += len(piece)
                piece = await visitor.in_thread(file.read, PIECE_BYTES)
        except (DfsError, ConnectionError) as error:
            transfer.fail(error)
            response.force_close()  # Short of its stated length, so the browser discards it.
        return response


async def _upload(http: web.Request) -> web.Response:
    """It never replaces a file, and one that breaks off leaves none."""
    asked, visitor = parameters_of(http, Place), VISITOR.get()
    with _followed(asked.ticket) as transfer:
        transfer.size = http.content_length or 0
        async with visitor.upload_slot():
            try:
                writer = await visitor.in_thread(visitor.fs.create, asked.path)
            except AlreadyExists:  # Its own words advise an option of the command.
                why = "this already exists, and an upload replaces nothing"
                raise AlreadyExists(why, asked.path) from None
            try:
                while piece := await _next_piece(visitor.fs, http):
                    await visitor.in_thread(writer.write, piece)
                    transfer.moved_bytes += len(piece)
                await visitor.in_thread(writer.close)
            finally:
                await visitor.in_thread(writer.abort)  # Does nothing once it is closed.
    return web.Response(status=201)


async def _next_piece(fs: FileSystem, http: web.Request) -> bytes:
    try:
        async with asyncio.timeout(fs.caller.home.timers.retry_s):
            return await http.content.read(PIECE_BYTES)
    except (TimeoutError, HttpProcessingError):
        raise BadRequest("the upload broke off") from None


@contextmanager
def _followed(ticket: str) -> Iterator[Transfer]:
    transfer, latest = Transfer(), _transfers.setdefault(VISITOR.get(), {})
    if ticket:
        latest[ticket] = transfer
    if len(latest) > MAX_TRANSFERS_PER_USER:  # The oldest that is over goes, or else the oldest.
        del latest[max(latest, key=lambda each: latest[each].is_over)]
    try:
        yield transfer
    except BaseException as error:
        transfer.fail(error)
        raise
    finally:
        transfer.is_over = True


async def _progress(http: web.Request) -> web.Response:
    """It is null until the transfer has begun."""
    transfer = _transfers.get(VISITOR.get(), {}).get(http.query.get("ticket", ""))
    return web.json_response(transfer and asdict(transfer))
