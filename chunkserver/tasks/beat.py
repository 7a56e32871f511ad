"""The chunkserver's side of the conversation that `dfswire.messages.workers` describes."""

from itertools import count

from chunkserver.tasks.slots import Slots
from dfswire.cluster.home import SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages.workers import WorkerBeat
from dfswire.rpc.client import Caller
from dfswire.topology import Peer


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
