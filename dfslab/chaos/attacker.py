"""The attacker: rounds of overlapping faults, each round undone before the next."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from random import Random

from dfslab.faults.damage import cut_power, lose_disk, rot
from dfslab.faults.state import Switchboard
from dfslab.local.cluster import LocalCluster
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotFound
from dfswire.messages.admin import GetReport
from dfswire.replicas.layout import checksums_file, data_file
from dfswire.rpc.client import pauses
from dfswire.rpc.network import CLIENT
from dfswire.text import KIB
from mrclient.files.filesystem import FileSystem

MOST_FAULTS_AT_ONCE = 3


class Attacker:
    """Strikes a cluster with random faults, and counts them by kind."""

    def __init__(
        self, cluster: LocalCluster, fs: FileSystem, random: Random, say: Callable[[str], None]
    ) -> None:
        self.tally: Counter[str] = Counter()
        self._cluster = cluster
        self._fs = fs
        self._random = random
        self._say = say
        self._timers = cluster.home.timers
        self._switchboard = Switchboard(cluster.home.folder)
        self._nodes = [node.name for node in cluster.home.settings.nodes]
        self._racks = sorted({node.rack for node in cluster.home.settings.nodes})
        self._rotted: set[int] = set()

    def play_round(self, most_faults: int) -> None:
        limit = self.tally.total() + min(most_faults, self._random.randint(1, MOST_FAULTS_AT_ONCE))
        # These need the NameNode's help, so they come while it is still in reach.
        if self._random.random() < 0.5:
            self._random.choice([self._rot, self._rot, self._lose_disk, self._kill_writer])()
        while self.tally.total() < limit:
            self._random.choice(
                [self._kill, self._kill, self._pause, self._cut_power, self._cut, self._break_disk]
            )()
            time.sleep(self._random.random() * self._timers.heartbeat_s)
        # Mostly too short for anyone to be given up for dead, and sometimes long enough.
        time.sleep(self._random.random() ** 3 * 1.5 * self._timers.dead_s)
        self._switchboard.heal()
        self._cluster.up()

    def _note(self, fault: str, victim: str) -> None:
        self.tally[fault] += 1
        self._say(f"fault {self.tally.total()}: {fault}: {victim}")

    def _victim(self) -> str:
        return self._random.choice([*self._nodes, *self._racks, NAMENODE, NAMENODE, SCHEDULER])

    def _kill(self) -> None:
        self._cluster.kill(victim := self._victim())
        self._note("kill -9", victim)

    def _pause(self) -> None:
        self._cluster.pause(victim := self._victim())
        self._note("pause", victim)

    def _cut_power(self) -> None:
        victims = self._random.choice([[self._victim()], self._cluster.home.daemons()])
        if running := [d for d in self._cluster.select(*victims) if self._cluster.process(d)]:
            cut_power(self._cluster, *running)
            self._note("power cut", " ".join(running))

    def _cut(self) -> None:
        node = self._random.choice(self._nodes)
        other = self._random.choice([NAMENODE, SCHEDULER, CLIENT, *self._nodes])
        source, destination = self._random.sample([node, other], 2)
        if self._random.random() < 0.25 and other not in (NAMENODE, SCHEDULER):
            self._switchboard.flip_bits(source, destination)
            self._note("bits flipped on a link", f"{source} to {destination}")
        else:
            self._switchboard.cut(source, destination, one_way=self._random.random() < 0.5)
            self._note("link cut", f"{source} to {destination}")

    def _break_disk(self) -> None:
        node = self._random.choice(self._nodes)
        self._switchboard.break_disk(node, "full" if self._random.random() < 0.5 else "failing")
        self._note("disk full or failing", node)

    def _rot(self) -> None:
        """Each chunk is hit at most once, and only while it has three replicas."""
        with suppress(NotFound, FileNotFoundError):  # Its owner may remove it at any moment.
            files = [file for file in self._fs.walk("/") if file.size]
            chunk = self._random.choice(self._fs.chunks(self._random.choice(files).path))
            good = [holder.node.name for holder in chunk.holders if holder.state == "good"]
            if len(good) >= 3 and chunk.replica.chunk not in self._rotted:
                self._rotted.add(chunk.replica.chunk)
                node = self._random.choice(good)
                place = self._random.choice([data_file, checksums_file])
                file = place(self._cluster.home.folder_of(node), chunk.replica)
                rot(file, self._random.randrange(file.stat().st_size))
                self._note("bit rot", f"{file.name} on {node}")

    def _lose_disk(self) -> None:
        """Only once the last loss is repaired: no system survives losing every copy at once."""
        if any(not self._fs.ask(GetReport()).chunks_to_repair for _ in pauses(self._timers.dead_s)):
            lose_disk(self._cluster, node := self._random.choice(self._nodes))
            self._note("disk lost", node)

    def _kill_writer(self) -> None:
        program = (
            "import sys, mrclient; file = mrclient.connect(sys.argv[1]).create('/never-closed', "
            f"chunk_size={KIB}); file.write(bytes({20 * KIB})); print(flush=True); input()"
        )
        command = [sys.executable, "-c", program, str(self._cluster.home.folder)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            if writer.stdout and writer.stdout.readline():
                self._note("writer killed", "/never-closed")
            writer.kill()
