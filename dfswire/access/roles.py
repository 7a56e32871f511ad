"""Which requests are open to whom. Any that is not listed here is the administrator's alone."""

from typing import Any

from dfswire.errors import PermissionDenied
from dfswire.messages import (
    Request,
    admin,
    chunks,
    coding,
    files,
    jobs,
    namenodes,
    snapshots,
    workers,
)
from dfswire.messages.accounts import Enrol, Principal, Role

_FOR_TASKS: frozenset[type[Request[Any]]] = frozenset({
    files.Batch, files.Stat, files.ListFolder, files.OpenFile, files.LocateChunks,
    files.MakeFolder, files.Rename, files.Touch, files.SetAttributes, files.SetReplication,
    files.Remove, files.ListTrash, files.Restore, files.EmptyTrash, files.GetQuota,
    files.BeginWrite, files.PlaceChunk, files.SealChunk, files.FinishWrite, files.AbortWrite,
    files.RenewLeases, files.NameChunks, files.ListHolders, chunks.CheckReplica,
    snapshots.CreateSnapshot, snapshots.RenameSnapshot, snapshots.DeleteSnapshot,
    snapshots.ListSnapshots, coding.SetCoding, coding.CheckCoding,
    admin.GetReport, admin.ReadEvents, admin.ReadStory,
    namenodes.IsActive, namenodes.GetNameNodeState,
})  # fmt: skip

_ABOUT_JOBS: frozenset[type[Request[Any]]] = frozenset({
    jobs.CreateJob, jobs.PinFiles, jobs.ReleaseJob, jobs.GetJobRecord, jobs.ListJobs,
    jobs.SubmitJob, jobs.WatchJob, jobs.GetJobReport, jobs.GetWaitingJobs, jobs.KillJob,
    workers.GetSlots, workers.GetShare, workers.PermitLogs, workers.ReadTaskLog,
})  # fmt: skip
"""Not for a task, which could otherwise outlive its job by starting another."""

OPEN_TO: dict[Role, frozenset[type[Request[Any]]]] = {
    "user": _FOR_TASKS | _ABOUT_JOBS,
    "task": _FOR_TASKS,
    "invitation": frozenset({Enrol}),
}


def require_role(who: Principal, kind: type[Request[Any]]) -> None:
    if who.is_administrator or kind in OPEN_TO[who.role]:
        return
    if who.role == "task" and kind in _ABOUT_JOBS:
        raise PermissionDenied("permission denied: a task can neither start jobs nor look at them")
    require_administrator(who)


def require_administrator(who: Principal) -> None:
    if not who.is_administrator:
        raise PermissionDenied("permission denied: only the administrator may do this")
