"""`/metrics`, read afresh at each scrape. What cannot be known just then is left out, never 0."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import get_args

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dfslab.web.routes import VISITOR
from dfslab.web.views.namenodes import namenodes_of
from dfslab.web.views.source import ClusterSource, LiveSource
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.messages.admin import ClusterReport, GetReport, Liveness
from dfswire.messages.jobs import JobState, ListJobs
from dfswire.messages.workers import GetSlots

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_OF_CLUSTER = {
    "chunks": "Chunks in the metadata",
    "missing_chunks": "Chunks that the nodes which are not dead cannot supply",
    "exposed_chunks": "Chunks with too few replicas, or all on one rack",
    "degraded_chunks": "Those of the exposed that are coded, and lack a fragment",
    "one_rack_chunks": "Chunks with all their replicas on one rack, since no other can take one",
    "chunks_to_repair": "Chunks that wait for a copy, a trim or a verdict",
    "damaged_replicas": "Replicas that fail their checksums",
    "open_writes": "Files being written",
    "pending_orders": "Copies, checks and deletions that are not yet done",
}
_OF_DISK = {
    "replicas": "Replicas and fragments on the node",
    "used_bytes": "What the node's replicas and fragments take",
    "free_bytes": "What more replicas may take; nodes can share a disk",
}


def routes() -> list[web.RouteDef]:
    return [web.get("/metrics", _answer)]


async def _answer(http: web.Request) -> web.Response:
    visitor, registry = VISITOR.get(), CollectorRegistry()
    registry.register(_ClusterCollector(LiveSource(visitor.fs.caller)))
    body = await visitor.in_thread(generate_latest, registry)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})


class _ClusterCollector(Collector):
    def __init__(self, source: ClusterSource) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        up = {NAMENODE: 0, SCHEDULER: 0}
        with suppress(TryAgain, NotRunning):
            yield from _of_report(self._source.ask(NAMENODE, GetReport()))
            up[NAMENODE] = 1
            namenodes = namenodes_of(self._source, has_active=True)
            for role, what in (("active", "the active one"), ("standby", "ready to take over")):
                flags = {each.name: int(each.role == role) for each in namenodes}
                yield _gauges(f"namenode_{role}", f"Whether it is {what}", "namenode", flags)
            states = Counter(job.state for job in self._source.ask(NAMENODE, ListJobs()))
            jobs = {state: states[state] for state in get_args(JobState)}
            yield _gauges("jobs", "Jobs that are remembered", "state", jobs)
        with suppress(TryAgain, NotRunning):
            nodes = self._source.ask(SCHEDULER, GetSlots()).items()
            up[SCHEDULER] = 1
            yield _gauges("node_slots", "Task slots", "node", {n: r.slots for n, r in nodes})
            running = {name: len(report.running) for name, report in nodes}
            yield _gauges("node_running_tasks", "Attempts in the slots", "node", running)
        yield _gauges("up", "Whether an active one of the kind answers", "daemon", up)


def _of_report(report: ClusterReport) -> Iterator[Metric]:
    for field, meaning in _OF_CLUSTER.items():
        yield GaugeMetricFamily(f"minidfs_{field}", meaning, getattr(report, field))
    is_read_only = int(report.safe_mode is not None)
    yield GaugeMetricFamily("minidfs_safe_mode", "Whether the cluster is read-only", is_read_only)
    states = Counter(node.liveness for node in report.nodes)
    yield _gauges("nodes", "Chunkservers", "state", {s: states[s] for s in get_args(Liveness)})
    for field, meaning in _OF_DISK.items():
        family = GaugeMetricFamily(f"minidfs_node_{field}", meaning, labels=["node", "rack"])
        for node in report.nodes:
            if node.liveness != "dead" and node.is_disk_known:
                family.add_metric([node.name, node.rack], getattr(node.disk, field))
        yield family


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"minidfs_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
