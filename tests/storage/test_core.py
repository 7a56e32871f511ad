"""The chunkserver's core and its real store, with no I/O: the disk is in memory."""

import errno
from typing import get_args

import pytest

from chunkserver.core import GATHER_NEWS_S, Rest
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.pipeline import relay
from dfslab.sim.hosts.chunkserver import boot_core
from dfslab.sim.scenario import Scenario
from dfslab.sim.world.disk import NODE_FOLDER, DiskStep, MemoryDisk, bytes_of, with_a_bit_flipped
from dfswire.errors import DataUnavailable, Incompatible, Superseded, Unreachable
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import (
    ChunkHeader,
    LocatedChunk,
    Receipt,
    ReplicaId,
    WriteHeader,
    WriteOutcome,
)
from dfswire.messages.namenodes import Office
from dfswire.messages.nodes import (
    CopyChunk,
    DeleteReplica,
    OrderDone,
    Orders,
    RegisterNode,
    ReplicaBatch,
    ReplicaStored,
    ReportComplete,
    VerifyReplica,
)
from dfswire.replicas.checksums import segment_checksums
from dfswire.topology import Peer
from tests.support.clock import FakeClock

SETTINGS = Scenario(1).settings()
REPLICA, SIZE = ReplicaId(7, 1), 1000
DATA = bytes_of(SIZE, 42)
COPY = CopyChunk(LocatedChunk(REPLICA, 0, SIZE, b"", ()))
RECEIPT = Receipt("r1n1", 1)


class NextNode:
    """The rest of a pipeline, which ends as it is told to."""

    fault = ""

    def __init__(self, outcome):
        self.outcome, self.got = outcome, b""

    def send(self, data):
        self.got += data

    def finish(self):
        return self.outcome


class Node:
    """A core, for which the test plays the NameNode."""

    def __init__(self):
        self.clock = FakeClock()
        self.disk = MemoryDisk("r1n1", self.clock)
        self.start()

    def start(self):
        self.disk.error, self.disk.before_step = 0, None
        peer = Peer("r1n1", "", "r1")
        self.core = boot_core(peer, 1, SETTINGS, self.clock, self.disk, Inventory())
        self.store = self.core.store

    def answer(self, reply):
        """Returns the request, the orders that were accepted, and the rest."""
        request = self.core.next_request()
        return request, *self.core.take_reply(request, reply)

    def register(self, session=1):
        """Returns the chunk report."""
        assert isinstance(self.answer(session)[0], RegisterNode)
        return self.news()

    def news(self):
        return self.answer(Orders())[0].news

    def give(self, order, number=1):
        _, [accepted], _ = self.answer(Orders({number: order}))
        return accepted

    def receive(self, data=DATA, onward=None):
        header = WriteHeader((ChunkHeader(REPLICA, SIZE, segment_checksums(DATA)),), "ann", ())
        onward = onward or NextNode(WriteOutcome())
        return relay(self.store, RECEIPT, header, lambda chunk: [data], onward)

    def fail_at(self, step, error=errno.EIO, after=0):
        """The disk fails from that step on, once it has let so many such steps pass."""
        passes = iter(range(after))

        def watch(now_at):
            if now_at == step and next(passes, None) is None:
                self.disk.error = error

        self.disk.before_step = watch

    def recover(self):
        self.disk.error, self.disk.before_step = 0, None
        self.store.tend()

    def names(self):
        return [n for f in ("replicas", "incoming") for n in self.disk.names_in(NODE_FOLDER / f)]


@pytest.fixture
def node():
    node = Node()
    node.register()
    return node


def test_it_tries_to_register_ever_less_often_and_stops_if_it_is_refused():
    node = Node()
    rests_s = [node.answer(Unreachable(""))[2].length_s for _ in range(20)]
    assert rests_s == sorted(rests_s) and rests_s[0] < 0.01 and rests_s[-1] == 0.25
    with pytest.raises(Incompatible):
        node.answer(Incompatible("another cluster"))


