"""The NameNode's decisions, with no I/O: requests and ticks go in, replies come out.

The core holds no socket, thread or sleep. It is handed its database, clock and random source, so
the same code runs in the daemon, in tests and in virtual time.

It writes inside an open transaction and never commits. Its caller, `active.py`, lets no reply out
until a majority of the NameNodes has synced the change. Orders and events leave only inside
replies, so they too never run ahead of the disks.
"""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, cast

import apsw
import msgspec

from dfswire import messages, paths
from dfswire.clock import AwakeTimer, Clock
from dfswire.cluster.settings import Settings
from dfswire.errors import (
    AlreadyExists,
    BadRequest,
    DfsError,
    HasSnapshots,
    IsAFolder,
    NotAFolder,
    NotEmpty,
    NotFound,
    PermissionDenied,
    QuotaExceeded,
    TryAgain,
)
from dfswire.events import LoggedEvent
from dfswire.messages import Reply, Request, accounts, admin, coding, files, jobs, nodes, snapshots
from dfswire.messages.accounts import ADMINISTRATOR, Principal
from namenode.access.audit import Audit
from namenode.access.chunk_names import ChunkNames
from namenode.access.permissions import Permissions, can_find
from namenode.access.permits import Permits
from namenode.access.redaction import redact, without_traces_of_paths
from namenode.access.registrar import Registrar
from namenode.admin import Admin, LostAndFound
from namenode.chunks.catalog import Catalog, ChunkIds
from namenode.chunks.placement import PlacementPolicy, RackAwarePlacement
from namenode.chunks.replicas import Locations, Replicas
from namenode.metadata.accounts import Accounts
from namenode.metadata.database import DISK_ERRORS, JOBS, Uptime
from namenode.metadata.events import StoredEvents
from namenode.metadata.retry_cache import RetryCache, key_of
from namenode.namespace.allocation import Allocator
from namenode.namespace.codings import Codings
from namenode.namespace.files import Files
from namenode.namespace.garbage import GarbageCollector
from namenode.namespace.jobs import JobLedger
from namenode.namespace.leases import Leases
from namenode.namespace.snapshots import Snapshots
from namenode.namespace.trash import Eviction, Trash
from namenode.namespace.tree import Tree
from namenode.namespace.writes import Writes
from namenode.nodes.membership import Membership
from namenode.nodes.orders import OrderBook
from namenode.repair.balancer import Balancer
from namenode.repair.decommission import Decommissioner
from namenode.repair.excess import Trimmer
from namenode.repair.monitor import Monitor
from namenode.repair.redundancy import GoalOf, goal_of
from namenode.repair.replicator import Replicator
from namenode.reports.chunk_reports import ChunkReports
from namenode.reports.heartbeats import Heartbeats
from namenode.reports.safemode import SafeModeSwitch

ALLOWED_IN_SAFE_MODE = (
    admin.EnterSafeMode,
    admin.LeaveSafeMode,
    admin.ReserveNode,
    accounts.AddMachine,
    accounts.OpenAccounts,
    accounts.AddInvitation,
    accounts.Enrol,
    accounts.Reissue,
    accounts.RemoveAccount,
    jobs.ClaimScheduler,
    jobs.EndJob,
)
"""Changes that touch no user's file. (Nothing is collected or deleted in safe mode either way.)"""

FINAL_REFUSALS = (
    AlreadyExists, HasSnapshots, IsAFolder, NotAFolder, NotEmpty, NotFound, PermissionDenied,
    QuotaExceeded,
)  # fmt: skip
"""Stored like replies. Or a late copy of a refused `rm` would remove a file that was made since."""

USERS_BATCH_S = 0.5
"""When a user's batch has taken this long, the rest of it must be asked for again."""


