"""Carrying out a plan in as few passes as it allows.

In each round, every barrier whose inputs are in hand is computed, and those that start from the
same tables share one pass over them. So `t["x"] - t["x"].mean()` takes two rounds, and any number
of sums takes one.

A join with a small table is one more step. Any other is a job, whose reducers go on to whatever
follows it. If that depends on the order of the rows, a second job first sorts them back into it.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from graphlib import TopologicalSorter
from typing import NamedTuple

import polars as pl

from dfswire import paths
from mrclient.submit.committer import committer_for
from mrclient.submit.inputs import Dfs, is_local_output
from mrclient.tables.datastore.datastore import Datastore
from mrclient.tables.datastore.opening import SCHEMA_FILE
from mrclient.tables.job.sources import check_run_options
from mrclient.tables.mapreduce import speculating
from mrclient.tables.tall import barriers, matching, passes
from mrclient.tables.tall.barriers import AS_THEY_COME, Description, Histogram, Rows, Value
from mrclient.tables.tall.blocks import size_bytes
from mrclient.tables.tall.combinations import Concat, Join
from mrclient.tables.tall.formats import Parts
from mrclient.tables.tall.matching import JoinSink, Lookup
from mrclient.tables.tall.nodes import (
    Answer,
    Barrier,
    Columns,
    Derived,
    Given,
    Node,
    Operation,
    RowStep,
    Scan,
    union,
)
from mrclient.tables.tall.passes import Branch, JobOptions, Jobs, Pass, Reading, Stored, Table
from mrclient.tables.tall.pruning import files_needed
from mrclient.tables.tall.sinks import RowSink, Sink
from mrclient.tables.tall.sort import Order
from mrclient.tables.tall.steps import ColumnStep
from mrclient.tables.tall.summaries import Measure

SMALL_ROWS = 500_000
"""The most that a join copies to every task."""
MAX_JOIN_REDUCERS = 64

_EVERY_ROW = RowSink(None, AS_THEY_COME, None)
_ONE_PLAN_AT_A_TIME = threading.RLock()
"""An engine may read streams in several threads, and an inline job changes the working folder."""


def compute(targets: Sequence[Barrier], options: JobOptions) -> dict[Node, pl.DataFrame]:
    def work(rounds: _Rounds) -> dict[Node, pl.DataFrame]:
        rounds.finish(targets)
        return {target: rounds.all_rows(target) for target in targets}

    return _carry_out(targets, work, options)


def write(
    table: Node, folder: str, parts: Callable[[], Parts], overwrite: bool, options: JobOptions
) -> str:
    """`parts` is called for each attempt, since a survey may change the table's types."""
    cluster = _cluster_of(table)
    dfs = cluster or _any_cluster([table])
    if is_local_output(folder, by_default=cluster is None):
        folder = paths.LOCAL_SCHEME + paths.local_path(folder)
    else:
        folder = f"dfs://{dfs.fs.resolve(folder)}"
    committer_for(folder, dfs, False, overwrite, [SCHEMA_FILE])  # Refuses before any job runs.
    return _carry_out([table], lambda run: run.write(table, parts(), folder, overwrite), options)


def stream(table: Node) -> Iterator[pl.DataFrame]:
    """The rows of a table whose types are final. Nothing runs until the first are asked for."""
    with ExitStack() as cleanup:
        with _ONE_PLAN_AT_A_TIME:
            work = _Rounds([table], {}, cleanup).last_steps(table)
        for reading, operations in zip(work.readings, work.branches[0].before, strict=True):
            for batch in reading.batches():
                yield from passes.applied(operations, batch)


def _carry_out(
    targets: Sequence[Node], work: "Callable[[_Rounds], Answer]", options: JobOptions
) -> Answer:
    def attempt() -> Answer:
        with ExitStack() as cleanup:
            return work(_Rounds(targets, options, cleanup))

    check_run_options(options.get("maps"), options.get("runner"))
    stores = dict.fromkeys(store for target in targets for store in target.stores)
    return speculating(list(stores), attempt, **options)


class _Route(NamedTuple):
    """One way by which rows reach a node, batch by batch. After a `concat` there are several."""

    start: Node
    """A table in hand, or else a shuffle join or a barrier whose job is yet to run."""
    columns: Columns
    steps: Sequence[Node]
    operations: Sequence[Operation]


