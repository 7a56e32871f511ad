"""Every request and endpoint of the three daemons, against every kind of caller.

Each row is about something of ada's, and names who must get past the guard. All others must be
refused. A request that has no row fails the test. `tests/web/test_users.py` has those of `web`.
"""

import importlib
import inspect
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest

from chunkserver.endpoints import Endpoints
from dfswire import messages
from dfswire.access.credentials import delegate, hash_of, new_credential
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import DfsError, PermissionDenied, Unauthorized, Unreachable
from dfswire.events import SchedulerChosen
from dfswire.messages import (
    accounts,
    admin,
    chunks,
    coding,
    files,
    jobs,
    namenodes,
    nodes,
    snapshots,
    workers,
)
from dfswire.messages.namenodes import Office, Position
from dfswire.messages.tasks import Step
from dfswire.replicas.checksums import chunk_digest, segment_checksums
from dfswire.replicas.pipeline import HEADER_LENGTH
from dfswire.topology import Peer
from namenode import server as namenode_server
from namenode.namespace.files import GONE_WHILE_READ
from scheduler import server as scheduler_server
from tests.support.classroom import running_classroom
from tests.support.clusters import wait_until
from tests.support.files import put

ADMINISTRATOR = {"administrator"}
OWNER = ADMINISTRATOR | {"ada"}
OWNER_AND_TASK = OWNER | {"ada's task"}
USERS = OWNER | {"bob"}
USERS_AND_TASKS = USERS | {"ada's task", "bob's task"}
CALLERS = USERS_AND_TASKS | {"invitation"}

NODE = "node"
DATA = b"homework"
NO_HASH = "0" * 64


