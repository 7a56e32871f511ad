"""Jobs, and an idle cluster, against a real Hadoop with YARN. Each side reads its own DFS."""

import os
import re
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import psutil

from dfslab.samples import sample
from dfswire.text import MIB
from scripts.benchmarks import inputs
from scripts.benchmarks.against_engines import stored
from scripts.benchmarks.measuring import (
    DFS,
    Bench,
    Result,
    at_most,
    medians_in_turn,
    require,
    seconds,
    seconds_on_warm_memory,
    times_as_fast,
)
from scripts.benchmarks.peers.hadoop import Hadoop, running_hadoop
from scripts.benchmarks.peers.installing import PROGRAMS, peers_python

IDLE_S = 60
"""The scrubbers work in bursts, which a shorter time would catch or miss by chance."""
MAPPER, REDUCER = PROGRAMS / "streaming_mapper.py", PROGRAMS / "streaming_reducer.py"
THREE_STEPS = PROGRAMS / "three_steps_mrjob.py"
OUR_HADOOP = sys.executable, "-P", "-m", "dfscli.hadoop", "hadoop"
"""What `dfs env` provides as `hadoop`."""
TERASORT_TUNING = (
    *("-D", "mapreduce.terasort.output.replication=3"),  # As minidfs does. Its default is 1.
    *("-D", f"mapreduce.input.fileinputformat.split.minsize={256 * MIB}"),  # Fewer JVMs start.
)


def yarn(bench: Bench) -> Iterator[Result]:
    """Idling with 500 MB, an mrjob script, a Streaming word count, and TeraSort of 1 GB."""
    with running_hadoop(bench.scratch / "hadoop", yarn=True, for_timing=True) as peer:
        yield from idle(bench, peer)  # First, since jobs make Hadoop's heaps grow.
        bench.run(peer.home / "bin/hadoop", "jar", peer.examples_jar, "pi", 1, 1)  # To warm it up.
        yield from three_steps(bench, peer)
        yield from streaming(bench, peer)
        yield from terasort(bench, peer)


def idle(bench: Bench, peer: Hadoop, size: int = 500_000_000) -> Iterator[Result]:
    _store_on_both(bench, peer, "held", inputs.noise(size))
    time.sleep(bench.cluster.home.timers.stale_s)  # The NameNodes save what the put changed.
    ours, theirs = bench.processes(), [psutil.Process(daemon.pid) for daemon in peer.daemons]
    before_s = _processor_s(ours)
    time.sleep(IDLE_S)
    busy_share = (_processor_s(ours) - before_s) / IDLE_S
    our_mib, their_mib = _memory_mib(ours), _memory_mib(theirs)
    measured = f"{our_mib / their_mib:.2f} ({our_mib:.0f} MiB against {their_mib:.0f} MiB)"
    yield Result("Idle: share of Hadoop's memory", measured, "<= 0.25", 4 * our_mib <= their_mib)
    yield at_most(f"Idle: share of a core, of {len(ours)} processes", 100 * busy_share, "%", 3)


def three_steps(bench: Bench, peer: Hadoop) -> Iterator[Result]:
    _store_on_both(bench, peer, "bible", sample("text"))
    python, answers = peers_python(), set()
    # mrjob is installed where the tasks run, so it need not ship itself.
    options = "--no-conf", "-r", "hadoop", "--python-bin", python, "--no-bootstrap-mrjob"

    def timed(*command: object, **environment: str) -> float:
        return seconds(lambda: answers.add(bench.run(*command, **environment)))

    times = medians_in_turn(
        lambda: timed(DFS, "run", THREE_STEPS, "dfs:///bible"),
        lambda: timed(python, THREE_STEPS, *options, "hdfs:///bible", HADOOP_HOME=str(peer.home)),
    )
    require(len(answers) == 1 and all(answers), "both agree")
    yield times_as_fast("Three steps: speed of mrjob on Hadoop", *times, 10)


def streaming(bench: Bench, peer: Hadoop, size: int = 70_000_000) -> Iterator[Result]:
    text, runs = _store_on_both(bench, peer, "text", inputs.text(size)), count()
    python, hadoop = sys.executable, peer.home / "bin/hadoop"
    pipeline = '"$0" "$1" < "$3" | LC_ALL=C sort | "$0" "$2" > counts'

    def job(*hadoop: object) -> float:
        return seconds(
            bench.run,
            *(*hadoop, "jar", peer.streaming_jar, "-files", f"{MAPPER},{REDUCER}"),
            *("-mapper", f"{python} {MAPPER.name}", "-reducer", f"{python} {REDUCER.name}"),
            *("-input", "/text", "-output", f"/counts-{next(runs)}"),
        )

    ours_s, hadoop_s, pipeline_s = medians_in_turn(
        lambda: job(*OUR_HADOOP),
        lambda: job(hadoop),
        lambda: seconds(bench.run, "bash", "-c", pipeline, python, MAPPER, REDUCER, text),
    )
    ours = bench.dfs("cat", "/counts-0/part-*")
    theirs = bench.run(hadoop, "fs", "-cat", "/counts-1/part-*")
    require(ours == theirs == (bench.scratch / "counts").read_bytes(), "all three count alike")
    yield times_as_fast("Streaming word count: speed of a shell pipeline", ours_s, pipeline_s, 1)
    yield times_as_fast("Streaming word count: speed of Hadoop", ours_s, hadoop_s, 3)


def terasort(bench: Bench, peer: Hadoop, rows: int = 10_000_000) -> Iterator[Result]:
    """Each side makes its own rows, sorts them once with a reducer for each core, and validates."""
    times, reports = [], set()
    for hadoop, tuning in (OUR_HADOOP, ()), ((peer.home / "bin/hadoop",), TERASORT_TUNING):
        example = *hadoop, "jar", peer.examples_jar
        bench.run(*example, "teragen", rows, "/rows")
        os.sync()
        options = "-D", f"mapreduce.job.reduces={os.cpu_count()}", *tuning
        sort = *example, "terasort", *options, "/rows", "/sorted"
        times.append(seconds_on_warm_memory(bench.run, *sort))
        bench.run(*example, "teravalidate", "/sorted", "/report")
        reports.add(bench.run(*hadoop, "fs", "-cat", "/report/part-*"))
    require(len(reports) == 1, "TeraValidate finds the same checksum on both")
    require(bool(re.fullmatch(rb"checksum\t\w+\n", *reports)), "TeraValidate finds no error")
    yield times_as_fast("TeraSort: speed of Hadoop", times[0], times[1], 2)


def _store_on_both(bench: Bench, peer: Hadoop, name: str, pieces: Iterator[bytes]) -> Path:
    path = stored(bench, name, pieces)
    bench.run(peer.home / "bin/hadoop", "fs", "-put", path, f"/{name}")
    return path


def _processor_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _memory_mib(processes: list[psutil.Process]) -> float:
    """By PSS, which divides each shared page among the processes that share it."""
    return float(sum(process.memory_full_info().pss for process in processes)) / MIB