class _Rounds:
    """One run of a plan. It holds the tables that have been computed so far."""

    def __init__(self, targets: Sequence[Node], options: JobOptions, cleanup: ExitStack) -> None:
        self._targets = targets
        self._jobs = Jobs(options, _any_cluster(targets), cleanup)
        self._nodes = _inputs_first(targets)
        self._wanted = _wanted_columns(self._nodes, targets)
        self._ordered = _whose_order_matters(self._nodes, targets)
        self._tables: dict[Node, Table] = {}
        """The scans, and the barriers that are finished."""
        self._small_sides: dict[Node, pl.DataFrame | None] = {}
        """For each join so far, the table to broadcast, or None if it takes the shuffle."""
        self._last_passes: dict[Node, Pass] = {}
        for node in self._nodes:
            if isinstance(node, Scan | Given):
                self._tables[node] = node.store if isinstance(node, Scan) else node.frame

    def finish(self, nodes: Sequence[Node]) -> None:
        """Compute every barrier among these nodes, or before them, and decide on every join."""
        needed = _inputs_first(nodes)
        while True:
            in_hand, joins, sharing = self._in_hand(), [], defaultdict(list)
            for node in needed:
                if isinstance(node, Join) and node not in self._small_sides:
                    joins += [node] * (node.other in in_hand)
                elif (
                    node not in in_hand and isinstance(node, Barrier) and in_hand >= {*node.inputs}
                ):
                    # By the table, not its node, since `tall` may be called twice on one datastore.
                    starts = (route.start for route in self._routes_to(node))
                    sharing[tuple(id(self._tables.get(each, each)) for each in starts)].append(node)
            if not (joins or sharing):
                return
            for join in joins:
                self._small_sides[join] = self._if_small(join)
            for ready in () if joins else sharing.values():  # More may be ready after the joins.
                self._run(ready)

    def all_rows(self, barrier: Node) -> pl.DataFrame:
        table = self._tables[barrier]
        assert not isinstance(table, Datastore)
        return pl.concat(table.blocks()) if isinstance(table, Stored) else table

    def write(self, node: Node, parts: Parts, folder: str, overwrite: bool) -> str:
        """The rows go from tasks to files: the reducers of a last barrier or join write them."""
        last, sides = node, list[Node]()
        while isinstance(last, RowStep):
            last, sides = last.parent, [*sides, *last.sides]
        # These have rows even if their table has none, when no reducer would be called.
        is_fused = isinstance(last, Barrier) and not isinstance(last, Histogram | Description)
        self.finish([*(last.inputs if is_fused else [last]), *sides])
        routes, output = self._routes(node, None), parts.output(folder, overwrite)
        if self._ends_in_reducers(routes):
            work = self._last_pass(routes[0].start).then(routes[0].operations)
            return self._jobs.write(work, parts, output, in_maps=False)
        return self._jobs.write(self._pass([routes], [_EVERY_ROW]), parts, output, in_maps=True)

    def last_steps(self, node: Node) -> Pass:
        """Run all the jobs that a table needs, and give what is then left to do to each batch."""
        self.finish([node])
        return self._pass([self._routes(node, None)], [_EVERY_ROW])

    def _in_hand(self) -> set[Node]:
        """The nodes whose rows a pass could now be made to give."""
        found: set[Node] = set()
        for node in self._nodes:
            waits = isinstance(node, Barrier | Join) and node not in self._small_sides
            if node in self._tables or (not waits and found >= {*node.inputs}):
                found.add(node)
        return found

    def _run(self, ready: list[Barrier]) -> None:
        """Compute barriers that start from the same tables."""
        for each in ready:
            if isinstance(each, Rows) and each.is_large_sort and each not in self._targets:
                self._tables[each] = self._jobs.store(self._last_pass(each))
        if all(map(_is_head, ready)):
            for each in ready:
                self._peek(each)
        if not (ready := [each for each in ready if each not in self._tables]):
            return
        routes, sinks = list(map(self._routes_to, ready)), list(map(self._sink, ready))
        if not self._ends_in_reducers(routes[0]):
            outcomes = self._jobs.run(self._pass(routes, sinks))
        elif len(ready) == 1 and _is_every_row(ready[0]):
            work = self._last_pass(routes[0][0].start)
            outcomes = self._jobs.run(work.then(routes[0][0].operations))
        else:
            pairs = zip(routes, sinks, strict=True)
            branches = [Branch([route.operations], sink) for (route,), sink in pairs]
            outcomes = self._jobs.run_after(self._last_pass(routes[0][0].start), branches)
        for barrier, outcome in zip(ready, outcomes, strict=True):
            self._keep(barrier, outcome)

    def _peek(self, head: Barrier) -> None:
        assert isinstance(head, Rows) and head.limit is not None
        routes = self._routes_to(head)
        if all(route.start in self._tables for route in routes):
            blocks = passes.peek(self._pass([routes], [self._sink(head)]), head.limit)
            if blocks is not None:
                self._keep(head, blocks)

    def _keep(self, barrier: Barrier, outcome: passes.Outcome) -> None:
        if isinstance(outcome, Stored):
            self._tables[barrier] = outcome
        else:
            self._tables[barrier] = pl.concat(outcome) if outcome else barrier.empty()

    def _if_small(self, join: Join) -> pl.DataFrame | None:
        """A join's second table, if every task can have a copy."""
        wanted = join.other_reads(self._wanted[join])
        routes = self._routes(join.other, wanted)
        if join.keeps_other or any(route.start not in self._tables for route in routes):
            return None
        readings = self._pass([routes], [_EVERY_ROW]).readings
        if (size := sum(reading.size_bytes for reading in readings)) > passes.SMALL_BYTES:
            steps = (step for route in routes for step in route.steps)
            has_every_row = all(isinstance(step, ColumnStep | Concat) for step in steps)
            if has_every_row and size > 2 * passes.SMALL_BYTES:
                return None
            count = self._aside(Value(join.other, Measure("count", "count", None)), None)
            if sum(self.all_rows(count)["count"]) > SMALL_ROWS:
                return None
        # One row too many is enough to tell that it is not small.
        rows = self._tables.pop(self._aside(Rows(join.other, limit=SMALL_ROWS + 1), wanted))
        if isinstance(rows, pl.DataFrame) and rows.height <= SMALL_ROWS:
            return rows if size_bytes(rows) <= passes.SMALL_BYTES else None
        return None

    def _aside(self, barrier: Barrier, wanted: Columns) -> Barrier:
        """Compute a barrier that is not in the plan."""
        self._wanted[barrier] = wanted
        self._run([barrier])
        return barrier

    def _ends_in_reducers(self, routes: Sequence[_Route]) -> bool:
        return len(routes) == 1 and routes[0].start not in self._tables

    def _last_pass(self, node: Node) -> Pass:
        """The pass whose reducers give the rows of a barrier or of a shuffle join."""
        if isinstance(node, Barrier):
            return self._pass([self._routes_to(node)], [self._sink(node)])
        assert isinstance(node, Join)
        if node not in self._last_passes:
            self._last_passes[node] = self._shuffle(node)
        return self._last_passes[node]

    def _shuffle(self, join: Join) -> Pass:
        wanted = self._wanted[join]
        right = self._pass([self._routes(join.other, join.other_reads(wanted))], [_EVERY_ROW])
        left = self._pass([self._routes(join.parent, join.reads(wanted))], [_EVERY_ROW])
        left_bytes, right_bytes = (sum(r.size_bytes for r in e.readings) for e in (left, right))
        # In memory, rows take up to twice as much as in a file.
        fitting = max(2 * right_bytes // matching.MEMORY_BYTES, left_bytes // barriers.RANGE_BYTES)
        how = join.matching(wanted)
        sink = JoinSink(how, min(fitting + 1, MAX_JOIN_REDUCERS), join in self._ordered)
        before = [
            *([*steps, sink.right_side] for steps in right.branches[0].before),
            *([*steps, how.left_side] for steps in left.branches[0].before),
        ]
        work = Pass([*right.readings, *left.readings], [Branch(before, sink)])
        if not (places := sink.places):
            return work
        pairs = self._jobs.store_compressed(work)
        starts = self._jobs.first_places(work, len(right.readings))
        ranges = min(pairs.size_bytes // barriers.RANGE_BYTES + 1, barriers.MAX_RANGES)
        stride = max(-(-len(starts) // ranges), 1)
        cuts = pl.DataFrame([pl.Series(name, starts[stride::stride], pl.Int64) for name in places])
        in_order = RowSink(None, Order.ascending(*places), None, cuts)
        return Pass(
            [Reading(pairs, None)], [Branch([[]], in_order, [lambda rows: rows.drop(places)])]
        )

    def _pass(self, routes: Sequence[Sequence[_Route]], sinks: Sequence[Sink]) -> Pass:
        """A branch for each sink. Their routes must start from the same tables."""
        readings = [self._reading(sharing) for sharing in zip(*routes, strict=True)]
        pairs = zip(routes, sinks, strict=True)
        return Pass(readings, [Branch([r.operations for r in own], sink) for own, sink in pairs])

    def _reading(self, sharing: Sequence[_Route]) -> Reading:
        start = sharing[0].start
        if start not in self._tables:
            self._tables[start] = self._jobs.store(self._last_pass(start))
        table = self._tables[start]
        if isinstance(table, Datastore) and table.partitions.width:
            masks = [files_needed(table, route.steps, self.all_rows) for route in sharing]
            is_needed = list(map(any, zip(*masks, strict=True)))
            table = table.of_files(is_needed) if any(is_needed) else start.empty()
        return Reading(table, union(*(route.columns for route in sharing)))

    def _sink(self, barrier: Barrier) -> Sink:
        return barrier.sink(self._wanted[barrier], self.all_rows)

    def _routes_to(self, barrier: Barrier) -> list[_Route]:
        return self._routes(barrier.parent, barrier.reads(self._wanted[barrier]))

    def _routes(self, node: Node, wanted: Columns) -> list[_Route]:
        """Walk back from a node to where its rows come from, and note what they go through."""
        found, unfinished = [], [_Route(node, wanted, [], [])]
        while unfinished:
            node, wanted, steps, operations = route = unfinished.pop()
            operation: Operation
            if isinstance(node, RowStep):
                operation, inputs = node.operation(wanted, self.all_rows), node.demands(wanted)
            elif isinstance(node, Concat):
                operation, inputs = node.operation(wanted), node.demands(wanted)
            elif isinstance(node, Join) and (small := self._small_sides[node]) is not None:
                how = node.matching(wanted)
                operation = Lookup(how, how.right_side(small)).broadcast
                inputs = [(node.parent, node.reads(wanted))]
            else:
                found.append(route)
                continue
            for each, columns in reversed(inputs):
                unfinished.append(_Route(each, columns, [node, *steps], [operation, *operations]))
        return found


def _inputs_first(targets: Sequence[Node]) -> list[Node]:
    inputs: dict[Node, Sequence[Node]] = {}
    unseen = list(targets)
    while unseen:
        if (node := unseen.pop()) not in inputs:
            inputs[node] = node.inputs
            unseen += node.inputs
    return list(TopologicalSorter(inputs).static_order())


def _wanted_columns(nodes: Sequence[Node], targets: Collection[Node]) -> dict[Node, Columns]:
    """For each node, which of its columns anything after it uses."""
    wanted: dict[Node, Columns] = {node: None if node in targets else frozenset() for node in nodes}
    for node in reversed(nodes):
        wanted.update(dict.fromkeys(node.sides))
        for each, columns in node.demands(wanted[node]) if isinstance(node, Derived) else ():
            wanted[each] = union(wanted[each], columns)
    return wanted


def _whose_order_matters(nodes: Sequence[Node], targets: Collection[Node]) -> set[Node]:
    ordered = set(targets)
    for node in reversed(nodes):
        if isinstance(node, Join) and not node.keeps_order:
            ordered.discard(node)
        elif isinstance(node, Derived):
            matters = node.needs_order if isinstance(node, Barrier) else node in ordered
            ordered.update(each for each, _ in node.demands(None) if matters)
    return ordered


def _is_head(barrier: Barrier) -> bool:
    return isinstance(barrier, Rows) and not barrier.order.by and barrier.limit is not None


def _is_every_row(barrier: Barrier) -> bool:
    return isinstance(barrier, Rows) and not barrier.order.by and barrier.limit is None


def _cluster_of(node: Node) -> Dfs | None:
    """The cluster, if the rows of the plan's first table come from there."""
    while node.parent is not None:
        node = node.parent
    return node.store.dfs if isinstance(node, Scan) and node.is_in_dfs else None


def _any_cluster(targets: Sequence[Node]) -> Dfs:
    """The one that the plan's datastores were given, or else the default."""
    stores = (store.dfs for target in targets for store in target.stores)
    return next(filter(None, map(_cluster_of, targets)), None) or next(stores, Dfs())
