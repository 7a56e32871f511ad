"""The aiohttp shells run in the test's own event loop, on a cluster folder that has no process."""

import asyncio
import socket
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from http.client import HTTPResponse
from select import select

import pytest
import pytest_asyncio
from msgspec import msgpack

import namenode.server
from dfslab.local.cluster import LocalCluster
from dfslab.local.folder import new_settings
from dfswire.clock import Clock
from dfswire.cluster.settings import Timers
from dfswire.rpc.client import Caller
from dfswire.rpc.network import Network


class Wire:
    """A connection in raw HTTP. Sending does not let the event loop turn; awaiting a reply does."""

    def __init__(self, home, daemon):
        self.token = home.token
        port = int(home.find(daemon).url.rpartition(":")[2])
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)

    def send(self, request, body=None, **headers):
        """`request` is a message, or a method and a path."""
        if not isinstance(request, str):
            body = msgpack.encode(request) if body is None else body
            request = f"POST /rpc/{type(request).__name__}"
        body = body or b""
        defaults = {"Authorization": f"Bearer {self.token}", "Content-Length": len(body)}
        headers = defaults | {name.replace("_", "-"): value for name, value in headers.items()}
        lines = [f"{name}: {value}" for name, value in headers.items() if value is not None]
        head = "\r\n".join([f"{request} HTTP/1.1", "Host: test", *lines, "", ""])
        self.socket.sendall(head.encode("latin-1") + body)
        return self

    def has_reply(self):
        return bool(select([self.socket], [], [], 0)[0])

    async def reply(self):
        """The status and the body."""
        with HTTPResponse(self.socket) as response:
            await asyncio.to_thread(response.begin)
            return response.status, await asyncio.to_thread(response.read)


class Site:
    """The cluster's folder, and ways to run its daemons and to speak to them."""

    def __init__(self, cluster, stack):
        self.cluster, self.home, self._stack = cluster, cluster.home, stack
        self._caller = stack.enter_context(closing(Caller(self.home)))

    def wire(self, daemon="nn1"):
        wire = Wire(self.home, daemon)
        self._stack.enter_context(wire.socket)
        return wire

    async def ask(self, daemon, request, **options):
        return await asyncio.to_thread(self._caller.ask, daemon, request, **options)

    @asynccontextmanager
    async def running(self, daemon, serving):
        self.home.folder_of(daemon).mkdir(exist_ok=True)
        task = asyncio.create_task(serving)
        await self.until(lambda: task.done() or self.home.find(daemon))
        if task.done():
            task.result()
        try:
            yield task
        finally:
            if task.cancel():
                with suppress(asyncio.CancelledError):
                    await task

    def running_namenode(self):
        return self.running("nn1", namenode.server.serve(self.home, "nn1", Clock(), Network()))

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.002)


@pytest_asyncio.fixture
async def site(tmp_path):
    settings = new_settings(1, 1, timers=Timers(heartbeat_s=0.2), namenodes=1)
    with ExitStack() as stack:
        site = Site(LocalCluster.create(tmp_path / "home", settings), stack)
        yield site
    site.home.url_of = None  # Ends a thread that a failed test left asking for the NameNode.


@pytest.fixture
def home(site):
    return site.home
