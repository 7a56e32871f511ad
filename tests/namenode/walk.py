"""A random walk: clients work while messages are lost, doubled and delayed and daemons restart.

To try many seeds: python -m tests.namenode.walk FIRST LAST
"""

import sys
from contextlib import suppress
from random import Random

from dfswire.clock import Pause
from dfswire.errors import DfsError, TryAgain
from dfswire.messages.admin import Balance, EnterSafeMode, LeaveSafeMode, SetRetiring
from dfswire.messages.chunks import WriteOutcome
from dfswire.messages.files import AbortWrite, Remove, Rename, SealChunk, SetReplication
from dfswire.replicas.write_core import SendDown
from tests.namenode.cluster import CHUNK, TIMERS, SteppedCluster
from tests.namenode.invariants import check_healed, check_metadata

PATHS = [f"/f{number}" for number in range(5)]


class Walk:
    def __init__(self, seed):
        self.random = Random(seed)
        shapes = ["r1n1 r1n2 r2n1 r2n2 r3n1", "r1n1 r1n2 r1n3 r2n1", "r1n1 r1n2 r1n3 r1n4"]
        self.cluster = SteppedCluster(self.random.choice(shapes), seed=seed)
        self.files = {}
        """By path, the replica ids that its writers were told are safe."""
        self.writes = []
        self.late_messages = []
        self.weights = {
            self.talk: 60, self.chore: 25, self.cluster.tick: 20, self.deliver_late: 5,
            self.write: 9, self.rearrange: 6, self.operate: 1.5, self.disturb: 3, self.ruin: 1,
            self.read: 10,
        }  # fmt: skip

    def run(self, steps):
        for step in self.random.choices(list(self.weights), self.weights.values(), k=steps):
            step()
            self.check_nothing_is_lost()
        self.heal()
        check_metadata(self.cluster)
        check_healed(self.cluster)
        assert {path: self.cluster.replicas(path) for path in self.files} == self.files
        assert self.cluster.names() == sorted(path[1:] for path in self.files)
        for path in self.files:
            for chunk in self.cluster.chunks(path):
                named = sorted(holder.node.name for holder in chunk.holders)
                assert named == self.cluster.on_disk(chunk.replica)

    def check_nothing_is_lost(self):
        nodes = self.cluster.nodes.values()
        for path, replicas in self.files.items():
            for replica in replicas:
                assert any(node.has_sound(replica) for node in nodes), (path, replica)

    def heal(self):
        cluster = self.cluster
        for node in cluster.nodes.values():
            node.silent, node.disk_claims = False, {}
            node.scrub()
        cluster.run(2)
        cluster.ask(LeaveSafeMode())
        for name in cluster.nodes:
            cluster.ask(SetRetiring(name, False))
        cluster.run(TIMERS.lease_s + 2)
        cluster.settle()

    def any_node(self):
        return self.random.choice(list(self.cluster.nodes.values()))

    # The steps.

    def talk(self):
        node = self.any_node()
        if node.silent:
            return
        message, luck = node.next_message(), self.random.random()
        if luck < 0.15:  # It arrives late, perhaps as a second copy.
            self.late_messages.append((node, message))
        if luck > 0.08:
            reply = node.send(message)
            if luck > 0.95:  # The node hears only the answer to a second copy.
                reply = node.send(message)
            if not 0.5 < luck < 0.6:  # Otherwise the reply is lost.
                node.take_reply(message, reply)

    def deliver_late(self):
        if self.late_messages:
            node, message = self.late_messages.pop(self.random.randrange(len(self.late_messages)))
            node.send(message)

    def chore(self):
        node = self.any_node()
        for _ in range(3):
            if node.chores and not node.silent:
                node.do_chore(self.random.choice(node.chores))

    def write(self):
        with suppress(DfsError):
            if len(self.writes) < 2:
                self.writes.append(self.writer(self.random.choice(PATHS)))
            writer = self.writes.pop(self.random.randrange(len(self.writes)))
            if next(writer, False):
                self.writes.append(writer)

    def writer(self, path):
        """Yields between its requests."""
        appends = path in self.files and self.random.random() < 0.4
        kept = self.files[path] if appends else []
        write = self.cluster.begin(path, "append" if appends else "overwrite")
        for _ in range(self.random.randint(1, 2)):
            yield from self.send_chunk(write, self.random.choice([CHUNK, max(write.unsent, 100)]))
        if self.random.random() < 0.1:
            self.cluster.ask(AbortWrite(write.lease))
            return
        write.finish()
        if appends:  # In place, since an append follows its file through a rename.
            kept[len(kept) - bool(write.grant.tail) :] = write.replicas
        else:
            self.files[path] = write.replicas

    def send_chunk(self, write, size):
        """The client's core decides. A request is repeated until it is answered, as by `Caller`."""
        steps = write.steps_for(size)
        instruction = next(steps)
        while True:
            with suppress(TryAgain):
                answer = self.carry_out(write, instruction, size)
                if isinstance(instruction, SealChunk):
                    return
                instruction = steps.send(answer)
            yield True

    def carry_out(self, write, instruction, size):
        match instruction:
            case SendDown(peers, [header]):
                nodes = [self.cluster[peer.name] for peer in peers]
                reached = [node for node in nodes if not node.silent and self.random.random() > 0.1]
                receipts = tuple(node.store(header.replica, size) for node in reached)
                missed = tuple(node.name for node in nodes if node not in reached)
                return WriteOutcome((), missed, "it broke") if missed else WriteOutcome(receipts)
            case Pause():
                return None
        return write.carry_out(instruction, size)

    def read(self):
        """A node that has told all it knows is never named for a replica that it lacks."""
        path = self.random.choice(PATHS)
        with suppress(TryAgain):
            if path in self.files:
                chunks = self.cluster.chunks(path)
                assert [chunk.replica for chunk in chunks] == self.files[path]
                boots = {node.name: node.boot for node in self.cluster.report().nodes}
                for chunk, holder in [(c, h) for c in chunks for h in c.holders]:
                    node = self.cluster[holder.node.name]
                    up_to_date = (
                        node.registered and not node.has_news and boots[node.name] == node.boot
                    )
                    if holder.state == "good" and up_to_date:
                        stored = node.inventory.get(chunk.replica)
                        assert stored and not stored.damage, (node.name, chunk.replica)
                        assert chunk.replica in node.disk.files, (node.name, chunk.replica)

    def rearrange(self):
        path, other = self.random.sample(PATHS, 2)
        with suppress(DfsError):
            match self.random.randrange(10):
                case 0:
                    self.cluster.ask(Remove(path, skip_trash=self.random.random() < 0.7))
                    del self.files[path]
                case 1:
                    self.cluster.ask(Rename(path, other, overwrite=True))
                    self.files[other] = self.files.pop(path)
                case _:
                    self.cluster.ask(SetReplication(path, self.random.randint(1, 4)))

    def operate(self):
        retire = SetRetiring(self.any_node().name, self.random.random() < 0.3)
        requests = [retire, retire, Balance(0.05), EnterSafeMode(), *[LeaveSafeMode()] * 4]
        with suppress(DfsError):
            self.cluster.ask(self.random.choice(requests))

    def disturb(self):
        node = self.any_node()
        match self.random.randrange(8):
            case 0:
                if self.random.random() < 0.5:  # The power fails before this is committed.
                    with suppress(DfsError):
                        self.cluster.core.handle(Remove(self.random.choice(PATHS), True, True))
                    self.cluster.core.tick()
                self.cluster.restart()
            case 1:
                node.restart()
            case 2:
                node.silent = True
                self.cluster.run(self.random.choice([0, 4, 11]))
            case 3:
                node.disk_claims["fault"] = "" if node.disk_claims.get("fault") else "I/O error"
            case 4:
                node.scrub()
            case _:
                node.silent, node.disk_claims = False, {}

    def ruin(self):
        """Destroy copies, but only those that the cluster could fairly be asked to do without."""
        node = self.any_node()
        spare = [replica for replica in node.disk.files if self.can_spare(node, replica)]
        if len(spare) == len(node.disk.files) and self.random.random() < 0.5:
            node.wipe()
        elif spare:
            node.disk.rot(self.random.choice(spare))

    def can_spare(self, victim, replica):
        """A copy that was confirmed as a keeper is relied on, and no design survives its loss."""
        wanted = self.cluster.wanted_copies().get(replica, 0)
        holders = [node for node in self.cluster.nodes.values() if replica in node.disk.files]
        sound = [node for node in holders if node is not victim and node.has_sound(replica)]
        return not wanted or (wanted >= 2 and len(sound) >= 2 and len(holders) <= wanted)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            Walk(seed).run(steps=3000)
        except AssertionError as failure:
            print(f"seed {seed}: {failure!r}")
