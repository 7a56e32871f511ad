"""The HTTP side of WebHDFS: it admits a request, runs its operation, and words the reply."""

import asyncio
import inspect
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from dfswire import errors
from dfswire.errors import BadRequest, DfsError, PermissionDenied, Unauthorized
from dfswire.messages.accounts import Principal
from mrclient.files.hadoop_snapshots import READ_ONLY, SnapshotError, not_deleted
from mrclient.webhdfs import PREFIX
from mrclient.webhdfs.batcher import Batcher
from mrclient.webhdfs.call import (
    JSON_TYPE,
    PIECE_BYTES,
    Call,
    Download,
    Json,
    PathIsNotDirectory,
    Upload,
    invalid,
)
from mrclient.webhdfs.credentials import claim_in
from mrclient.webhdfs.operations import OPERATIONS, Operation
from mrclient.webhdfs.visitors import MAX_VISITORS, Visitor, Visitors

log = logging.getLogger(__name__)

SECOND_REQUEST = "data"
"""The parameter that a redirect adds. Hadoop's own gateway, HttpFS, uses the same."""

_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?", re.ASCII)

# The dashboard shares this origin, so no stored file may ever run as a page.
_INERT_HEADERS = {
    "Content-Disposition": "attachment",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

# Our errors as Hadoop's exceptions. Clients choose what to raise by these names.
_HADOOP = "org.apache.hadoop"
_EXCEPTIONS: dict[type, tuple[int, str]] = {
    errors.BadRequest: (400, "java.lang.IllegalArgumentException"),
    errors.Unauthorized: (401, "java.lang.SecurityException"),
    errors.PermissionDenied: (403, f"{_HADOOP}.security.AccessControlException"),
    errors.QuotaExceeded: (403, f"{_HADOOP}.hdfs.protocol.DSQuotaExceededException"),
    errors.NameQuotaExceeded: (403, f"{_HADOOP}.hdfs.protocol.NSQuotaExceededException"),
    errors.NotFound: (404, "java.io.FileNotFoundException"),
    errors.AlreadyExists: (403, f"{_HADOOP}.fs.FileAlreadyExistsException"),
    errors.NotAFolder: (403, f"{_HADOOP}.fs.ParentNotDirectoryException"),
    PathIsNotDirectory: (403, f"{_HADOOP}.fs.PathIsNotDirectoryException"),
    errors.NotEmpty: (403, f"{_HADOOP}.fs.PathIsNotEmptyDirectoryException"),
    errors.Busy: (403, f"{_HADOOP}.hdfs.protocol.AlreadyBeingCreatedException"),
    errors.ReadOnly: (403, f"{_HADOOP}.hdfs.server.namenode.SafeModeException"),
    errors.InSnapshot: (403, f"{_HADOOP}.hdfs.protocol.SnapshotAccessControlException"),
    errors.HasSnapshots: (403, f"{_HADOOP}.hdfs.protocol.SnapshotException"),
    SnapshotError: (403, f"{_HADOOP}.hdfs.protocol.SnapshotException"),
    errors.TryAgain: (403, f"{_HADOOP}.ipc.RetriableException"),
    errors.DfsError: (403, "java.io.IOException"),
    Exception: (500, "java.lang.RuntimeException"),
}

MAX_SILENCE_S = 3600
"""Spark opens its output first, and may compute for long before it writes any."""

InThread = Callable[..., Awaitable[Any]]


def make_gateway(visitors: Visitors) -> web.Application:
    """An application to mount at `PREFIX`. It admits by its own credential alone."""
    gateway = _Gateway(visitors)
    app = web.Application()
    for pattern in ("", r"/{path:[\s\S]*}"):
        app.router.add_route("*", pattern, gateway.answer, expect_handler=_defer_continue)
    app.on_response_prepare.append(_finish_headers)
    return app


class _Gateway:
    """The request handler."""

    def __init__(self, visitors: Visitors) -> None:
        self._visitors = visitors
        self._batcher_of = lru_cache(MAX_VISITORS)(_new_batcher)

    async def answer(self, http: web.Request) -> web.StreamResponse:
        # Reversed, since the first of repeated parameters counts.
        parameters = {name.lower(): text for name, text in reversed([*http.query.items()]) if text}
        name = parameters.get("op", "").upper()
        is_second = parameters.get(SECOND_REQUEST, "").lower() == "true"
        try:
            who, user = await self._identify(parameters)
            with self._visitors.serving(http, who) as visitor:
                fs = visitor.fs_as(user)
                path = unquote(http.rel_url.raw_path, errors="surrogateescape").removeprefix(PREFIX)
                account, ask = None if who.is_administrator else user, self._batcher_of(visitor).ask
                call = Call(fs, fs.resolve(path or "/"), parameters, ask, account)
                if (operation := OPERATIONS.get((http.method, name))) is None:
                    raise invalid("op", f"minidfs has no {http.method} operation {name!r}")
                response = await _perform(http, visitor, call, operation, is_second)
        except Exception as error:
            if not isinstance(error, DfsError | ConnectionError):
                log.exception("failed to answer WebHDFS")  # Not the URL: it holds the credential.
            response = _json(*_remote_exception(error))
            if name == "OPEN" and is_second:
                return await _send_unfinished(http, response)
        if not http.content.is_eof():
            response.force_close()  # The client may never send the body that it announced.
        return response

    async def _identify(self, parameters: dict[str, str]) -> tuple[Principal, str]:
        """The caller, and the name that decides the home folder and the owner of new files."""
        claim = claim_in(parameters.get("delegation", ""))
        who = (
            await self._visitors.signed_for(claim.credential_hash, claim.is_signed)
            if claim
            else None
        )
        if not (claim and who):
            raise Unauthorized(
                "the credential is missing, wrong or revoked; pass `dfs token` as delegation="
            )
        if who.is_administrator:
            return who, parameters.get("doas") or parameters.get("user.name") or claim.user
        if parameters.get("doas", who.name) != who.name:
            raise PermissionDenied(f"permission denied: {who.name} may not act as another user")
        return who, who.name  # Never `user.name`, which clients fill in with a local login.


def _new_batcher(visitor: Visitor) -> Batcher:
    """A batch is sent with one credential, so no two accounts can share one."""
    return Batcher(visitor.fs.caller, visitor.threads)


async def _perform(
    http: web.Request, visitor: Visitor, call: Call, operation: Operation, is_second: bool
) -> web.StreamResponse:
    if inspect.iscoroutinefunction(operation.run):
        return await _reply(http, await operation.run(call), visitor.in_thread)
    if operation.check is None:
        return await _reply(http, await visitor.in_thread(operation.run, call), visitor.in_thread)
    if not is_second:
        await visitor.in_thread(operation.check, call)
        return _redirect(http, call)
    if http.method != "GET":
        return await _upload(http, visitor, call, operation)
    async with _own_thread() as in_thread:
        return await _reply(http, await in_thread(operation.run, call), in_thread)


async def _upload(
    http: web.Request, visitor: Visitor, call: Call, operation: Operation
) -> web.Response:
    async with visitor.upload_slot(), _own_thread() as in_thread:
        upload = await in_thread(operation.run, call)
        assert isinstance(upload, Upload)
        try:
            visitor.require_modest(upload.writer)
            await _receive(http, upload, in_thread)
        finally:
            await in_thread(upload.writer.abort)  # It does nothing to a finished write.
    if not upload.creates:
        return web.Response()
    scheme = "swebhdfs" if http.secure else "webhdfs"
    location = f"{scheme}://{_host(http)}{quote(call.path)}"
    return web.Response(status=201, headers={"Location": location})


@asynccontextmanager
async def _own_thread() -> AsyncIterator[InThread]:
    """A thread for one transfer: its steps stay in order, and a stall holds up no one else."""
    thread = ThreadPoolExecutor(1, "transfer")
    try:
        yield partial(asyncio.get_running_loop().run_in_executor, thread)
    finally:
        thread.shutdown(wait=False)


async def _reply(http: web.Request, result: object, in_thread: InThread) -> web.StreamResponse:
    if isinstance(result, Download):
        return await _send(http, result, in_thread)
    return _json(200, result) if isinstance(result, dict) else web.Response()


def _redirect(http: web.Request, call: Call) -> web.Response:
    """To the address that the client used, which a tunnel or a NAT may make differ from ours."""
    parameters = {**call.parameters, SECOND_REQUEST: "true"}
    parameters.pop("noredirect", None)
    query = urlencode(parameters, errors="replace")
    location = f"{http.scheme}://{_host(http)}{PREFIX}{quote(call.path)}?{query}"
    if call.flag("noredirect"):
        return _json(200, {"Location": location})
    return web.Response(status=307, headers={"Location": location})


def _host(http: web.Request) -> str:
    if not _HOST.fullmatch(http.host):
        raise BadRequest("the Host header is not a host and port")
    return http.host


def _json(status: int, body: Json) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(body), content_type=JSON_TYPE)