def table(it):
    """The requests are such that they do no harm when they are let through."""
    file, nothing, job, lease = it.file.status.path, f"{it.home}/no/thing", it.job, it.lease
    chunk, report = it.file.chunks[0], jobs.JobReport("none", "none", "failed", 0)
    stale, start, disk = Office(0, 0), Position(0, 0), nodes.DiskState()
    taken = hash_of(it.credentials["ada"])
    for request in (
        files.Stat(file),
        files.ListFolder(it.home),
        files.OpenFile(file, "client"),
        files.NameChunks([], file),
        files.GetQuota(it.home),
        files.MakeFolder(nothing, "ada"),
        files.Rename(nothing, nothing),
        files.Remove(nothing),
        files.Restore(nothing, nothing, "ada"),
        files.Touch(file),
        files.SetAttributes(file, mode=0o644),
        files.SetReplication(file, 3),
        files.BeginWrite("new", file, "create", "ada"),
        files.PlaceChunk(lease, 0, 0, b"", "client"),
        files.FinishWrite(lease, 1),
        files.RenewLeases((lease,)),
        files.Batch([files.Stat(file)]),
        snapshots.CreateSnapshot(it.home, ""),
        snapshots.RenameSnapshot(it.home, "none", "other"),
        snapshots.DeleteSnapshot(it.home, "none"),
        snapshots.ListSnapshots(file),
        coding.SetCoding(file, ""),
        coding.CheckCoding(file),
    ):
        yield NAMENODE, request, OWNER_AND_TASK
    yield NAMENODE, files.LocateChunks(it.file.status.id, 0, "client"), OWNER_AND_TASK
    yield NAMENODE, files.SealChunk(lease, chunk.replica, ()), ADMINISTRATOR  # No node has signed.
    yield NAMENODE, files.AbortWrite(it.other_lease), OWNER_AND_TASK
    # These show or change only what is the caller's own.
    for request in (
        files.ListTrash(),
        files.EmptyTrash(),
        admin.GetReport(),
        admin.PING,
        admin.ReadStory([]),
        files.NameChunks([]),
        files.ListHolders([]),
        namenodes.IsActive(),
        namenodes.GetNameNodeState(),
    ):
        yield NAMENODE, request, USERS_AND_TASKS
    yield NAMENODE, jobs.CreateJob("ada"), USERS
    yield NAMENODE, jobs.ListJobs(), USERS
    for request in jobs.PinFiles(job, []), jobs.GetJobRecord(job), jobs.ReleaseJob(it.other_job):
        yield NAMENODE, request, OWNER
    yield NAMENODE, accounts.Enrol(taken), ADMINISTRATOR | {"invitation"}
    for request in (
        files.ListTrash(user=it.name),
        files.EmptyTrash(user=it.name),
        files.Restore(nothing, "/tmp/nothing", "ada", user=it.name),
        files.SetAttributes(file, owner="no one", modified=-1),
        files.SetQuota(it.home),
        accounts.GetKeyring(b""),
        accounts.AddUsers({it.name: NO_HASH}),
        accounts.AddMachine("machine", taken),
        accounts.AddInvitation("invitation", taken),
        accounts.OpenAccounts("machine", taken, ""),
        accounts.Certify(""),
        accounts.Reissue("user", "no one", NO_HASH),
        accounts.RemoveAccount("user", "no one"),
        accounts.ListAccounts("user"),
        accounts.ReadAudit(1),
        admin.EnterSafeMode(),
        admin.LeaveSafeMode(),
        admin.SetRetiring("none", False),
        admin.CheckRetirement("none"),
        admin.Balance(100),
        nodes.RegisterNode(Peer("r9n9", "", "r9"), "another", 0, ""),
        nodes.Heartbeat("r9n9", 0, 0, disk, 0, [], 0),
        jobs.ClaimScheduler("sched5"),
        jobs.SchedulerBeat(0),
        jobs.StartJob(0, jobs.JobRecord(it.spec, report)),
        jobs.PublishStep(0, 0, [], report),
        jobs.EndJob(0, report),
        namenodes.RequestVote(stale, "nn5", start, True),
        namenodes.AppendEdits(stale, "nn5", 0, 0, start, 0),
        namenodes.HandOver("nn1"),
        namenodes.SetNameNodes(3),
        namenodes.TakeSeat("r9n9", "", ()),
        namenodes.TakeCheckpoint(),
        namenodes.ReadEdits(1),
    ):
        yield NAMENODE, request, ADMINISTRATOR
    yield NAMENODE, "GET /image", ADMINISTRATOR
    yield NAMENODE, "GET /backup", ADMINISTRATOR

    for request in (
        jobs.SubmitJob(it.spec),
        jobs.WatchJob(job),
        jobs.GetJobReport(job),
        jobs.KillJob(job),
        workers.PermitLogs(job),
    ):
        yield SCHEDULER, request, OWNER
    for request in jobs.GetWaitingJobs(), workers.GetSlots(), workers.GetShare(), admin.PING:
        yield SCHEDULER, request, USERS
    yield SCHEDULER, namenodes.IsActive(), USERS_AND_TASKS
    yield SCHEDULER, workers.WorkerBeat(Peer("r9n9", "", "r9"), 0, 0, 0, (), ()), ADMINISTRATOR

    read = f"?offset=0&length=1&permit={chunk.permit}"
    yield NODE, chunks.CheckReplica(chunk.replica, chunk.permit), OWNER_AND_TASK
    yield NODE, f"GET /replicas/{chunk.replica}{read}", OWNER_AND_TASK
    yield NODE, "PUT /replicas", OWNER_AND_TASK
    yield NODE, f"GET /shuffle/{job}/0/none{read}", ADMINISTRATOR | {"ada's task"}
    yield NODE, workers.ReadTaskLog(job, "none", it.logs_permit), OWNER
    yield NODE, workers.Nudge(), ADMINISTRATOR
    yield NAMENODE, admin.ReserveNode("r9"), ADMINISTRATOR  # Last, since writes then wait for it.


def running_job(room, user, keyring):
    """Only the NameNode hears of it, so it runs no task and never ends."""
    logged = (entry.event for entry in room.fs.ask(admin.ReadEvents()))
    *_, chosen = (event for event in logged if isinstance(event, SchedulerChosen))
    job, who = user.fs.ask(jobs.CreateJob("x")), keyring.accounts[hash_of(user.token)]
    spec = jobs.JobSpec(job, "J", (), (Step(0),), user.fs.resolve("out"), "x", "", user=who)
    room.fs.ask(
        jobs.StartJob(chosen.epoch, jobs.JobRecord(spec, jobs.JobReport(job, "J", "running", 0)))
    )
    return spec