def test_news_is_repeated_until_it_is_heard(node):
    node.receive()
    lost, _, rest = node.answer(Unreachable(""))
    assert lost.news == [ReplicaStored(REPLICA, SIZE)] and rest == Rest(0.2)
    heard, _, rest = node.answer(Orders())
    assert (heard.first_news, heard.news) == (lost.first_news, lost.news)
    assert heard.sequence == lost.sequence + 1 and rest == Rest(1, GATHER_NEWS_S)
    assert node.news() == []


def test_news_that_arises_while_a_heartbeat_is_on_its_way_is_kept(node):
    beat = node.core.next_request()
    node.receive()
    node.core.take_reply(beat, Orders())
    assert node.news() == [ReplicaStored(REPLICA, SIZE)]


def test_there_is_no_rest_after_a_full_heartbeat(node):
    for chunk in range(PAGE_ITEMS + 1):
        node.store.inventory.record(ReplicaStored(ReplicaId(chunk, 1), 1))
    assert node.answer(Orders())[2] == Rest(0)
    assert len(node.news()) == 1


def test_a_new_session_starts_with_a_report_and_numbers_orders_afresh(node):
    node.receive()
    old = node.give(VerifyReplica(REPLICA), number=9)
    assert node.answer(Superseded(""))[0].last_order == 9
    assert node.register(session=2) == [ReplicaBatch(1, [7], [SIZE]), ReportComplete()]
    node.core.carry_out(old)
    beat = node.core.next_request()
    assert (beat.session, beat.last_order, beat.news) == (2, 0, [])


def test_orders_of_an_earlier_term_are_refused_and_the_node_registers_again(node):
    """A NameNode that was cut off from the others may not know that it has been deposed."""
    node.answer(Orders({}, Office(log=5, term=3)))
    node.receive()
    deposed = Orders({1: DeleteReplica(REPLICA)}, Office(log=5, term=2))
    assert node.core.why_refused(deposed) == "they are of term 2, but term 3 has begun"
    for session in (2, 3):  # A new session does not make it forget.
        _, accepted, rest = node.answer(deposed)
        assert accepted == [] and rest.length_s > 0 and node.store.inventory.get(REPLICA)
        assert isinstance(node.answer(session)[0], RegisterNode)


@pytest.mark.parametrize("office", [Office(5, 3), Office(5, 4), Office(log=6, term=1)])
def test_orders_of_the_same_term_a_later_one_or_a_restored_log_are_obeyed(node, office):
    node.answer(Orders({}, Office(log=5, term=3)))
    _, [accepted], _ = node.answer(Orders({1: COPY}, office))
    assert accepted.order == COPY
    assert node.core.why_refused(Orders({}, Office(office.log, office.term - 1)))


def test_a_new_session_drops_a_waiting_copy_but_not_a_deletion(node):
    copy, deletion = node.give(COPY), node.give(DeleteReplica(ReplicaId(8, 1)), number=2)
    assert node.core.is_still_wanted(copy)
    node.answer(Superseded(""))
    node.register(session=2)
    assert not node.core.is_still_wanted(copy) and node.core.is_still_wanted(deletion)


def test_a_replica_is_not_reported_once_its_deletion_is_accepted(node):
    node.receive()
    node.give(DeleteReplica(REPLICA))
    node.answer(Superseded(""))
    assert node.register(session=2) == [ReportComplete()] and node.disk.has_sound(REPLICA)


def test_a_slow_deletion_spares_a_replica_that_was_copied_here_again(node):
    node.receive()
    deletion = node.give(DeleteReplica(REPLICA))
    node.core.carry_out(node.give(COPY, number=2), [DATA])
    node.core.carry_out(deletion)
    assert node.store.verify(REPLICA) == ""


def test_a_deletion_that_the_disk_refuses_is_done_when_it_recovers(node):
    node.receive()
    node.fail_at("remove")
    node.core.carry_out(node.give(DeleteReplica(REPLICA)))
    assert node.news() == [OrderDone(1, "Input/output error")]
    node.store.tend()
    assert node.disk.has_sound(REPLICA)
    node.recover()
    assert node.names() == []