async def _defer_continue(http: web.Request) -> None:
    """aiohttp would invite the body at once, even with a request that is about to be redirected."""


async def _finish_headers(http: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_INERT_HEADERS)
    if http.headers.get("User-Agent", "").startswith("Java/"):
        # The client in PySpark 4.3.0 lacks the class with which it would parse this header.
        response.headers.popall("Content-Type", None)


# Bodies move between a connection and the blocking client a piece at a time.


async def _send(http: web.Request, download: Download, in_thread: InThread) -> web.StreamResponse:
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


async def _send_unfinished(http: web.Request, refusal: web.Response) -> web.StreamResponse:
    """For a client that would take a refusal's body for the file's content, whatever the status."""
    response = web.StreamResponse(status=refusal.status, headers=refusal.headers)
    with suppress(ConnectionError):
        await response.prepare(http)
        await response.write((refusal.text or "").encode())
    _hang_up(http)
    return response


async def _receive(http: web.Request, upload: Upload, in_thread: InThread) -> None:
    """Returns only if the whole body has arrived and is stored."""
    if http.headers.get("Expect", "").lower() == "100-continue":
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0  # That was not yet the response.
    while piece := await _next_piece(http):
        await in_thread(upload.writer.write, piece)
    await in_thread(upload.writer.close)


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


def _remote_exception(error: Exception) -> tuple[int, Json]:
    """An error as the HTTP status and the body that Hadoop would send."""
    status, java_class = next(_EXCEPTIONS[k] for k in type(error).__mro__ if k in _EXCEPTIONS)
    body = {
        "exception": java_class.rpartition(".")[2],
        "javaClassName": java_class,
        "message": _message(error).encode(errors="replace").decode(),
    }
    return status, {"RemoteException": body}


def _message(error: Exception) -> str:
    """Clients match some of Hadoop's words, and our own advice is about `dfs` options."""
    match error:
        case errors.NotFound(filename=str(path)):
            return f"File does not exist: {path}"
        case errors.AlreadyExists(filename=str(path)):
            return f"{path} already exists"
        case errors.NotEmpty(filename=str(path)):
            return f"`{path} is non empty': Directory is not empty"
        case errors.InSnapshot():
            return READ_ONLY
        case errors.HasSnapshots():
            return not_deleted(error)
        case errors.NotAFolder():
            return f"Parent path is not a directory: {error}"
        case errors.DfsError():
            return str(error)
    return "the gateway failed; see the log of the web process"
