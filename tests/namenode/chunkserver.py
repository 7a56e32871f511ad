"""The simulator's chunkserver, driven by hand: a test says when it talks and does its chores."""

from dfslab.sim.hosts.replicas import ReplicaKeeper
from dfslab.sim.world.disk import Disk, ReplicaFile
from dfswire.errors import Superseded
from dfswire.messages.nodes import CopyChunk, DeleteReplica, RegisterNode, VerifyReplica
from dfswire.text import GIB
from dfswire.topology import Peer


class ModelNode:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name, self.rack = name, name.partition("n")[0]
        self.cluster_id = cluster.settings.cluster_id
        self.disk = Disk(name, cluster.clock)
        self.disk.capacity_bytes = GIB
        self.silent = False
        self.stalled = ()
        """The kinds of order that it accepts but does not get round to."""
        self.received = []
        self.boot = 0
        self.restart()

    # What can happen to it.

    def restart(self):
        self.boot += 1
        peer = Peer(self.name, f"model:{self.name}", self.rack)
        self.keeper = ReplicaKeeper(peer, self.cluster_id, self.boot, self.disk)
        self.inventory = self.keeper.inventory
        self.registered, self.chores = False, []

    def wipe(self):
        self.disk.wipe()
        self.restart()

    def store(self, replica, size):
        return self.keeper.store(replica, ReplicaFile(size))

    def scrub(self):
        for replica in list(self.disk.files):
            self.keeper.verify(replica)

    def has_sound(self, replica):
        return self.inventory.get(replica) is not None and self.disk.has_sound(replica)

    @property
    def has_news(self):
        return bool(self.inventory.unheard_news()[1])

    # The conversation, in halves, so that a test can come between them.

    def next_message(self):
        return self.keeper.next_beat() if self.registered else self.keeper.registration

    def send(self, message):
        try:
            return self.cluster.ask(message)
        except Superseded as refusal:
            return refusal

    def take_reply(self, message, reply):
        if isinstance(reply, Superseded):
            self.registered = False
        elif isinstance(message, RegisterNode):
            self.registered = True
            self.keeper.begin_session(reply)
        else:
            for chore in self.keeper.take_orders(message, reply):
                self.received.append(chore.order)
                self.chores.append(chore)
                if isinstance(chore.order, DeleteReplica):
                    self.cluster.check_deletion(self, chore.order.replica)

    def exchange(self):
        message = self.next_message()
        self.take_reply(message, self.send(message))
        return message

    def beat(self):
        """Get one heartbeat through, registering first if need be."""
        while isinstance(self.exchange(), RegisterNode) or not self.registered:
            pass

    # Orders.

    def do_chores(self):
        for chore in [chore for chore in self.chores if not isinstance(chore.order, self.stalled)]:
            self.do_chore(chore)

    def do_chore(self, chore):
        self.chores.remove(chore)
        error = ""
        match chore.order:
            case CopyChunk(chunk):
                error = self._copy(chunk)
            case VerifyReplica(replica):
                error = self.keeper.verify(replica)
            case DeleteReplica(replica):
                self.keeper.erase(replica)
        self.inventory.order_done(chore.session, chore.number, error)

    def _copy(self, chunk):
        sources = [self.cluster.nodes[holder.node.name] for holder in chunk.holders]
        if not any(node.has_sound(chunk.replica) and not node.silent for node in sources):
            return "no holder could supply it"
        self.store(chunk.replica, chunk.size)
        return ""
