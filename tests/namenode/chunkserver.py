"""A model chunkserver. It speaks the real heartbeat messages, and its replicas hold no bytes."""

from dataclasses import dataclass

from dfswire.errors import Superseded
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import Receipt
from dfswire.messages.nodes import (
    CopyChunk,
    DeleteReplica,
    DiskState,
    Heartbeat,
    OrderDone,
    RegisterNode,
    ReplicaStored,
    ReportComplete,
    VerifyReplica,
)
from dfswire.text import GIB
from dfswire.topology import Peer


@dataclass
class ReplicaFile:
    size: int
    rotten: bool = False
    damage: str = ""
    """What the node found when it last read the file."""


class ModelNode:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name, self.rack = name, name.partition("n")[0]
        self.cluster_id = cluster.settings.cluster_id
        self.disk = {}
        self.capacity_bytes, self.fault = GIB, ""
        self.silent = False
        self.stalled = ()
        """The kinds of order that it accepts but does not get round to."""
        self.received = []
        self.boot = 0
        self.restart()

    # What can happen to it.

    def restart(self):
        self.boot += 1
        self.inventory = set(self.disk)
        self.session, self.news, self.chores = None, [], []

    def wipe(self):
        self.disk.clear()
        self.restart()

    def rot(self, replica):
        self.disk[replica].rotten = True

    def store(self, replica, size):
        self.disk[replica] = ReplicaFile(size)
        self.inventory.add(replica)
        self.news.append(self._stored(replica))
        return Receipt(self.name, self.boot)

    def verify(self, replica):
        if replica not in self.inventory:
            return "the node does not hold it"
        file = self.disk[replica]
        if file.rotten != bool(file.damage):
            file.damage = "block 0 fails its checksum" if file.rotten else ""
            self.news.append(self._stored(replica))
        return file.damage

    def scrub(self):
        for replica in list(self.disk):
            self.verify(replica)

    def has_sound(self, replica):
        return replica in self.inventory and not self.disk[replica].rotten

    @property
    def used_bytes(self):
        return sum(file.size for file in self.disk.values())

    # The conversation, in halves, so that a test can come between them.

    def next_message(self):
        if self.session is None:
            peer = Peer(self.name, f"model:{self.name}", self.rack)
            return RegisterNode(peer, self.cluster_id, self.boot, "")
        self.sequence += 1
        used = self.used_bytes
        free = max(0, self.capacity_bytes - used)
        disk = DiskState(self.capacity_bytes, free, used, len(self.inventory), self.fault)
        return Heartbeat(
            self.name, self.session, self.sequence, disk,
            self.first_news, self.news[:PAGE_ITEMS], self.last_order,
        )  # fmt: skip

    def send(self, message):
        try:
            return self.cluster.ask(message)
        except Superseded as refusal:
            return refusal

    def take_reply(self, message, reply):
        if isinstance(reply, Superseded):
            self.session = None
        elif isinstance(message, RegisterNode):
            self.session, self.sequence, self.first_news, self.last_order = reply, 0, 0, 0
            held = [self._stored(replica) for replica in self.disk if replica in self.inventory]
            self.news = [*held, ReportComplete()]
        else:
            del self.news[: len(message.news)]
            self.first_news += len(message.news)
            for self.last_order, order in sorted(reply.items()):
                self.received.append(order)
                self.chores.append((self.session, self.last_order, order))
                if isinstance(order, DeleteReplica):
                    self.cluster.check_deletion(self, order.replica)
                    self.inventory.discard(order.replica)

    def exchange(self):
        message = self.next_message()
        self.take_reply(message, self.send(message))
        return message

    def beat(self):
        """Get one heartbeat through, registering first if need be."""
        while isinstance(self.exchange(), RegisterNode) or self.session is None:
            pass

    # Orders.

    def do_chores(self):
        for chore in [chore for chore in self.chores if not isinstance(chore[2], self.stalled)]:
            self.do_chore(chore)

    def do_chore(self, chore):
        self.chores.remove(chore)
        session, number, order = chore
        error = ""
        match order:
            case CopyChunk(chunk):
                error = self._copy(chunk)
            case VerifyReplica(replica):
                error = self.verify(replica)
            case DeleteReplica(replica) if replica not in self.inventory:
                self.disk.pop(replica, None)
        if session == self.session:
            self.news.append(OrderDone(number, error))

    def _copy(self, chunk):
        sources = [self.cluster.nodes[holder.node.name] for holder in chunk.holders]
        if not any(node.has_sound(chunk.replica) and not node.silent for node in sources):
            return "no holder could supply it"
        self.store(chunk.replica, chunk.size)
        return ""

    def _stored(self, replica):
        return ReplicaStored(replica, self.disk[replica].size, self.disk[replica].damage)
