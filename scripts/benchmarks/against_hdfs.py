"""The file system against a real HDFS, with three replicas and syncs on both sides."""

import asyncio
import filecmp
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

import aiohttp
import psutil

from scripts.benchmarks import inputs
from scripts.benchmarks.measuring import (
    Bench,
    Result,
    medians_in_turn,
    require,
    seconds,
    seconds_on_warm_memory,
    times_as_fast,
)
from scripts.benchmarks.peers.hadoop import Hadoop, running_hadoop
from scripts.benchmarks.peers.installing import hadoop_additions
from scripts.benchmarks.storage import gibibyte, timed_put

CONNECTIONS = 16
REQUESTS = 8000


def start(bench: Bench) -> Iterator[Result]:
    """From an empty folder to the first put."""
    hadoop_additions()  # So that no install is timed.
    bench.cluster.down()
    file = inputs.save(bench.scratch / "file", [b"first"])

    def theirs() -> float:
        started = time.perf_counter()
        with _running_hdfs(bench) as peer:
            _shell(peer, "-put", file, "/file")
            return time.perf_counter() - started

    yield times_as_fast(
        "Empty folder to first put: speed of HDFS", *medians_in_turn(bench.timed_start, theirs), 5
    )


def copying(bench: Bench) -> Iterator[Result]:
    """`ls`, put and get 1 GiB, and put 2,000 files of 4 KiB."""
    big, small = gibibyte(bench), inputs.small_files(bench.scratch / "small", 2000)
    back, numbers = bench.scratch / "back", count()
    with _running_hdfs(bench) as peer:

        def put_times(source: Path) -> list[float]:
            # HDFS deletes lazily, which would slow whatever came next, so its files stay.
            def theirs() -> float:
                elapsed_s = seconds_on_warm_memory(
                    _shell, peer, "-put", source, f"/{next(numbers)}"
                )
                os.sync()
                return elapsed_s

            return medians_in_turn(lambda: timed_put(bench, source), theirs)

        def checked(elapsed_s: float) -> float:
            require(filecmp.cmp(big, back, shallow=False), "the file comes back the same")
            back.unlink()
            return elapsed_s

        bench.dfs("mkdir", "/folder")
        _shell(peer, "-mkdir", "/folder")
        times = medians_in_turn(
            lambda: seconds(bench.dfs, "ls", "/"), lambda: seconds(_shell, peer, "-ls", "/"), runs=5
        )
        yield times_as_fast("ls: speed of HDFS", *times, 8)
        yield times_as_fast("Put 1 GiB: speed of HDFS", *put_times(big), 3)
        yield times_as_fast("Put 2,000 small files: speed of HDFS", *put_times(small), 8)
        bench.dfs("put", big, "/0")
        times = medians_in_turn(
            lambda: checked(seconds_on_warm_memory(bench.dfs, "get", "/0", back)),
            lambda: checked(seconds_on_warm_memory(_shell, peer, "-get", "/0", back)),
        )
        yield times_as_fast("Get 1 GiB: speed of HDFS", *times, 3)


def webhdfs(bench: Bench) -> Iterator[Result]:
    """mkdir and status over WebHDFS, on 16 connections."""
    credential, rounds = bench.dfs("token").decode().strip(), (count(), count())
    with _running_hdfs(bench) as peer:
        sides = [
            (f"{bench.cluster.home.url_of('web')}/webhdfs/v1", f"delegation={credential}"),
            (f"{peer.web_url}/webhdfs/v1", f"user.name={psutil.Process().username()}"),
        ]
        for what, method, operation in (
            ("mkdir", "PUT", "MKDIRS"),
            ("status", "GET", "GETFILESTATUS"),
        ):

            def timed(side: int, method: str = method, operation: str = operation) -> float:
                root, query = sides[side]
                folder = next(rounds[side]) if method == "PUT" else 0
                urls = (f"{root}/{folder}/{n}?op={operation}&{query}" for n in range(REQUESTS))
                return seconds(asyncio.run, _request_all(method, urls))

            for side in (0, 1, 0, 1):  # Both warm up alike, though it is the JVM that needs it.
                timed(side)
            times = medians_in_turn(lambda: timed(0), lambda: timed(1))
            yield times_as_fast(f"WebHDFS {what}, {REQUESTS:,} times: speed of HDFS", *times, 1.5)


def _running_hdfs(bench: Bench) -> AbstractContextManager[Hadoop]:
    return running_hadoop(bench.scratch / "hdfs", for_timing=True)


def _shell(peer: Hadoop, *arguments: object) -> None:
    finished = peer.run_in_new_jvm("hdfs", "dfs", *arguments)
    require(finished.returncode == 0, f"HDFS's shell succeeds: {finished.stderr.decode()}")


async def _request_all(method: str, urls: Iterator[str]) -> None:
    async def work(session: aiohttp.ClientSession) -> None:
        for url in urls:
            async with session.request(method, url) as response:
                await response.read()

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(work(session) for _ in range(CONNECTIONS)))
