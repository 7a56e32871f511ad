"""What a node's task slots tell the scheduler, and which of its orders they carry out."""

import pytest

from chunkserver.core import SlotsCore
from dfswire.cluster.settings import Timers
from dfswire.errors import Incompatible, Unreachable
from dfswire.messages.tasks import Task, TaskLimits, TaskResult
from dfswire.messages.workers import AttemptStatus, Launch, StepId, WorkerOrders
from dfswire.topology import Peer

STEP = StepId("job", 0)
LAUNCH = Launch("a1", Task("job", 0, "map", 0, 1), "python", "3.11", TaskLimits(), True)
RESULT = TaskResult({})
ENDED = (AttemptStatus("a1", 1, RESULT),)


@pytest.fixture
def core():
    """It is running the attempt `a1`."""
    core = SlotsCore(Peer("r1n1", "", "r1"), boot=1, slots=1, timers=Timers(heartbeat_s=3))
    assert answer(core, WorkerOrders((LAUNCH,)))[0].launch == (LAUNCH,)
    return core


def answer(core, reply):
    return core.take_reply(core.next_request(), reply)


def test_an_end_is_repeated_until_it_is_heard(core):
    core.note_progress("a1", 0.5)
    assert core.next_request().attempts == (AttemptStatus("a1", 0.5),)
    core.note_end("a1", RESULT)
    answer(core, Unreachable(""))
    assert core.next_request().attempts == ENDED
    answer(core, WorkerOrders())
    assert core.next_request().attempts == ()


def test_an_attempt_that_ends_while_a_beat_is_on_its_way_is_reported_and_not_killed(core):
    assert answer(core, WorkerOrders(kill=("a1", "unknown")))[0].kill == ("a1",)
    beat = core.next_request()
    core.note_end("a1", RESULT)
    assert core.take_reply(beat, WorkerOrders(kill=("a1",)))[0].kill == ()
    assert core.next_request().attempts == ENDED


def test_a_steps_files_go_only_on_order_and_when_no_attempt_uses_them(core):
    assert answer(core, WorkerOrders(clean=(STEP,)))[0].clean == ()
    core.note_end("a1", RESULT)
    assert answer(core, WorkerOrders())[0].clean == ()
    assert core.next_request().steps == (STEP,)
    assert answer(core, WorkerOrders(clean=(STEP,)))[0].clean == (STEP,)
    assert core.next_request().steps == ()


def test_it_beats_sooner_when_busy_and_soonest_when_unanswered(core):
    assert answer(core, WorkerOrders())[1] == 1
    core.note_end("a1", RESULT)
    assert answer(core, Unreachable(""))[1] == 0.3
    assert answer(core, WorkerOrders())[1] == 3


def test_a_refusal_ends_the_node(core):
    with pytest.raises(Incompatible):
        answer(core, Incompatible("another protocol"))
