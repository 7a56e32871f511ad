"""Putting a chunkserver together: its endpoints, and the threads that keep it in touch."""

import asyncio
import os
import resource
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from chunkserver.endpoints import ReplicaEndpoints, TaskEndpoints
from chunkserver.heartbeat import NameNodeLink, beat_for_ever
from chunkserver.http_server import IDLE_S, Connection, Routes, Server
from chunkserver.orders import Chores
from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import claim_folder
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.pipeline import Relay
from chunkserver.storage.scrubber import scrub_for_ever
from chunkserver.storage.store import ReplicaStore
from chunkserver.tasks.slots import Slots
from dfswire.cluster.home import ClusterHome
from dfswire.cluster.settings import NodeSettings
from dfswire.messages import Request
from dfswire.messages.chunks import CheckReplica, Receipt
from dfswire.messages.nodes import RegisterNode
from dfswire.messages.workers import Nudge, ReadTaskLog
from dfswire.platform.locks import sole_use_of
from dfswire.replicas.client import ChunkClient
from dfswire.rpc import admission
from dfswire.rpc.client import Caller
from dfswire.rpc.network import Network
from dfswire.topology import Peer

OPEN_FILES_WANTED = 10_000
"""A write keeps its drafts open until all are synced, and macOS starts a process with 256."""

Handlers = Mapping[type[Request[Any]], Callable[[Any], object]]


async def serve(home: ClusterHome, node: NodeSettings, network: Network, disk: Disk) -> None:
    folder, settings = home.folder_of(node.name), home.settings
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(sys.maxsize))  # One a duty.
    _allow_open_files()
    with sole_use_of(folder):
        claim_folder(folder, settings.cluster_id, node.name)
        health = DiskHealth(disk, folder, hung_after_s=home.timers.stall_s)
        store = ReplicaStore(folder, settings.cluster_id, disk, health, Inventory())
        store.load()
        boot = int.from_bytes(os.urandom(7))
        caller = Caller(home, node.name, network)
        slots = Slots(home, node.name, network)

        replicas = ReplicaEndpoints(store, Relay(store, caller, Receipt(node.name, boot)))
        tasks = TaskEndpoints(folder)
        handlers: Handlers = {
            CheckReplica: lambda request: store.verify(request.replica),
            Nudge: lambda request: slots.changed.set(),
            ReadTaskLog: tasks.read_log,
        }
        routes: Routes = {
            ("POST", "/rpc/{name}"): partial(_answer, handlers),
            ("PUT", "/replicas"): replicas.receive,
            ("GET", "/replicas/{replica}"): replicas.send,
            ("GET", "/shuffle/{job}/{step}/{attempt}"): tasks.send_map_output,
        }
        server = Server(home, node.name, routes)

        with admission.announcing(home, node.name, server.socket) as url:
            me = Peer(node.name, url, node.rack)
            registration = RegisterNode(me, settings.cluster_id, boot, str(folder))
            chores = Chores(store, ChunkClient(caller), settings.copy_bytes_per_s)
            await admission.run_until_stopped(
                asyncio.to_thread(server.serve_forever, poll_interval=IDLE_S),
                asyncio.to_thread(NameNodeLink(caller, registration, store, chores).beat_for_ever),
                asyncio.to_thread(beat_for_ever, caller, me, boot, slots),
                asyncio.to_thread(scrub_for_ever, store, home.timers.scrub_pause_s),
                asyncio.to_thread(store.removals.retry_for_ever, home.timers.heartbeat_s),
                asyncio.to_thread(health.watch_for_ever, home.timers.heartbeat_s),
            )


def _allow_open_files() -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(OPEN_FILES_WANTED, most)), most))


def _answer(handlers: Handlers, http: Connection, name: str) -> None:
    kind = admission.kind_named(name, handlers)
    request = admission.decode(http.read(admission.checked_message_size(http.unread_bytes)), kind)
    http.reply(handlers[kind](request))
