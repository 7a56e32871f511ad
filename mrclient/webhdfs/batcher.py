"""Sending the quick requests of many connections to the NameNode, a batch at a time.

Each batch costs a round to a majority of the NameNodes, which takes far longer than one request in
it. So the fewer batches, the sooner all are answered.
"""

import asyncio
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

from dfswire.cluster.home import NAMENODE
from dfswire.errors import TryAgain
from dfswire.messages.files import Batchable
from dfswire.rpc.client import Caller, outcomes_of

LONGEST_TURN_S = 1
"""A batch that takes longer is waiting for the NameNode to return. The next need not queue too."""
LINGER_S = 0.003
"""The longest that a batch waits for those who were just answered to ask again."""


class Batcher:
    """Whatever is asked while one batch is away makes up the next. A lone caller never waits."""

    def __init__(self, caller: Caller, threads: Executor) -> None:
        self._caller = caller
        self._threads = threads
        self._waiting: dict[asyncio.Future[Any], Batchable] = {}
        self._sending: asyncio.Task[None] | None = None
        self._expected = 0
        self._all_have_come = asyncio.Event()

    async def ask(self, request: Batchable) -> Any:
        loop = asyncio.get_running_loop()
        self._waiting[answered := loop.create_future()] = request
        self._sending = self._sending or loop.create_task(self._send_all())
        if len(self._waiting) == self._expected:
            self._all_have_come.set()
        outcome = await answered
        if isinstance(outcome, TryAgain):  # It waits alone, so that it holds up no other.
            alone: Any = request
            return await loop.run_in_executor(self._threads, self._caller.ask, NAMENODE, alone)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _send_all(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            away = loop.run_in_executor(self._threads, outcomes_of, self._caller, [*batch.values()])
            away.add_done_callback(partial(_hand_out, list(batch)))
            await asyncio.wait([away], timeout=LONGEST_TURN_S)
            await self._linger_for(len(batch) + len(self._waiting))
        self._sending = None

    async def _linger_for(self, callers: int) -> None:
        """Or busy callers would settle into two groups, each with a batch of its own in turn."""
        self._expected = callers
        self._all_have_come.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_S):
                await self._all_have_come.wait()


def _hand_out(askers: list[asyncio.Future[Any]], sent: asyncio.Future[list[Any]]) -> None:
    for index, answered in enumerate(askers):
        if answered.cancelled():
            continue
        if error := sent.exception():
            answered.set_exception(error)
        else:
            answered.set_result(sent.result()[index])