@pytest.fixture(scope="module")
def it(tmp_path_factory):
    with running_classroom(tmp_path_factory.mktemp("requests"), racks=("r1",)) as room:
        ada, bob, revoked = (room.add_user(name) for name in ("ada", "bob", "cy"))
        room.fs.ask(accounts.RemoveAccount("user", revoked.name))
        room.fs.ask(accounts.AddInvitation("ours", hash_of(invitation := new_credential())))
        room.fs.caller.ask(SCHEDULER, admin.PING)
        keyring = room.fs.ask(accounts.GetKeyring(b""))
        hers, his = (running_job(room, user, keyring) for user in (ada, bob))
        put(ada.fs, "file", DATA)
        other_job = ada.fs.ask(jobs.CreateJob("ada"))
        for lease in "open", "other":
            ada.fs.ask(files.BeginWrite(lease, ada.fs.resolve(lease), "create", "ada"))
        for lease in "open", "other", other_job:
            ada.fs.leases.keep(lease)
        file = ada.fs.ask(files.OpenFile(ada.fs.resolve("file"), "client"))
        credentials = {
            "stranger": new_credential(),
            "revoked": revoked.token,
            "invitation": invitation,
            "ada": ada.token,
            "bob": bob.token,
            "ada's task": delegate(keyring, hers.user, hers.job),
            "bob's task": delegate(keyring, his.user, his.job),
            "administrator": room.token,
        }
        it = SimpleNamespace(
            room=room, ada=ada, name="ada", home="/user/ada", credentials=credentials,
            file=file, node=file.chunks[0].holders[0].node, lease="open", other_lease="other",
            spec=hers, job=hers.job, other_job=other_job,
            logs_permit=ada.fs.caller.ask(SCHEDULER, workers.PermitLogs(hers.job)),
        )  # fmt: skip
        for daemon in SCHEDULER, NODE:
            wait_until(lambda d=daemon: outcome(it, "revoked", d, workers.Nudge()) == "unknown")
        yield it


def body_of_a_write(it):
    """Her permit serves once, so each caller is given a new one."""
    checksums = segment_checksums(DATA)
    place = files.PlaceChunk(it.lease, 0, len(DATA), chunk_digest(checksums), "client")
    pipeline = it.ada.fs.ask(place)
    chunk = chunks.ChunkHeader(pipeline.replica, len(DATA), checksums, pipeline.permit)
    header = msgspec.msgpack.encode(chunks.WriteHeader((chunk,), "client", ()))
    return HEADER_LENGTH.pack(len(header)) + header + DATA


def outcome(it, name, daemon, request):
    caller = it.room.fs.caller.acting_with(it.credentials[name])
    peer = it.node if daemon == NODE else it.room.fs.caller.locate(daemon)
    body = body_of_a_write(it) if request == "PUT /replicas" else b""
    try:
        if isinstance(request, str):
            with closing(caller.open(peer, *request.split(), body)) as exchange:
                exchange.read()
        else:
            reply = caller.call(peer, request)
            if isinstance(request, files.Batch) and isinstance(reply[0], messages.Refusal):
                raise reply[0].as_error()
    except Unauthorized:
        return "unknown"
    except PermissionDenied:
        return "refused"
    except DfsError as error:
        assert type(error) not in (DfsError, Unreachable), error
        if str(error) == GONE_WHILE_READ:
            return "refused"
    return "let through"


@pytest.mark.parametrize("name", ["stranger", "revoked"])
def test_nothing_is_open_to_a_credential_that_is_unknown(it, name):
    with ThreadPoolExecutor(32) as pool:  # Each waits while its daemon asks the NameNode.
        assert set(pool.map(lambda row: outcome(it, name, *row[:2]), table(it))) == {"unknown"}


def test_each_caller_gets_just_as_far_as_the_table_says(it):
    for daemon, request, allowed in table(it):
        expected = dict.fromkeys(sorted(CALLERS - allowed), "refused")
        expected |= dict.fromkeys(allowed, "let through")
        assert {name: outcome(it, name, daemon, request) for name in expected} == expected, request


def test_every_request_and_endpoint_has_a_row(it):
    rows = [(daemon, request) for daemon, request, _ in table(it)]
    node = Endpoints(None, None, None, None, None)
    served = {
        SCHEDULER: scheduler_server.REQUESTS,
        NODE: node._rpcs,
    }
    assert {(daemon, kind) for daemon, kinds in served.items() for kind in kinds} <= {
        (daemon, type(request)) for daemon, request in rows if not isinstance(request, str)
    }
    declared = {
        kind
        for module in pkgutil.iter_modules(messages.__path__, "dfswire.messages.")
        for kind in vars(importlib.import_module(module.name)).values()
        if inspect.isclass(kind) and issubclass(kind, messages.Request)
    }
    assert declared - {type(request) for _, request in rows} == {
        messages.Request,
        messages.Mutation,
    }

    routes = [(NODE, *route) for route in node.routes() if route[1] != "/rpc/{name}"]
    for daemon, server in (NAMENODE, namenode_server), (SCHEDULER, scheduler_server):
        added = re.findall(r'router\.add_(\w+)\(\s*"(.*?)"', inspect.getsource(server))
        routes += [(daemon, method.upper(), path) for method, path in added]
    endpoints = [
        f"{to} {request.partition('?')[0]}" for to, request in rows if isinstance(request, str)
    ]
    assert len(routes) == len(endpoints)
    for route in routes:
        pattern = re.sub(r"{\w+}", "[^/]+", " ".join(route))
        assert any(re.fullmatch(pattern, each) for each in endpoints), route
