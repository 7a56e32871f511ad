"""The HTTP side: admit a request, run its operation, and word the reply."""

import asyncio
import inspect
import logging
import re
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from urllib.parse import quote, unquote, urlencode

import msgspec
from aiohttp import http_parser, web, web_protocol

from dfswire import errors
from dfswire.errors import BadRequest, DfsError, TryAgain
from mrclient.files.filesystem import FileSystem
from mrclient.webhdfs import PREFIX
from mrclient.webhdfs import call as streaming
from mrclient.webhdfs.batcher import Batcher
from mrclient.webhdfs.call import JSON_TYPE, Call, Download, Json, Upload, invalid
from mrclient.webhdfs.credentials import user_of
from mrclient.webhdfs.operations import OPERATIONS, Operation

log = logging.getLogger(__name__)

MAX_THREADS = 32
MAX_UPLOADS = 32
"""Each holds chunks in memory until they are sealed."""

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


def make_gateway(fs: FileSystem) -> web.Application:
    """An application to mount at `PREFIX`. It admits by the credential alone, never by cookie."""
    gateway = _Gateway(fs)
    app = web.Application()
    for pattern in ("", r"/{path:[\s\S]*}"):
        app.router.add_route("*", pattern, gateway.answer, expect_handler=_defer_continue)
    app.on_response_prepare.append(_finish_headers)
    return app


def accept_unescaped_urls() -> None:
    """Java's client sends a name like `é` as it is, which aiohttp's C parser refuses.

    Its Python parser accepts that. The choice can only be made for a whole process.
    """
    vars(web_protocol)["HttpRequestParser"] = http_parser.HttpRequestParserPy


class _Gateway:
    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self._threads = ThreadPoolExecutor(MAX_THREADS, "webhdfs")
        self._batcher = Batcher(fs.caller, self._threads)
        self._file_system_for = lru_cache(self._log_in)  # A refusal is never cached.
        self._upload_slots = asyncio.Semaphore(MAX_UPLOADS)

    async def answer(self, http: web.Request) -> web.StreamResponse:
        # Reversed, since the first of repeated parameters counts.
        parameters = {name.lower(): text for name, text in reversed([*http.query.items()]) if text}
        name = parameters.get("op", "").upper()
        is_second = parameters.get(SECOND_REQUEST, "").lower() == "true"
        try:
            call = self._admit(http, parameters)
            if (operation := OPERATIONS.get((http.method, name))) is None:
                raise invalid("op", f"minidfs has no {http.method} operation {name!r}")
            response = await self._perform(http, call, operation, is_second)
        except Exception as error:
            if not isinstance(error, DfsError | ConnectionError):
                log.exception("failed to answer WebHDFS")  # Not the URL: it holds the credential.
            response = _json(*remote_exception(error))
            if name == "OPEN" and is_second:
                return await streaming.send_unfinished(http, response)
        if not http.content.is_eof():
            response.force_close()  # The client may never send the body that it announced.
        return response

    def _admit(self, http: web.Request, parameters: dict[str, str]) -> Call:
        user = parameters.get("doas") or parameters.get("user.name")
        fs = self._file_system_for(parameters.get("delegation", ""), user)
        path = unquote(http.rel_url.raw_path, errors="surrogateescape").removeprefix(PREFIX)
        return Call(fs, fs.resolve(path or "/"), parameters, self._batcher.ask)

    def _log_in(self, credential: str, user: str | None) -> FileSystem:
        holder = user_of(credential, self._fs.caller.home.token)
        return self._fs.as_user(user or holder)

    async def _perform(
        self, http: web.Request, call: Call, operation: Operation, is_second: bool
    ) -> web.StreamResponse:
        in_thread: streaming.InThread
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._threads)
        if inspect.iscoroutinefunction(operation.run):
            return await _reply(http, await operation.run(call), in_thread)
        if operation.check is None:
            return await _reply(http, await in_thread(operation.run, call), in_thread)
        if not is_second:
            await in_thread(operation.check, call)
            return _redirect(http, call)
        if http.method != "GET":
            return await self._upload(http, call, operation)
        async with _own_thread() as in_thread:
            return await _reply(http, await in_thread(operation.run, call), in_thread)

    async def _upload(self, http: web.Request, call: Call, operation: Operation) -> web.Response:
        async with self._upload_slot(), _own_thread() as in_thread:
            upload = await in_thread(operation.run, call)
            assert isinstance(upload, Upload)
            try:
                await streaming.receive(http, upload, in_thread)
            finally:
                await in_thread(upload.writer.abort)  # It does nothing to a finished write.
        if not upload.creates:
            return web.Response()
        scheme = "swebhdfs" if http.secure else "webhdfs"
        location = f"{scheme}://{_host(http)}{quote(call.path)}"
        return web.Response(status=201, headers={"Location": location})

    @asynccontextmanager
    async def _upload_slot(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._fs.caller.home.timers.retry_s):
                await self._upload_slots.acquire()
        except TimeoutError:
            raise TryAgain(f"the gateway takes at most {MAX_UPLOADS} uploads at once") from None
        try:
            yield
        finally:
            self._upload_slots.release()


@asynccontextmanager
async def _own_thread() -> AsyncIterator[streaming.InThread]:
    """For a transfer. It keeps its steps in order, and a stalled one holds up no other request."""
    thread = ThreadPoolExecutor(1, "transfer")
    try:
        yield partial(asyncio.get_running_loop().run_in_executor, thread)
    finally:
        thread.shutdown(wait=False)


async def _reply(
    http: web.Request, result: object, in_thread: streaming.InThread
) -> web.StreamResponse:
    if isinstance(result, Download):
        return await streaming.send(http, result, in_thread)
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


# Our errors as Hadoop's exceptions. Clients choose what to raise by these names.


_HADOOP = "org.apache.hadoop"
_EXCEPTIONS: dict[type, tuple[int, str]] = {
    errors.BadRequest: (400, "java.lang.IllegalArgumentException"),
    errors.Unauthorized: (401, "java.lang.SecurityException"),
    errors.NotFound: (404, "java.io.FileNotFoundException"),
    errors.AlreadyExists: (403, f"{_HADOOP}.fs.FileAlreadyExistsException"),
    errors.NotAFolder: (403, f"{_HADOOP}.fs.ParentNotDirectoryException"),
    errors.NotEmpty: (403, f"{_HADOOP}.fs.PathIsNotEmptyDirectoryException"),
    errors.Busy: (403, f"{_HADOOP}.hdfs.protocol.AlreadyBeingCreatedException"),
    errors.ReadOnly: (403, f"{_HADOOP}.hdfs.server.namenode.SafeModeException"),
    errors.TryAgain: (403, f"{_HADOOP}.ipc.RetriableException"),
    errors.DfsError: (403, "java.io.IOException"),
    Exception: (500, "java.lang.RuntimeException"),
}


def remote_exception(error: Exception) -> tuple[int, Json]:
    """The HTTP status and the body."""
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
        case errors.NotAFolder():
            return f"Parent path is not a directory: {error}"
        case errors.DfsError():
            return str(error)
    return "the gateway failed; see the log of the web process"
