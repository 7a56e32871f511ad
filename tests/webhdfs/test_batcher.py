"""Requests that share a batch each get their own answer."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from msgspec import msgpack

from dfswire.errors import NotFound, NotRunning, TryAgain
from dfswire.messages import Refusal
from dfswire.messages.files import Batch, Remove
from mrclient.webhdfs.batcher import Batcher


class ScriptedCaller:
    def __init__(self):
        self.asked, self.is_running = [], True

    def ask(self, daemon, request):
        self.asked.append(request)
        if not self.is_running:
            raise NotRunning("it is stopped")
        if not isinstance(request, Batch):
            return None
        refusals = {"/missing": Refusal.of(NotFound("no")), "/early": Refusal.of(TryAgain("wait"))}
        return [refusals.get(each.path, msgpack.encode(None)) for each in request.requests]


async def outcomes(batcher, *paths):
    asking = (batcher.ask(Remove(path)) for path in paths)
    return [type(each) for each in await asyncio.gather(*asking, return_exceptions=True)]


def test_they_share_one_round_trip_and_only_one_that_must_wait_is_asked_again():
    caller, paths = ScriptedCaller(), ("/a", "/missing", "/early")
    with ThreadPoolExecutor() as threads:
        found = asyncio.run(outcomes(Batcher(caller, threads), *paths))
    assert found == [type(None), NotFound, type(None)]
    assert caller.asked == [Batch([Remove(path) for path in paths]), Remove("/early")]


def test_neither_a_failed_batch_nor_a_cancelled_request_stops_later_ones():
    async def run(caller, batcher):
        caller.is_running = False
        assert await outcomes(batcher, "/a", "/b") == [NotRunning, NotRunning]
        caller.is_running = True
        cancelled = asyncio.create_task(batcher.ask(Remove("/a")))
        await asyncio.sleep(0)
        cancelled.cancel()
        assert await outcomes(batcher, "/b") == [type(None)]

    with ThreadPoolExecutor() as threads:
        asyncio.run(run(caller := ScriptedCaller(), Batcher(caller, threads)))


def test_a_batch_that_waits_for_the_namenode_does_not_hold_up_the_next(monkeypatch):
    monkeypatch.setattr("mrclient.webhdfs.batcher.LONGEST_TURN_S", 0.01)
    caller, both_are_away = ScriptedCaller(), threading.Barrier(2, timeout=30)
    answer = caller.ask
    caller.ask = lambda *arguments: (both_are_away.wait(), answer(*arguments))[1]

    async def run(batcher):
        first = asyncio.create_task(outcomes(batcher, "/a"))
        while not both_are_away.n_waiting:
            await asyncio.sleep(0)
        return await outcomes(batcher, "/b") + await first

    with ThreadPoolExecutor() as threads:
        assert asyncio.run(run(Batcher(caller, threads))) == [type(None)] * 2


def test_a_batch_waits_for_busy_callers_but_a_lone_caller_never_waits(monkeypatch):
    monkeypatch.setattr("mrclient.webhdfs.batcher.LINGER_S", 3600)
    caller = ScriptedCaller()

    async def late(batcher, path):
        for _ in range(10):
            await asyncio.sleep(0)
        return await outcomes(batcher, path)

    async def run(threads):
        busy, lone = Batcher(caller, threads), Batcher(caller, threads)
        async with asyncio.timeout(30):
            await outcomes(busy, "/a", "/b")
            await asyncio.gather(outcomes(busy, "/a"), late(busy, "/b"))
            for _ in range(2):
                await late(lone, "/c")

    with ThreadPoolExecutor() as threads:
        asyncio.run(run(threads))
    assert [len(batch.requests) for batch in caller.asked] == [2, 2, 1, 1]
