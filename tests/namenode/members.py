"""A stepped cluster whose NameNodes are real members on real files, in one process, in fake time.

It stands in for `namenode/server.py`: each request or chore that a member asks for is done whole,
in turn. The chunkservers, their reports and the orders that they get are `SteppedCluster`'s.
"""

from collections import deque
from contextlib import closing
from itertools import count
from random import Random

import apsw
import msgspec

from dfslab.local.folder import create_cluster
from dfswire.cluster.home import ClusterHome
from dfswire.cluster.settings import FORMAT_VERSION, Settings
from dfswire.errors import TryAgain
from dfswire.messages import reply_type
from dfswire.messages.namenodes import HandOver, TakeCheckpoint
from dfswire.replicas.write_core import WriteCore
from namenode.active import Call
from namenode.member import Member
from namenode.metadata.checkpoints import keep_checkpoint, make_checkpoint
from namenode.metadata.database import check_database, copy_database, pin_database
from namenode.metadata.folder import Folder
from namenode.metadata.upgrade import upgrade_cluster
from tests.namenode.chunkserver import SteppedNode
from tests.namenode.cluster import CHUNK, TIMERS, SteppedCluster
from tests.support.clock import FakeClock

STEP_S = 0.125
PATIENCE_STEPS = 240


class SmallFolder(Folder):
    kept_log_bytes = 128 * 1024


class MemberCluster(SteppedCluster):
    """Makes a cluster in the folder if there is none. Its members are stopped until `start`."""

    def __init__(self, folder, namenodes=3, nodes="r1n1 r2n1 r3n1"):
        if not folder.exists():
            settings = Settings(FORMAT_VERSION, "ours", CHUNK, 3, (), TIMERS, namenodes=namenodes)
            create_cluster(folder, settings)
        self.home = ClusterHome(folder)
        self.settings, self.namenodes = self.home.settings, self.home.namenodes()
        self.clock, self.random = FakeClock(), Random(0)
        self.members, self.chores = {}, deque()
        self.nodes = {name: SteppedNode(self, name) for name in nodes.split()}
        self.writer = WriteCore("client", TIMERS, self.clock)
        self._serial = count(1)

    @property
    def active(self):
        return next((member for member in self.members.values() if member.active), None)

    @property
    def db(self):
        return self.active.store.image.db

    def folder_of(self, name):
        return self.home.folder_of(name)

    def start(self, *names):
        for name in names or self.namenodes:
            self.folder_of(name).mkdir(exist_ok=True)
            folder = SmallFolder(self.folder_of(name), self.settings.cluster_id)
            upgrade_cluster(ClusterHome(self.home.folder), name)
            folder.clear_drafts()
            shell = _Shell(self, name, folder)
            try:
                member = Member(name, folder, self.settings, self.clock, self.random, shell)
            except BaseException:
                folder.close()
                raise
            self.members[name] = shell.member = member
            member.shell = shell

    def crash(self, *names):
        for name in names or list(self.members):
            member = self.members.pop(name)
            if member.store.image:
                member.store.image.close()
            member.shell.folder.close()

    def stop(self):
        for name in list(self.members):
            (member := self.members.pop(name)).close()
            if member.raft.log.roster.voters == [name]:
                keep_checkpoint(self.folder_of(name))

    def work(self):
        while sum(member.work() for member in self.members.values()) or self.chores:
            for _ in range(len(self.chores)):
                shell, chore, arguments = self.chores.popleft()
                if shell.member is self.members.get(shell.name):
                    chore(*arguments)

    def tick(self):
        self.clock.now_s += STEP_S
        for member in self.members.values():
            member.tick()
        self.work()

    def run(self, seconds):
        for _ in range(seconds):
            for node in self.nodes.values():
                node.do_chores()
                node.beat()
            for _ in range(round(1 / STEP_S)):
                self.tick()

    def run_until(self, condition):
        for _ in range(PATIENCE_STEPS):
            if condition():
                return
            self.tick()
        raise AssertionError([member.state() for member in self.members.values()])

    def ask(self, request, request_id=""):
        """Through elections, as a client would."""
        request_id, replies = request_id or f"id-{self.random.random()}", []
        for _ in range(PATIENCE_STEPS):
            self.run_until(lambda: self.active)
            self.active.submit(Call(request, request_id, replies.append))
            self.work()
            self.run_until(lambda: replies)
            if not isinstance(reply := replies.pop(), TryAgain):
                break
            self.tick()
        if isinstance(reply, Exception):
            raise reply
        return msgspec.msgpack.decode(msgspec.msgpack.encode(reply), type=reply_type(type(request)))

    def is_whole(self):
        """Whether every member votes, has a database, and has applied all."""
        return self.active and all(
            (seat := self.active.raft.log.roster.seat(name))
            and (seat.votes, seat.id) == (True, member.raft.log.promises.id)
            and (member is self.active or self.active.raft.followers[name].is_caught_up)
            and member.store.image
            and member.store.image.position == self.active.raft.log.last
            for name, member in self.members.items()
        )

    def compare(self):
        """Have a checkpoint made, and wait until whatever it shows is mended."""
        self.ask(TakeCheckpoint())
        for _ in range(10):  # The digests go to the leader, and its verdict comes back.
            self.tick()
        self.run_until(self.is_whole)

    def make_active(self, name):
        self.run_until(self.is_whole)
        self.ask(HandOver(name))


class _Shell:
    def __init__(self, cluster, name, folder):
        self.cluster, self.name, self.folder = cluster, name, folder
        self.member = None

    def send(self, name, request):
        self.cluster.chores.append((self, self._send, (name, request)))

    def copy_image(self, name):
        self.cluster.chores.append((self, self._copy_image, (name,)))

    def make_checkpoint(self):
        pinned = pin_database(self.folder.image_path)
        self.cluster.chores.append((self, self._make_checkpoint, (pinned,)))

    def _send(self, name, request):
        try:
            reply = self.cluster.members[name].receive(request)
        except (KeyError, TryAgain):
            reply = None
        self.member.take_reply(name, request, reply)

    def _copy_image(self, name):
        if (peer := self.cluster.members.get(name)) is None:
            return self.member.take_copy(succeeded=False)
        try:
            with closing(pin_database(peer.shell.folder.image_path)) as pinned:
                copy_database(pinned, self.folder.copy_path)
            check_database(self.folder.copy_path, self.cluster.settings.cluster_id)
        except (OSError, apsw.Error) as error:
            peer.take_fault(error)
            return self.member.take_copy(succeeded=False)
        return self.member.take_copy(succeeded=True)

    def _make_checkpoint(self, pinned):
        try:
            outcome = make_checkpoint(pinned, self.folder.path)[1]
        except (OSError, apsw.Error) as error:
            outcome = error
        self.member.take_digest(outcome)
