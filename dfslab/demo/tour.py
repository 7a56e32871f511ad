"""The demo itself. It uses only what any program could."""

import csv
import json
import time
from collections.abc import Callable, Iterator

from dfslab.demo.mean_delay import MeanDelay
from dfslab.local.cluster import temporary_cluster
from dfslab.samples import open_airlines, open_flights
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.cluster.settings import NodeSettings
from dfswire.messages.chunks import LocatedChunk, chunk_name
from dfswire.text import KIB, count_of, format_size
from mrclient.files.filesystem import FileSystem, connect
from mrclient.jobs.program import program_of
from mrclient.submit.cluster import run_on_cluster
from mrclient.submit.inputs import Dfs
from mrclient.submit.progress import ProgressDisplay, summarize

PATH = "/flights.csv"
CHUNK_BYTES = 512 * KIB


def tour(show: Callable[[str], None]) -> None:
    show("1. Start a temporary cluster")
    started = time.monotonic()
    with temporary_cluster() as cluster, connect(cluster.home.folder) as fs:
        nodes = cluster.home.settings.nodes
        racks = len({node.rack for node in nodes})
        namenodes = count_of(len(cluster.select(NAMENODE)), "NameNode")
        schedulers = count_of(len(cluster.select(SCHEDULER)), "scheduler")
        show(
            f"   {namenodes}, {schedulers} and {len(nodes)} chunkservers on {racks} racks,\n"
            f"   each a process, up in {time.monotonic() - started:.1f} s."
        )
        show(f"\n2. Put all flights from New York in 2013, in chunks of {format_size(CHUNK_BYTES)}")
        with open_flights() as flights, fs.create(PATH, chunk_size=CHUNK_BYTES) as file:
            file.write_from(flights)
        show("\n".join(_replica_grid(fs.chunks(PATH), nodes)))
        show("\n3. Run a job: mean arrival delay for each carrier, in minutes")
        show("\n".join(_run_job(fs)))
    show("\nThe cluster is gone. For one that lasts, run `dfs cluster up`.")


def _replica_grid(chunks: list[LocatedChunk], nodes: tuple[NodeSettings, ...]) -> Iterator[str]:
    yield f"   {'chunk':<14}{'size':>9}   replicas (rack/node)"
    for chunk in chunks:
        holders = {holder.node.name for holder in chunk.holders}
        cells = (f"{n.rack}/{n.name}" if n.name in holders else "." for n in nodes)
        name, size = chunk_name(chunk.replica.chunk), format_size(chunk.size)
        yield f"   {name:<14}{size:>9}   " + " ".join(f"{cell:^8}" for cell in cells).rstrip()
    spread = sum(len({holder.node.rack for holder in chunk.holders}) > 1 for chunk in chunks)
    yield f"   {spread} of {len(chunks)} chunks would survive the loss of any one rack."


def _run_job(fs: FileSystem) -> Iterator[str]:
    program = program_of(MeanDelay([]))
    with (
        ProgressDisplay() as display,
        run_on_cluster(program, [f"dfs://{PATH}"], None, display, Dfs(fs)) as finished,
        finished.parts[0]() as output,
    ):
        means = [[json.loads(field) for field in line.split(b"\t")] for line in output]
    names = dict(csv.reader(line.decode() for line in open_airlines()))
    for carrier, minutes in sorted(means, key=lambda pair: pair[1]):
        yield f"   {carrier}  {names[carrier]:<28}{minutes:>11.6f}"
    yield ""
    yield from (f" {line}" for line in summarize(finished.report))
