"""minidfs for Python programs: `connect()` for files, `MRJob` and `MRStep` for jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dfswire.errors import DfsError, JobError
    from dfswire.messages.files import FileStatus
    from mrclient.files.filesystem import FileSystem, connect
    from mrclient.jobs.compat import jobconf_from_env
    from mrclient.jobs.job import MRJob
    from mrclient.jobs.protocol import (
        BytesProtocol,
        BytesValueProtocol,
        JSONProtocol,
        JSONValueProtocol,
        PickleProtocol,
        PickleValueProtocol,
        RawProtocol,
        RawValueProtocol,
        ReprProtocol,
        ReprValueProtocol,
        TextProtocol,
        TextValueProtocol,
    )
    from mrclient.jobs.step import MRStep

__all__ = [
    "BytesProtocol",
    "BytesValueProtocol",
    "DfsError",
    "FileStatus",
    "FileSystem",
    "JSONProtocol",
    "JSONValueProtocol",
    "JobError",
    "MRJob",
    "MRStep",
    "PickleProtocol",
    "PickleValueProtocol",
    "RawProtocol",
    "RawValueProtocol",
    "ReprProtocol",
    "ReprValueProtocol",
    "TextProtocol",
    "TextValueProtocol",
    "connect",
    "jobconf_from_env",
]

# Imported on first use, so that `dfs ls` does not load the job engine, nor a job the file client.
_HOMES = {
    "DfsError": "dfswire.errors",
    "FileStatus": "dfswire.messages.files",
    "FileSystem": "mrclient.files.filesystem",
    "JobError": "dfswire.errors",
    "MRJob": "mrclient.jobs.job",
    "MRStep": "mrclient.jobs.step",
    "connect": "mrclient.files.filesystem",
    "jobconf_from_env": "mrclient.jobs.compat",
    **{name: "mrclient.jobs.protocol" for name in __all__ if name.endswith("Protocol")},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