def test_a_disk_that_hangs_in_a_late_removal_is_reported(node):
    """The removal holds up the disk's own check, which would otherwise notice."""
    faults = []

    def hang():
        node.clock.now_s += 3600
        faults.append(node.store.health.fault)

    node.store.remove_later(hang)
    node.store.tend()
    assert faults == ["it does not answer"]


def test_rot_is_reported_and_remembered_across_a_restart(node):
    node.receive()
    node.disk.rot(REPLICA)
    node.core.carry_out(node.give(VerifyReplica(REPLICA)))
    damage = "segment 0 fails its checksum"
    assert node.news() == [ReplicaStored(REPLICA, SIZE, damage), OrderDone(1, damage)]
    node.start()
    assert "failed a check" in node.register()[0].damage


def test_a_copy_that_cannot_be_read_is_reported_and_leaves_nothing(node):
    def pieces():
        yield DATA
        raise DataUnavailable("no node holds it")

    node.core.carry_out(node.give(COPY), pieces())
    assert node.news() == [OrderDone(1, "no node holds it")] and node.names() == []


def test_a_receipt_goes_up_only_with_those_from_further_on(node):
    theirs, broken = Receipt("r2n1", 5), WriteOutcome((), ("r2n1",), "r2n1 hung up")
    onward = NextNode(WriteOutcome((theirs,)))
    assert node.receive(onward=onward).receipts == (RECEIPT, theirs) and onward.got == DATA
    assert node.receive(onward=NextNode(broken)) == broken


def test_garbled_bytes_are_neither_stored_nor_passed_on(node):
    onward = NextNode(WriteOutcome())
    assert node.receive(with_a_bit_flipped(DATA), onward).suspects == ("ann", "r1n1")
    assert onward.got == b"" and node.names() == []


@pytest.mark.parametrize("after", [0, 1])
@pytest.mark.parametrize("step", get_args(DiskStep))
@pytest.mark.parametrize("is_copy", [False, True])
def test_a_power_cut_at_any_step_keeps_what_was_acknowledged(node, is_copy, step, after):
    """And it never leaves a torn copy, which unlike a new chunk would be taken for sound."""
    node.fail_at(step, after=after)
    if is_copy:
        acknowledged = node.core.carry_out(node.give(COPY), [DATA]) is None
    else:
        acknowledged = bool(node.receive().receipts)
    assert acknowledged == (not node.disk.error)
    node.disk.cut_power()
    node.start()
    if acknowledged or (is_copy and node.store.inventory.get(REPLICA)):
        assert node.store.verify(REPLICA) == ""
    assert node.names() in ([], [f"{REPLICA}.sums", str(REPLICA)])


def test_a_replica_found_at_start_is_made_to_last(node):
    node.fail_at("sync names")
    node.receive()
    node.start()
    node.disk.cut_power()
    assert node.store.verify(REPLICA) == ""


@pytest.mark.parametrize(
    ("error", "step", "is_full"), [(errno.ENOSPC, "sync", True), (errno.EIO, "flush", False)]
)
def test_heartbeats_tell_of_a_disk_that_broke_a_write_until_it_recovers(node, error, step, is_full):
    node.fail_at(step, error)
    assert node.receive().suspects == ("r1n1",)
    node.store.tend()
    disk = node.answer(Orders())[0].disk
    assert (disk.free_bytes == 0, disk.fault == "") == (is_full, is_full)
    node.recover()
    beat = node.core.next_request()
    assert beat.disk.free_bytes and not beat.disk.fault and not beat.news and node.names() == []


def test_heartbeats_tell_of_a_disk_that_hangs(node):
    faults = []

    def hang(step):
        if step == "rename":
            node.clock.now_s += 2 * SETTINGS.timers.stall_s
            faults.append(node.core.next_request().disk.fault)

    node.disk.before_step = hang
    node.receive()
    assert faults == ["", "it does not answer"] and node.core.next_request().disk.fault == ""
