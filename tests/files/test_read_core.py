"""The decisions of a read, with no I/O: the holders are byte strings, and time is virtual."""

from random import Random

import pytest

from dfswire.clock import Pause
from dfswire.cluster.settings import Timers
from dfswire.errors import Damaged, DataUnavailable, Unreachable
from dfswire.messages.chunks import Holder, LocatedChunk, ReplicaId
from dfswire.messages.files import FileStatus, LocateChunks, OpenedFile
from dfswire.replicas.checksums import SEGMENT_BYTES, chunk_digest, segment_checksums
from dfswire.replicas.read_core import AskToCheck, Fetch, FileReadCore, ReadCore
from dfswire.topology import Peer
from tests.support.clock import FakeClock

TIMERS = Timers()
DATA = Random(1).randbytes(3 * SEGMENT_BYTES + 100)
CHECKSUMS = segment_checksums(DATA)
SOUND = DATA, CHECKSUMS
FILE = FileStatus("/f", 1, False, len(DATA), 3, len(DATA), 0, "student", 0o644)


def rotten(*segments):
    data = bytearray(DATA)
    for segment in segments:
        data[segment * SEGMENT_BYTES] ^= 1
    return data, CHECKSUMS


def located(nodes, state="good"):
    holders = tuple(Holder(Peer(node, ""), state) for node in nodes)
    return LocatedChunk(ReplicaId(1, 1), 0, len(DATA), chunk_digest(CHECKSUMS), holders)


class World:
    """A node has its bytes and checksums, or None if it is silent."""

    def __init__(self, **replicas):
        self.replicas, self.clock = replicas, FakeClock()
        self.core = ReadCore("client", TIMERS, self.clock)
        self.location = located(replicas)
        self.fetches, self.checks, self.lookups = [], [], 0

    def read(self, known=None, position=0, size=FILE.size):
        buffer = memoryview(bytearray(size))
        file = FileReadCore(self.core, OpenedFile(FILE, [known or self.location]))
        steps = file.read(buffer, position)
        resume, answer = steps.send, None
        while True:
            try:
                instruction = resume(answer)
            except StopIteration as end:
                return bytes(buffer[: end.value])
            answer = self.answer(instruction)
            resume = steps.throw if isinstance(answer, OSError) else steps.send

    def answer(self, instruction):
        match instruction:
            case Fetch(node, _, offset, buffer, timeout_s):
                self.fetches.append((node.name, offset // SEGMENT_BYTES))
                if self.replicas[node.name] is None:
                    self.clock.now_s += timeout_s
                    return Unreachable(f"{node.name} does not answer")
                data, checksums = self.replicas[node.name]
                if offset + len(buffer) > len(data):
                    return Damaged("it is too short")
                buffer[:] = data[offset : offset + len(buffer)]
                return checksums
            case AskToCheck(node):
                self.checks.append(node.name)
                return Unreachable("a read does not depend on the check")
            case LocateChunks():
                self.lookups += 1
                return [self.location]
            case Pause(seconds):
                self.clock.now_s += seconds
        return None


def test_a_sound_first_holder_is_all_that_a_read_needs():
    world = World(a=SOUND, b=SOUND)
    assert world.read() == DATA
    assert (world.fetches, world.checks, world.lookups) == ([("a", 0)], [], 0)


def test_the_next_holder_carries_on_from_the_bad_segment_and_the_first_is_asked_to_check():
    world = World(a=rotten(2), b=SOUND)
    assert world.read() == DATA
    assert (world.fetches, world.checks) == ([("a", 0), ("b", 2)], ["a"])


def test_other_bytes_with_checksums_to_match_fail_the_digest():
    other = bytes(len(DATA))
    world = World(a=(other, segment_checksums(other)), b=SOUND)
    assert world.read() == DATA and world.checks == ["a"]


@pytest.mark.parametrize("second", [rotten(0, 2), (rotten(0)[0][: 2 * SEGMENT_BYTES], CHECKSUMS)])
def test_a_chunk_with_no_sound_replica_is_pieced_together(second):
    world = World(a=rotten(1), b=second)
    assert world.read() == DATA
    assert (world.checks, world.lookups) == (["a", "b"], 0)


def test_a_part_of_a_segment_is_verified_with_the_rest_of_it():
    world, start = World(a=rotten(1), b=SOUND), SEGMENT_BYTES + 5
    assert world.read(position=start, size=10) == DATA[start : start + 10]
    assert world.fetches == [("a", 1), ("b", 1)]


def test_a_silent_holder_is_soon_left_and_for_a_while_comes_last():
    world = World(a=None, b=SOUND)
    assert world.read() == world.read() == DATA
    assert world.clock.now_s == TIMERS.stale_s and not world.checks
    world.clock.now_s += TIMERS.retry_s
    world.read()
    assert [node for node, _ in world.fetches] == ["a", "b", "b", "a", "b"]


def test_replicas_that_have_moved_are_found_by_asking_the_namenode_again():
    world = World(a=None, b=SOUND)
    assert world.read(known=located("a")) == DATA and world.lookups == 1
    assert world.clock.now_s == TIMERS.stall_s  # The last holder gets the longer wait.


def test_a_reader_keeps_asking_for_a_while_if_no_holder_is_known():
    world = World()
    with pytest.raises(DataUnavailable, match=r"/f: cannot read chunk .*: no node holds it"):
        world.read()
    assert TIMERS.stale_s <= world.clock.now_s < TIMERS.stale_s + 1


@pytest.mark.parametrize(("state", "why"), [("dead", "a is dead"), ("damaged", "is corrupt")])
def test_a_reader_gives_up_at_once_when_the_namenode_knows_that_all_is_lost(state, why):
    world = World(a=rotten(0))
    world.location = located("a", state)
    with pytest.raises(DataUnavailable, match=why):
        world.read()
    assert (world.lookups, world.clock.now_s) == (1, 0)
    assert bool(world.fetches) == (state == "damaged")
