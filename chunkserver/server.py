"""The chunkserver daemon: it puts the parts together, and gives each duty a thread.

This is the shell around `core.py`. It sends, waits and starts threads, and the cores say when.
"""

import asyncio
import logging
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

from chunkserver.core import ORDERS_AT_ONCE, AcceptedOrder, ChunkserverCore, SlotsCore
from chunkserver.endpoints import Endpoints
from chunkserver.http_server import Server
from chunkserver.storage.disk import Disk
from chunkserver.storage.folder import claim_folder, is_whole
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.store import ReplicaStore
from chunkserver.tasks.slots import Slots
from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, SCHEDULER, ClusterHome
from dfswire.cluster.settings import NodeSettings
from dfswire.errors import DfsError
from dfswire.messages import Reply, Request
from dfswire.messages.chunks import LocatedChunk, Receipt
from dfswire.messages.nodes import CopyChunk, RegisterNode
from dfswire.platform.locks import sole_use_of
from dfswire.replicas.client import ChunkClient
from dfswire.rpc import admission
from dfswire.rpc.client import Caller
from dfswire.rpc.gate import Gate
from dfswire.rpc.network import Network
from dfswire.text import MIB
from dfswire.topology import Peer

log = logging.getLogger(__name__)

COPY_PIECE_BYTES = 3 * MIB
"""A whole number of stripes, under every coding."""
SCRUB_REST_PER_SECOND_OF_WORK_S = 1000
"""So a few megabytes are checked every few seconds, and a terabyte every few weeks."""
LONGEST_SCRUB_REST_S = 300


async def serve(home: ClusterHome, node: NodeSettings, network: Network, disk: Disk) -> None:
    folder, settings, timers = home.folder_of(node.name), home.settings, home.timers
    # No duty ever returns its thread, so the pool must not be limited by the number of cores.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(sys.maxsize))
    with sole_use_of(folder):
        claim_folder(folder, settings.cluster_id, node.name)
        urgent_news, slots_changed = threading.Event(), threading.Event()
        health = DiskHealth(disk, folder, Clock(), timers.stall_s)
        store = ReplicaStore(folder, settings.cluster_id, disk, health, Inventory(urgent_news.set))
        store.load()
        boot = int.from_bytes(os.urandom(7))
        caller = Caller(home, node.name, network)
        gate = Gate(caller)
        slots = Slots(gate, network, slots_changed.set)
        endpoints = Endpoints(store, caller, gate, Receipt(node.name, boot), slots_changed.set)
        server = Server(gate, endpoints.routes())

        with admission.announcing(home, node.name, server.socket) as url:
            me = Peer(node.name, url, node.rack)
            registration = RegisterNode(me, settings.cluster_id, boot, str(folder))
            core = ChunkserverCore(registration, timers, Clock(), store)
            # The nodes of a local cluster share one machine, so each gets one slot.
            slot_count = home.machine.slots if home.machine else 1
            slots_core = SlotsCore(me, boot, slot_count, timers, slots.cannot_confine)
            await admission.run_until_stopped(
                asyncio.to_thread(server.serve),
                asyncio.to_thread(NameNodeLink(core, caller, urgent_news).beat_for_ever),
                asyncio.to_thread(_beat_to_scheduler, slots_core, slots, caller, slots_changed),
                asyncio.to_thread(_tend_disk, store, node.name, timers.heartbeat_s),
                asyncio.to_thread(_scrub, store, timers.scrub_pause_s),
            )


class NameNodeLink:
    """The threads of a `ChunkserverCore`: one for heartbeats, and some for each kind of order."""

    def __init__(self, core: ChunkserverCore, caller: Caller, urgent_news: threading.Event) -> None:
        self._core = core
        self._caller = caller
        self._urgent_news = urgent_news
        self._reader = ChunkClient(caller)
        self._queues = {
            kind: ThreadPoolExecutor(threads, kind.__name__)
            for kind, threads in ORDERS_AT_ONCE.items()
        }
        self._throttle_lock = threading.Lock()
        self._throttled_until_s = 0.0

    def beat_for_ever(self) -> NoReturn:
        """Ends only by raising, if the NameNode refuses this node."""
        while True:
            self._urgent_news.clear()
            request = self._core.next_request()
            reply = _ask_once(self._caller, NAMENODE, request)
            if why := self._core.why_refused(reply):
                log.warning("a NameNode's orders are refused: %s", why)
            orders, rest = self._core.take_reply(request, reply)
            for accepted in orders:
                self._queues[type(accepted.order)].submit(self._carry_out, accepted)
            if rest.after_news_s is None:
                time.sleep(rest.length_s)
            elif self._urgent_news.wait(admission.until_next(rest.length_s)):
                time.sleep(rest.after_news_s)

    def _carry_out(self, accepted: AcceptedOrder) -> None:
        if self._core.is_still_wanted(accepted):
            order = accepted.order
            pieces = self._pull(order.chunk) if isinstance(order, CopyChunk) else ()
            if fault := self._core.carry_out(accepted, pieces):
                bug = None if isinstance(fault, OSError) else fault
                log.warning("order %d failed: %s", accepted.number, fault, exc_info=bug)

    def _pull(self, chunk: LocatedChunk) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(min(COPY_PIECE_BYTES, chunk.size)))
        for offset in range(0, chunk.size, len(buffer)):
            piece = buffer[: chunk.size - offset]
            self._throttle(len(piece))
            self._reader.read_into(piece, chunk, offset)
            yield piece

    def _throttle(self, size: int) -> None:
        """Wait for these bytes' turn, so that all copies together keep to the cluster's rate."""
        with self._throttle_lock:
            now_s = time.monotonic()
            start_s = max(now_s, self._throttled_until_s)
            self._throttled_until_s = start_s + size / self._caller.home.settings.copy_bytes_per_s
        time.sleep(start_s - now_s)


def _beat_to_scheduler(
    core: SlotsCore, slots: Slots, caller: Caller, changed: threading.Event
) -> NoReturn:
    while True:
        changed.clear()
        beat = core.next_request()
        orders, rest_s = core.take_reply(beat, _ask_once(caller, SCHEDULER, beat))
        slots.obey(orders, core)
        changed.wait(admission.until_next(rest_s))


def _ask_once(caller: Caller, daemon: str, request: Request[Reply]) -> Reply | DfsError:
    try:
        return caller.ask(daemon, request, retry_s=0)
    except DfsError as error:
        return error.with_traceback(None)


def _tend_disk(store: ReplicaStore, node: str, pause_s: float) -> NoReturn:
    while True:
        time.sleep(admission.until_next(pause_s))
        # If this fails, so does the store's check of the disk, and the NameNode hears of that.
        with suppress(OSError):
            if not is_whole(store.folder):
                claim_folder(store.folder, store.cluster_id, node)
        store.tend()


def _scrub(store: ReplicaStore, pause_s: float) -> NoReturn:
    """The scrubber reads every replica over and over, to find rot before other copies rot too."""
    while True:
        time.sleep(pause_s)
        replicas = store.inventory.snapshot()
        random.shuffle(replicas)  # Or a node that often restarts would never reach the last ones.
        # A pass may use the pause that came before it, so a small store is done in one go.
        rest_owed_s = -pause_s
        for replica in replicas:
            started_s = time.thread_time()
            store.verify(replica)
            rest_owed_s += (time.thread_time() - started_s) * SCRUB_REST_PER_SECOND_OF_WORK_S
            if rest_owed_s > 1:
                time.sleep(min(rest_owed_s, LONGEST_SCRUB_REST_S))
                rest_owed_s = 0
