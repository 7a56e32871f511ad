"""The NameNode's side of the conversation that `dfswire.messages.nodes` describes."""

from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import cast

from dfswire.errors import BadRequest, Incompatible, Superseded
from dfswire.events import CopyEnded, EventLog
from dfswire.limits import PAGE_ITEMS
from dfswire.messages import nodes
from namenode.chunks.catalog import Catalog
from namenode.chunks.replicas import Locations
from namenode.nodes.membership import Membership, Node, Session
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import Trimmer
from namenode.repair.monitor import Monitor
from namenode.reports.chunk_reports import ChunkReports
from namenode.reports.safemode import SafeModeSwitch


@dataclass
class Heartbeats:
    """The handlers of registrations and heartbeats: news is applied, and orders go back."""

    _cluster_id: str
    _catalog: Catalog
    _locations: Locations
    _members: Membership
    _orders: OrderBook
    _reports: ChunkReports
    _monitor: Monitor
    _trimmer: Trimmer
    _safe_mode: SafeModeSwitch
    _events: EventLog
    _random: Random

    def register(self, request: nodes.RegisterNode) -> int:
        name = request.node.name
        if request.cluster_id != self._cluster_id:
            raise Incompatible(
                f"{name} belongs to another cluster ({request.cluster_id}, not {self._cluster_id})"
            )
        session = Session(self._random.getrandbits(63), request.boot)
        self._members.admit(request.node, request.folder, session)
        self._monitor.recheck(self._orders.cancel_all(name))
        if self._reports.unknown.any_on(name):
            self._safe_mode.await_reports()  # Or it would lapse until they are reported again.
        self._reports.forget_node(name)
        return session.number

    def beat(self, request: nodes.Heartbeat) -> nodes.Orders:
        node = self._members.get(request.node)
        if node is None or node.session is None or node.session.number != request.session:
            raise Superseded(f"{request.node} has no such session, and must register again")
        session = node.session
        if request.sequence <= session.last_sequence:
            return nodes.Orders()  # It was delayed or doubled, and a later one has overtaken it.
        overfull = sum(map(nodes.items_in, request.news[:-1])) >= PAGE_ITEMS
        if request.first_news > session.news_applied or overfull:
            raise BadRequest("news must come in order, a page at a time")
        session.last_sequence = request.sequence
        self._members.heard_from(node, request.disk)
        self._orders.note_received(node.name, request.last_order)
        if news := request.news[session.news_applied - request.first_news :]:
            session.news_applied += len(news)
            self._apply(node, session, news)
            self._safe_mode.review()
            if not self._safe_mode.starting:
                self._monitor.work()  # So that a node which has finished its copies gets more.
        may_delete = self._safe_mode.current() is None
        still_wanted = self._monitor.still_wanted
        return nodes.Orders(
            self._orders.deliver(node.name, request.last_order, may_delete, still_wanted)
        )

    def give_up_on_silent_nodes(self) -> None:
        for node in self._members.judge_silence():
            self._monitor.recheck(self._orders.cancel_all(node.name))
            self._monitor.recheck(self._locations.chunks_on(node.name))

    def _apply(self, node: Node, session: Session, news: list[nodes.News]) -> None:
        for kind, items in groupby(news, type):
            if kind is nodes.ReplicaStored:  # A run of them shares one look at the catalog.
                self._reports.accept(node.name, cast(list[nodes.ReplicaStored], list(items)))
                continue
            for item in items:
                match item:
                    case nodes.ReplicaBatch():
                        self._reports.accept_batch(node.name, item)
                    case nodes.ReportComplete():
                        self._members.note_report_complete(session)
                        self._reports.note_losses(node.name)
                    case nodes.OrderDone(number, error):
                        if order := self._orders.complete(node.name, number):
                            self._order_done(node, order, error)

    def _order_done(self, node: Node, order: nodes.Order, error: str) -> None:
        chunk_id = order.replica.chunk
        if isinstance(order, nodes.CopyChunk):
            self._events.emit(
                CopyEnded(chunk_id, node.name, order.chunk.size, error, order.replica.index)
            )
        chunk = self._catalog.get(chunk_id)
        if chunk and chunk.stamp == order.replica.stamp:
            match order:
                case nodes.CopyChunk() if error:
                    self._monitor.copy_failed(chunk_id)
                    return
                case nodes.CopyChunk():
                    pass  # The new replica has arrived as news, like any other.
                case nodes.VerifyReplica() if error:
                    self._reports.mark_damaged(order.replica, node.name, error)
                case nodes.VerifyReplica():
                    self._trimmer.note_confirmed(order.replica, node)
                case _:
                    self._locations.remove(order.replica, node.name)
        self._monitor.recheck([chunk_id])
