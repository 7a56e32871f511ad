"""The chunkserver's side of the conversation that `dfswire.messages.nodes` describes.

It has a thread to itself and reads only memory, so a slow disk never makes a node look dead.
"""

import math
import time
from dataclasses import dataclass
from itertools import count
from typing import NoReturn

from chunkserver.orders import Chores
from chunkserver.storage.store import ReplicaStore
from chunkserver.tasks.slots import Slots
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, Superseded, TryAgain
from dfswire.messages.nodes import DiskState, Heartbeat, RegisterNode
from dfswire.messages.workers import WorkerBeat
from dfswire.rpc.client import Caller
from dfswire.topology import Peer

GATHER_NEWS_S = 0.02
"""After urgent news, wait this long for more, rather than send a heartbeat for each item."""


@dataclass
class NameNodeLink:
    _caller: Caller
    _registration: RegisterNode
    _store: ReplicaStore
    _chores: Chores

    def beat_for_ever(self) -> NoReturn:
        """Ends only by raising, if the NameNode refuses this node."""
        while True:
            session = self._caller.ask(NAMENODE, self._registration, retry_s=math.inf)
            self._store.inventory.begin_session(session)
            try:
                self._beat_through_session()
            except Superseded:
                continue

    def _beat_through_session(self) -> None:
        inventory, last_order = self._store.inventory, 0
        heartbeat_s = self._caller.home.timers.heartbeat_s
        for sequence in count():
            inventory.urgent.clear()
            first_news, news = inventory.unheard_news()
            beat = Heartbeat(
                self._caller.name, inventory.session, sequence,
                self._disk_state(), first_news, news, last_order,
            )  # fmt: skip
            try:
                orders = self._caller.ask(NAMENODE, beat, retry_s=0)
            except (TryAgain, NotRunning):
                time.sleep(heartbeat_s / 5)
                continue
            inventory.news_was_heard(len(news))
            for last_order, order in sorted(orders.items()):
                self._chores.start(last_order, order)
            if not beat.is_full and inventory.urgent.wait(heartbeat_s):
                time.sleep(GATHER_NEWS_S)

    def _disk_state(self) -> DiskState:
        health, inventory = self._store.health, self._store.inventory
        return DiskState(
            health.capacity_bytes,
            health.free_bytes,
            inventory.used_bytes,
            len(inventory),
            health.fault,
            health.device,
        )


# The chunkserver's side of the conversation that `dfswire.messages.workers` describes.


def beat_for_ever(caller: Caller, node: Peer, boot: int, slots: Slots) -> None:
    heartbeat_s = caller.home.timers.heartbeat_s
    # The nodes of a local cluster share one machine, so each gets one slot.
    slot_count = caller.home.machine.slots if caller.home.machine else 1
    for sequence in count():
        slots.changed.clear()
        statuses = slots.statuses()
        beat = WorkerBeat(node, boot, sequence, slot_count, statuses, slots.steps())
        try:
            orders = caller.ask(SCHEDULER, beat, retry_s=0)
        except (TryAgain, NotRunning):
            slots.changed.wait(heartbeat_s / 10)
            continue
        slots.forget_ended(statuses)
        for attempt in orders.kill:
            slots.kill(attempt)
        for launch in orders.launch:
            slots.launch(launch)
        for step in orders.clean:
            slots.clean(step)
        slots.rest()
        # A busy node beats more often, so that progress bars move.
        slots.changed.wait(heartbeat_s / 3 if slots.statuses() else heartbeat_s)
