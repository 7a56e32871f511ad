"""Putting a chunkserver together: its endpoints, and the threads that keep it in touch."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web

from chunkserver.sendfile import requested_range, send_file_range
from chunkserver.storage.chores import Chores
from chunkserver.storage.disk import Disk
from chunkserver.storage.endpoints import ReplicaEndpoints
from chunkserver.storage.folder import claim_folder
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.heartbeat import NameNodeLink
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.scrubber import scrub_for_ever
from chunkserver.storage.store import ReplicaStore
from chunkserver.tasks.beat import beat_for_ever
from chunkserver.tasks.channel import MAP_OUTPUT_SUFFIX
from chunkserver.tasks.logs import log_file
from chunkserver.tasks.slots import Slots, step_folder
from dfswire.cluster.home import ClusterHome
from dfswire.cluster.presence import sole_use_of
from dfswire.cluster.settings import NodeSettings
from dfswire.errors import NotFound
from dfswire.messages import Request
from dfswire.messages.chunks import CheckReplica, Receipt
from dfswire.messages.nodes import RegisterNode
from dfswire.messages.workers import Nudge, ReadTaskLog
from dfswire.replicas.reader import ReplicaReader
from dfswire.rpc.client import Caller
from dfswire.rpc.network import Network
from dfswire.rpc.server import listening, make_app, run_until_stopped
from dfswire.topology import Peer

_NAME = r"\w[\w.-]*"
SHUFFLE_ROUTE = rf"/shuffle/{{job:{_NAME}}}/{{step:\d{{1,9}}}}/{{attempt:{_NAME}}}"


async def serve(home: ClusterHome, node: NodeSettings, network: Network, disk: Disk) -> None:
    folder, settings = home.folder_of(node.name), home.settings
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    with sole_use_of(folder):
        claim_folder(folder, settings.cluster_id, node.name)
        health = DiskHealth(disk, folder, hung_after_s=home.timers.stall_s)
        store = ReplicaStore(folder, settings.cluster_id, disk, health, Inventory())
        store.load()
        boot = int.from_bytes(os.urandom(7))
        caller = Caller(home, node.name, network)
        slots = Slots(home, node.name, network)

        requests = _Requests(folder, store, slots)
        replicas = ReplicaEndpoints(store, caller, Receipt(node.name, boot))
        app = make_app(home, node.name, [CheckReplica, Nudge, ReadTaskLog], requests.answer)
        app.router.add_put("/replicas", replicas.receive)
        app.router.add_get("/replicas/{replica}", replicas.send, allow_head=False)
        app.router.add_get(SHUFFLE_ROUTE, requests.send_map_output, allow_head=False)

        async with listening(app, home, node.name) as url:
            me = Peer(node.name, url, node.rack)
            registration = RegisterNode(me, settings.cluster_id, boot, str(folder))
            chores = Chores(store, ReplicaReader(caller), settings.copy_bytes_per_s)
            await run_until_stopped(
                asyncio.to_thread(NameNodeLink(caller, registration, store, chores).beat_for_ever),
                asyncio.to_thread(beat_for_ever, caller, me, boot, slots),
                asyncio.to_thread(scrub_for_ever, store, home.timers.scrub_pause_s),
                asyncio.to_thread(health.watch_for_ever, home.timers.heartbeat_s),
            )


@dataclass
class _Requests:
    _folder: Path
    _store: ReplicaStore
    _slots: Slots

    async def answer(self, request: Request[Any], request_id: str) -> object:
        match request:
            case CheckReplica(replica):
                return await asyncio.to_thread(self._store.verify, replica)
            case ReadTaskLog(job, attempt):
                log = log_file(self._folder, job, attempt)
                return await asyncio.to_thread(log.read_bytes) if log.exists() else b""
            case _:
                self._slots.changed.set()
                return None

    async def send_map_output(self, http: web.Request) -> web.StreamResponse:
        job, step, attempt = (http.match_info[name] for name in ("job", "step", "attempt"))
        offset, length = requested_range(http)
        path = step_folder(self._folder, job, int(step)) / f"{attempt}{MAP_OUTPUT_SUFFIX}"
        try:
            file = await asyncio.to_thread(path.open, "rb")
        except OSError as error:
            raise NotFound(f"the output of {attempt} is gone ({error.strerror})") from None
        with file:
            return await send_file_range(http, file, offset, length)
