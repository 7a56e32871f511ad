"""Moving local files into the DFS: a copy, and then the one place where we delete a user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dfswire.errors import BadRequest, Busy
from mrclient.transfer.upload import STDIN, Source, local_source


@contextmanager
def removing_afterwards(name: str) -> Iterator[Source]:
    """The block must copy the source into the DFS. If it raises, nothing is removed."""
    source = local_source(name)
    paths = [Path(name, entry.relative_path) for entry in source.entries]
    for path in paths:
        if name == STDIN or path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise BadRequest("a link or a pipe cannot be moved; copy it instead", str(path))
    versions = {path: _version(path) for path in paths if path.is_file()}
    yield source
    # Safe: each file is durable in the DFS and has not changed since before it was read. No link
    # leads outside the source, and rmdir refuses a folder that has gained a file meanwhile.
    for path in reversed(paths):
        if path not in versions:
            path.rmdir()
        elif _version(path) == versions[path]:
            path.unlink()
        else:
            raise Busy("this changed while it was copied, so it is kept", str(path))


def _version(path: Path) -> tuple[int, int, int]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns
