"""Getting bytes onto the disk itself, past every cache, so that they survive a power cut."""

import errno
import os
import sys
from pathlib import Path

_NOT_ON_THIS_VOLUME = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)
"""How the file systems of macOS that lack F_FULLFSYNC say so. Any other error is the disk's."""


def sync(descriptor: int) -> None:
    """Afterwards this file lasts, and so does all that had an `os.fsync` before, on its disk.

    On macOS, fsync leaves the data in the drive's own cache. F_FULLFSYNC empties that cache, for
    every file at once, and is slow. So many files need an fsync each, and only one call of this.
    """
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _NOT_ON_THIS_VOLUME:
                raise
    os.fsync(descriptor)


def sync_in_place(descriptor: int) -> None:
    """`sync`, for bytes written over others. Linux then need not wait for its own journal too."""
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    else:
        sync(descriptor)


def sync_path(path: Path) -> None:
    """Sync a file's bytes or a folder's names. A new name lasts only once its folder is synced."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes) -> None:
    """After a crash at any moment, `path` holds either its old content or all of the new."""
    draft = path.with_name(path.name + ".new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
        sync_path(draft)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)  # Or it would keep the last room on a full disk.
        raise
    sync_path(path.parent)