class NameNodeCore:
    """The whole NameNode but its I/O: it builds the parts, and routes each request to one.

    The last four arguments are seams, where a lesson or a test can put in a part of its own.
    """

    def __init__(
        self,
        db: apsw.Connection,
        settings: Settings,
        clock: Clock,
        random: Random,
        placement: PlacementPolicy | None = None,
        safe_mode_type: type[SafeModeSwitch] = SafeModeSwitch,
        ledger_type: type[JobLedger] = JobLedger,
        goal_of: GoalOf = goal_of,
    ) -> None:
        timers, placement = settings.timers, placement or RackAwarePlacement()
        self.tick_s = timers.heartbeat_s / 4
        self.events = events = StoredEvents(db, clock)
        self._db, self._clock = db, clock
        self.timer = timer = AwakeTimer(clock, longest_gap_s=2 * self.tick_s)
        uptime = Uptime(db, timer, save_every_s=min(60, timers.trash_s / 100))
        self._retry_cache = RetryCache(db, uptime)

        # What is known.
        tree, catalog, ids = Tree(db, clock), Catalog(db), ChunkIds(db, random)
        self._accounts = users = Accounts(db, clock, random)
        members, locations, orders = Membership(db, timer, timers, events), Locations(), OrderBook()
        replicas = Replicas(locations, members, orders, events, random)
        self._write_leases = Leases(timer, timers.lease_s, _open_writes(db))
        self._job_leases = Leases(timer, timers.lease_s, _jobs_with_submitters(db))

        # Keeping chunks healthy.
        replicator = Replicator(
            catalog, replicas, members, orders, placement, events, random, goal_of
        )
        trimmer = Trimmer(replicas, orders, goal_of)
        self._monitor = monitor = Monitor(
            catalog, replicas, members, orders, replicator, trimmer, timer, goal_of
        )
        reports = ChunkReports(catalog, ids, locations, replicas, monitor, events)
        self._safe_mode = safe_mode = safe_mode_type(db, members, reports, events)
        self._heartbeats = Heartbeats(
            settings.cluster_id, catalog, locations, members, orders,
            reports, monitor, trimmer, safe_mode, events, random,
        )  # fmt: skip

        # Serving users and operators.
        allocator = Allocator(
            catalog, ids, locations, replicas, members, placement, monitor, events, random
        )
        self._tree, self._catalog = tree, catalog
        self._snapshots = kept = Snapshots(db, tree, monitor, clock, events)
        self._trash = trash = Trash(db, tree, kept, users, clock, uptime, timers.trash_s)
        self._eviction = eviction = Eviction(
            trash, catalog, locations, members, orders, monitor, events, timer, timers.stale_s
        )
        self._codings = Codings(db, tree, kept, catalog, members, monitor, safe_mode, events)
        tree.on_arrival = self._codings.note_arrival
        self._files = Files(tree, users, trash, catalog, replicas, kept, safe_mode)
        self._writes = Writes(
            db, settings, tree, kept, trash, eviction, catalog, ids,
            replicas, allocator, monitor, self._write_leases, events,
        )  # fmt: skip
        self._collector = GarbageCollector(tree, kept, catalog, replicas, orders, monitor)
        self._jobs = ledger_type(
            db, settings, tree, catalog, members, self._job_leases, clock, timer, events
        )
        self._decommissioner = Decommissioner(catalog, locations, members, monitor)
        self._balancer = Balancer(
            catalog, locations, replicas, members, orders, replicator, trimmer
        )
        self._lost_and_found = LostAndFound(settings, tree, catalog, ids, replicas, reports)
        self._admin = Admin(
            catalog, locations, members, orders,
            self._lost_and_found, monitor, safe_mode, self._write_leases,
        )  # fmt: skip

        # Keeping users apart.
        self._registrar = Registrar(users, tree, self._jobs, members)
        self._permissions = Permissions(db, users, tree, self._writes, self._jobs)
        self._permits = Permits(users, members)
        self._audit = Audit(db, self._writes, self._jobs, clock)
        self._redact = partial(redact, tree=tree, catalog=catalog)
        self._chunk_names = ChunkNames(tree, catalog, locations, self._writes)

        self._handlers = self._route_requests()
        self._handlers_with_caller = self._route_requests_with_caller()

    @property
    def keyring(self) -> accounts.Keyring:
        return self._accounts.keyring

    def handle(
        self, request: Request[Reply], request_id: str = "", who: Principal = ADMINISTRATOR
    ) -> Reply:
        """Answer a request, or raise a `DfsError` and leave the namespace as it was."""
        if not (request_id and _changes_something(request)):
            return cast(Reply, self._apply(request, who))
        key = key_of(request, request_id, who.uid)
        if isinstance(earlier := self._retry_cache.find(key), str):
            raise msgspec.json.decode(earlier, type=messages.Refusal).as_error()
        if earlier is not None:
            reply_type = messages.reply_type(type(request))
            return cast(Reply, msgspec.msgpack.decode(earlier, type=reply_type))
        if isinstance(self._safe_mode.no_room, TryAgain):
            # An undecided edit may hold this very request. So even a batch is refused whole, and
            # comes again under the same id.
            self._safe_mode.require_room()
        try:
            reply = self._apply(request, who)
        except FINAL_REFUSALS as error:
            refusal = msgspec.json.encode(messages.Refusal.of(error)).decode()
            self._retry_cache.record(key, refusal, who.uid)
            raise
        self._retry_cache.record(key, msgspec.msgpack.encode(reply), who.uid)
        return cast(Reply, reply)

    def tick(self) -> bool:
        """Call every `tick_s`, and again at once while it returns True: there is more to do."""
        self._heartbeats.give_up_on_silent_nodes()
        self._safe_mode.review()
        more = False
        if self._safe_mode.current():
            self._write_leases.renew_all()
            self._job_leases.renew_all()
        else:
            self._writes.expire_leases()
            self._jobs.expire_leases()
            self._trash.expire()
            self._eviction.work()
            more = self._snapshots.work() | self._codings.work() | self._collector.work()
        if not self._safe_mode.starting:
            more |= self._lost_and_found.work()
            more |= self._monitor.work()
        return more

    def spare_tails(self) -> None:
        """Call when the database, just as it is now, is to become a checkpoint or a backup."""
        self._writes.spare_tails()

    def refuse_changes(self, refusal: DfsError | None) -> None:
        """Say why no change can be stored just now, or None if one can."""
        self._safe_mode.no_room = refusal

    def _apply(self, request: Request[Any], who: Principal) -> Any:
        self._permissions.check(request, who)
        if who.is_administrator:
            return self._run_handler(request, who)
        if isinstance(request, files.SealChunk):
            self._permits.check_receipts(request, who)
        return self._permits.add_to(self._run_handler(request, who), request, who)

    def _run_handler(self, request: Request[Any], who: Principal) -> Any:
        handle = self._handlers.get(type(request))
        if handle_with_caller := self._handlers_with_caller.get(type(request)):
            handle = partial(handle_with_caller, who=who)
        if handle is None:
            raise BadRequest(f"a NameNode knows no request called {type(request).__name__!r}")
        if not isinstance(request, messages.Mutation):
            return handle(request)
        self._safe_mode.require_room()
        if not isinstance(request, ALLOWED_IN_SAFE_MODE):
            self._safe_mode.require_writable()
        self._db.execute("SAVEPOINT request")
        chunks_before = self._catalog.count
        try:
            self._audit.record(request, who)
            reply = handle(request)
        except DISK_ERRORS:
            raise
        except BaseException:
            self._db.execute("ROLLBACK TO request; RELEASE request")
            self._catalog.count = chunks_before
            raise
        self._db.execute("RELEASE request")
        return reply

    def _answer_each(self, batch: files.Batch, who: Principal) -> list[bytes | messages.Refusal]:
        answers: list[bytes | messages.Refusal] = []
        until_s = self._clock.monotonic_s() + USERS_BATCH_S
        for request in batch.requests:
            try:
                if who.uid and self._clock.monotonic_s() > until_s:
                    raise TryAgain("the batch takes too long, and others are waiting")
                answers.append(msgspec.msgpack.encode(self._apply(request, who)))
            except DfsError as error:
                answers.append(messages.Refusal.of(error))
        return answers

    def _renew_leases(self, request: files.RenewLeases) -> None:
        self._write_leases.renew(request.leases)
        self._job_leases.renew(request.leases)

    def _list_snapshots(
        self, request: snapshots.ListSnapshots, who: Principal
    ) -> list[snapshots.SnapshotFolder]:
        top = self._tree.look_up(request.path)
        ways = [] if top.snapshot else self._snapshots.folders_below(top)
        depth = len(paths.split(request.path))
        found = (self._snapshots.describe(way) for way in ways if can_find(way[depth:], who))
        return sorted(found, key=lambda folder: folder.path)

    def _read_events(self, request: admin.ReadEvents, who: Principal) -> list[LoggedEvent]:
        return self._redact(self.events.page_after(request.after), who)

    def _read_story(self, request: admin.ReadStory, who: Principal) -> list[LoggedEvent]:
        page = self.events.about(request.subjects, request.after)
        return without_traces_of_paths(page, self._redact(page, who))

    def _route_requests_with_caller(self) -> dict[type[Request[Any]], Callable[..., Any]]:
        """These make something that is the caller's, or show what is."""
        return {
            files.Batch: self._answer_each,
            files.MakeFolder: self._files.make_folder,
            files.Rename: self._files.rename,
            files.Remove: self._trash.remove,
            files.ListTrash: self._trash.list_entries,
            files.Restore: self._trash.restore,
            files.EmptyTrash: self._trash.empty,
            files.NameChunks: self._chunk_names.name,
            files.ListHolders: self._chunk_names.holders,
            files.BeginWrite: self._writes.begin,
            snapshots.CreateSnapshot: self._snapshots.create,
            snapshots.ListSnapshots: self._list_snapshots,
            coding.SetCoding: self._codings.set,
            jobs.CreateJob: self._jobs.create,
            jobs.ListJobs: self._jobs.list_jobs,
            admin.ReadEvents: self._read_events,
            admin.ReadStory: self._read_story,
            accounts.AddUsers: self._registrar.add_users,
            accounts.RemoveAccount: self._registrar.remove,
        }

    def _route_requests(self) -> dict[type[Request[Any]], Callable[[Any], Any]]:
        return {
            files.Stat: self._files.stat,
            files.ListFolder: self._files.list_folder,
            files.OpenFile: self._files.open,
            files.LocateChunks: self._files.locate,
            files.Touch: self._files.touch,
            files.SetAttributes: self._files.set_attributes,
            files.SetReplication: self._files.set_replication,
            files.GetQuota: self._files.get_quota,
            files.SetQuota: self._files.set_quota,
            files.PlaceChunk: self._writes.place_chunk,
            files.SealChunk: self._writes.seal_chunk,
            files.FinishWrite: self._writes.finish,
            files.AbortWrite: self._writes.abort,
            files.RenewLeases: self._renew_leases,
            snapshots.RenameSnapshot: self._snapshots.rename,
            snapshots.DeleteSnapshot: self._snapshots.delete,
            coding.CheckCoding: self._codings.check,
            nodes.RegisterNode: self._heartbeats.register,
            nodes.Heartbeat: self._heartbeats.beat,
            jobs.PinFiles: self._jobs.pin,
            jobs.ReleaseJob: self._jobs.release,
            jobs.ClaimScheduler: self._jobs.claim_scheduler,
            jobs.StartJob: self._jobs.start,
            jobs.PublishStep: self._jobs.publish_step,
            jobs.EndJob: self._jobs.end,
            jobs.GetJobRecord: self._jobs.get_record,
            jobs.SchedulerBeat: self._jobs.hear_scheduler,
            admin.GetReport: self._admin.report,
            admin.ReserveNode: self._admin.reserve_node,
            admin.EnterSafeMode: self._admin.enter_safe_mode,
            admin.LeaveSafeMode: self._admin.leave_safe_mode,
            admin.SetRetiring: self._decommissioner.set_retiring,
            admin.CheckRetirement: self._decommissioner.check,
            admin.Balance: self._balancer.start_round,
            accounts.GetKeyring: self._accounts.keyring_if_new,
            accounts.OpenAccounts: self._registrar.open_accounts,
            accounts.AddInvitation: self._registrar.add_invitation,
            accounts.Enrol: self._registrar.enrol,
            accounts.AddMachine: self._registrar.add_machine,
            accounts.ListAccounts: self._registrar.list_accounts,
            accounts.Reissue: self._registrar.reissue,
            accounts.ReadAudit: self._audit.read,
        }


def _changes_something(request: Request[Any]) -> bool:
    requests = request.requests if isinstance(request, files.Batch) else [request]
    return any(isinstance(each, messages.Mutation) for each in requests)


def _open_writes(db: apsw.Connection) -> list[str]:
    return [lease for (lease,) in db.execute("SELECT lease FROM writes")]


def _jobs_with_submitters(db: apsw.Connection) -> list[str]:
    query = """SELECT name FROM inodes WHERE parent = ?
               AND name NOT IN (SELECT id FROM jobs WHERE released)"""
    return [job for (job,) in db.execute(query, (JOBS,))]
