"""DFS paths: from what users type to the one form that the NameNode accepts."""

import os
import posixpath
import re

from dfswire.errors import BadRequest
from dfswire.limits import MAX_DEPTH, MAX_NAME_BYTES, MAX_PATH_BYTES

LOCAL_SCHEME = "file://"

JOBS_FOLDER = "/.jobs"
"""Holds each job's staging folder. It can be named, but `/` does not list it."""
JOB_PREFIX = "job_"

SNAPSHOTS = ".snapshot"
"""In a folder that has snapshots, the name that leads to them. No listing shows it."""

HOMES_FOLDER = "/user"
SHARED_FOLDER = "/tmp"

SUCCESS_FILE = "_SUCCESS"
"""Empty, beside the parts of a job's output. Hadoop's tools look for it."""

# Hadoop's URLs name a NameNode, which is dropped. In `dfs://a/b`, `a` is a folder.
_SCHEME = re.compile(r"hdfs://[^/]*|dfs://(?:[^/]*:\d+(?=/|$))?|h?dfs:(?=/)")
_ANY_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]*://")
_INTO_SNAPSHOT = re.compile(r"(?=(/\.snapshot(?:/[^/]+|$)))")


def has_scheme(text: str) -> bool:
    return _SCHEME.match(text) is not None


def local_path(text: str) -> str:
    """Without `file://`, and without the slash that such a URL may have before a drive letter."""
    path = text.removeprefix(LOCAL_SCHEME)
    return path[1:] if text.startswith(f"{LOCAL_SCHEME}/") and _has_drive(path[1:]) else path


def _has_drive(path: str) -> bool:
    return os.path.splitdrive(path)[0].endswith(":")


def resolve(text: str, home_folder: str) -> str:
    """The absolute path that `text` means, without a scheme, `.`, `..` or doubled slashes."""
    if not text:
        raise BadRequest("the path is empty")
    if scheme := _SCHEME.match(text):
        text = "/" + text[scheme.end() :]
    elif _ANY_SCHEME.match(text):
        raise BadRequest("not a DFS path; write it like /data/file or dfs:///data/file", text)
    path = "/" + posixpath.normpath(posixpath.join(home_folder, text)).lstrip("/")
    split(path)
    return path


def split(path: str) -> list[str]:
    """The names along an absolute path. Refuses a path that is not normal, or is past a limit.

    One `.snapshot/NAME` does not count, or a snapshot would put the deepest files out of reach.
    """
    try:
        path.encode()
    except UnicodeEncodeError:
        raise BadRequest("names must be valid UTF-8; rename it first", path) from None
    detours = _INTO_SNAPSHOT.findall(path) if SNAPSHOTS in path else None
    check_extent(path.replace(max(detours, key=_size_of), "", 1) if detours else path)
    if not path.startswith("/"):
        raise BadRequest("the path must start with /", path)
    names = path.split("/")[1:] if path != "/" else []
    for name in names:
        if name in ("", ".", "..") or "\0" in name:
            raise BadRequest(f"{name!r} cannot be a name", path)
        if len(name.encode()) > MAX_NAME_BYTES:
            raise BadRequest(f"a name may be at most {MAX_NAME_BYTES} bytes long", _start_of(path))
    return names


def check_extent(path: str) -> None:
    if len(path.encode()) > MAX_PATH_BYTES:
        raise BadRequest(f"a path may be at most {MAX_PATH_BYTES} bytes long", _start_of(path))
    if path.count("/") > MAX_DEPTH:
        raise BadRequest(f"a path may be at most {MAX_DEPTH} names deep", _start_of(path))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def home_folder(user: str) -> str:
    return f"{HOMES_FOLDER}/{user}"


def snapshot_folder(folder: str, name: str) -> str:
    return posixpath.join(folder, SNAPSHOTS, name)


def staging_folder(job: str) -> str:
    return f"{JOBS_FOLDER}/{job}"


def _size_of(text: str) -> int:
    return len(text.encode())


def _start_of(path: str) -> str:
    """Short enough that the reason still fits on the line."""
    return path[:60] + "..."
