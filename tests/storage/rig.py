"""A cluster with faults to switch, and the questions that the storage tests ask of it."""

import random
from concurrent.futures import ThreadPoolExecutor

from dfslab.faults.network import FaultyNetwork
from dfslab.faults.state import Switchboard
from dfswire.events import ReplicaPlaced
from dfswire.messages.admin import GetReport, ReadEvents
from dfswire.replicas.layout import data_file, parse_replica_name
from dfswire.text import KIB
from mrclient import connect
from tests.support.clusters import wait_until

CHUNK_BYTES = 256 * KIB


def content(size, seed=0):
    return random.Random(seed).randbytes(size)


def in_background(function, *arguments):
    thread = ThreadPoolExecutor(1)
    future = thread.submit(function, *arguments)
    thread.shutdown(wait=False)
    return future


class Rig:
    def __init__(self, cluster):
        self.cluster, self.home, self.dfs = cluster, cluster.home, cluster.dfs
        self.faults = Switchboard(cluster.home.folder)
        self.fs = connect(cluster.home.folder, network=FaultyNetwork(self.faults))
        self.nodes = [node.name for node in cluster.home.settings.nodes]

    def put(self, path, size=CHUNK_BYTES, **options):
        data = content(size, seed=f"{path} {size}")
        with self.fs.open(path, "wb", **options) as file:
            file.write(data)
        return data

    def read(self, path):
        with self.fs.open(path, "rb") as file:
            return file.read()

    def read_afresh(self, path):
        """As a client that has yet to find fault with any node."""
        with connect(self.home.folder) as fs, fs.open(path, "rb") as file:
            return file.read()

    def report(self):
        return self.fs.ask(GetReport())

    def node(self, name):
        return next(node for node in self.report().nodes if node.name == name)

    def events(self, kind, daemon="namenode"):
        log = []
        while page := self.fs.caller.ask(daemon, ReadEvents(log[-1].number if log else 0)):
            log += page
        return [entry.event for entry in log if isinstance(entry.event, kind)]

    def first_pipeline(self, path):
        """Waits until a chunk of the file has been placed."""
        placed = wait_until(lambda: [e for e in self.events(ReplicaPlaced) if e.path == path])
        return [e.node for e in placed if (e.chunk, e.stamp) == (placed[0].chunk, 1)]

    def file_of(self, node, replica):
        return data_file(self.home.folder_of(node), replica)

    def on_disk(self, *nodes):
        """Which nodes have a file for each replica, whatever the NameNode thinks."""
        found = {}
        for node in nodes or self.nodes:
            for file in self.home.folder_of(node).glob("replicas/*"):
                if replica := parse_replica_name(file.name):
                    found.setdefault(replica, set()).add(node)
        return found

    def settle(self, *paths, copies=3, without=()):
        """Wait until these files, and nothing else, have just their copies, on two racks."""
        nodes = [node for node in self.nodes if node not in without]

        def settled():
            chunks = [chunk for path in paths for chunk in self.fs.chunks(path)]
            good = {
                c.replica: {h.node.name for h in c.holders if h.state == "good"} for c in chunks
            }
            report = self.report()
            return (
                good == self.on_disk(*nodes)
                and all(len(names) == copies for names in good.values())
                and all(
                    len({name[:2] for name in names}) >= min(2, copies) for names in good.values()
                )
                and not (report.pending_orders or report.chunks_to_repair)
            )

        wait_until(settled)

    def intercept(self, kind, before=lambda request: None, after=lambda reply: None):
        """Act at an exact point of the client's conversation with the NameNode."""
        ask = self.fs.caller.ask

        def asking(daemon, request, **options):
            if not isinstance(request, kind):
                return ask(daemon, request, **options)
            before(request)
            reply = ask(daemon, request, **options)
            after(reply)
            return reply

        self.fs.caller.ask = asking


def holders(chunk):
    return [holder.node.name for holder in chunk.holders]
