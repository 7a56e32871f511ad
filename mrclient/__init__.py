"""minidfs for Python programs: `connect()` for files, `MRJob` and `MRStep` for jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dfswire.errors import DfsError, JobError
    from dfswire.messages.files import FileStatus
    from mrclient.files.filesystem import FileSystem, connect
    from mrclient.jobs.job import MRJob
    from mrclient.jobs.step import MRStep

__all__ = ["DfsError", "FileStatus", "FileSystem", "JobError", "MRJob", "MRStep", "connect"]

# Imported on first use, so that `dfs ls` does not load the job engine, nor a job the file client.
_HOMES = {
    "DfsError": "dfswire.errors",
    "FileStatus": "dfswire.messages.files",
    "FileSystem": "mrclient.files.filesystem",
    "JobError": "dfswire.errors",
    "MRJob": "mrclient.jobs.job",
    "MRStep": "mrclient.jobs.step",
    "connect": "mrclient.files.filesystem",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
