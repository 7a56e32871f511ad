"""The threads that carry a member's requests to the others."""

import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NoReturn

from msgspec.structs import replace

from dfswire.errors import DfsError
from dfswire.messages import Request
from dfswire.messages.namenodes import Appended, AppendEdits, RequestVote, Vote
from dfswire.rpc.client import Caller
from dfswire.text import MIB
from namenode.consensus.raft import HEARTBEAT

log = logging.getLogger(__name__)

SLOWEST_BYTES_PER_S = MIB


class Link:
    """The way to one other member. Put a request in `requests`, and `deliver` gets its reply.

    The event loop may wait seconds for a busy disk, and a large edit may take as long to send. The
    other must not take that for death, so a second thread then repeats the last sign of life, for
    as long as `leads` says yes. Raft is made to bear late and doubled requests.
    """

    def __init__(
        self,
        caller: Caller,
        name: str,
        deliver: Callable[[RequestVote | AppendEdits, Vote | Appended | None], object],
        leads: Callable[[], bool],
    ) -> None:
        self.requests: SimpleQueue[RequestVote | AppendEdits] = SimpleQueue()
        self._caller = caller
        self._name = name
        self._deliver = deliver
        self._leads = leads
        self._election_s = caller.home.timers.election_s
        self._sign_of_life: AppendEdits | None = None
        self._answered_s = time.monotonic()
        for duty in (self._carry_for_ever, self._show_life_for_ever):
            threading.Thread(target=duty, name=f"link to {name}", daemon=True).start()

    def _carry_for_ever(self) -> NoReturn:
        while True:
            request = self.requests.get()
            if isinstance(request, AppendEdits):
                self._sign_of_life = replace(request, edits=(), take_over=False)
            self._deliver(request, self._ask(request))

    def _show_life_for_ever(self) -> NoReturn:
        overdue_s = 2 * HEARTBEAT * self._election_s
        while True:
            while (wait_s := self._answered_s + overdue_s - time.monotonic()) > 0:
                time.sleep(wait_s)
            if self._sign_of_life and self._leads():
                self._ask(self._sign_of_life)
            else:
                time.sleep(overdue_s)

    def _ask(self, request: Request[Any]) -> Vote | Appended | None:
        size = sum(len(edit.changes) for edit in getattr(request, "edits", ()))
        timeout_s = 2 * self._election_s + size / SLOWEST_BYTES_PER_S
        reply: Vote | Appended | None = None
        try:
            reply = self._caller.call(self._caller.locate(self._name), request, timeout_s)
        except Exception as error:  # If the thread ended, that member would never be asked again.
            if not isinstance(error, DfsError):
                log.warning("cannot ask %s: %r", self._name, error)
        self._answered_s = time.monotonic()
        return reply
