"""Quick questions and changes from many connections, sent to the NameNode a batch at a time."""

import asyncio
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import filterfalse
from typing import Any

from dfswire.cluster.home import NAMENODE
from dfswire.errors import TryAgain
from dfswire.messages.batch import Batchable
from dfswire.rpc.batching import outcomes_of
from dfswire.rpc.client import Caller


class Batcher:
    """Whatever is asked while one batch is away makes up the next. A lone request goes at once."""

    def __init__(self, caller: Caller, threads: Executor) -> None:
        self._caller = caller
        self._threads = threads
        self._own_thread = ThreadPoolExecutor(1, "batches")
        self._waiting: dict[asyncio.Future[Any], Batchable] = {}
        self._sending: asyncio.Task[None] | None = None

    async def ask(self, request: Batchable) -> Any:
        loop = asyncio.get_running_loop()
        self._waiting[answered := loop.create_future()] = request
        self._sending = self._sending or loop.create_task(self._send_all())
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
            try:
                outcomes = await loop.run_in_executor(
                    self._own_thread, outcomes_of, self._caller, list(batch.values())
                )
            except Exception as error:
                for answered in filterfalse(asyncio.Future.done, batch):
                    answered.set_exception(error)
                continue
            for answered, outcome in zip(batch, outcomes, strict=True):
                if not answered.done():
                    answered.set_result(outcome)
        self._sending = None
