"""Copying into the DFS, from local files or from the DFS itself.

The whole copy is planned and checked first, so that a bad name or a clash stops it before the
first byte. Each file then appears whole, or not at all.
"""

import io
import os
import posixpath
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from dfswire import paths
from dfswire.errors import AlreadyExists, BadRequest, Busy, IsAFolder, NotAFolder, NotFound
from dfswire.limits import check_chunk_count
from dfswire.messages.files import BeginWrite, FileStatus, MakeFolder, WriteMode
from dfswire.rpc.batch import ask_all
from mrclient.files.copy.batch import (
    SMALL_FILE_BYTES,
    SMALL_FILES_AT_ONCE,
    Advance,
    FileCopy,
    total_bytes,
)
from mrclient.files.filesystem import FileSystem, targets_for

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = "-"
MAX_GROUP_FILES = 128
GROUPS_AT_ONCE = 4
"""With more, a slow disk would have so many syncs to do that its node would seem to stall."""

Opener = Callable[[], io.RawIOBase | io.BufferedIOBase]


class Entry(NamedTuple):
    relative_path: str
    """Below the source. Empty for the source itself."""
    open: Opener | None
    """None for a folder."""
    size: int | None = None
    original: FileStatus | None = None


class Source(NamedTuple):
    name: str
    """What it is called when it is copied into a folder."""
    entries: list[Entry]


class LocalReader(io.RawIOBase):
    """A local file that is being copied. A read fails if the file has changed since it was opened.

    Otherwise the copy could be a mixture of old and new content, which the file never held.
    """

    def __init__(self, file: io.FileIO, name: str) -> None:
        self._file, self._name = file, name
        self._version_at_open = self._version()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int | None:
        size = self._file.readinto(buffer)
        if self._version() != self._version_at_open:
            remedy = "copy it when nothing is writing to it"
            raise Busy(f"this changed while it was read, so it is not stored; {remedy}", self._name)
        return size

    def close(self) -> None:
        self._file.close()
        super().close()

    def _version(self) -> tuple[int, int, int] | None:
        """None for a pipe. A writer can put the mtime back, but not the ctime."""
        status = os.fstat(self._file.fileno())
        is_file = stat.S_ISREG(status.st_mode)
        return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else None


def open_local(path: str | Path) -> LocalReader:
    """The string `-` is standard input."""
    if path == STDIN:
        return LocalReader(io.FileIO(sys.stdin.fileno(), closefd=False), "stdin")
    return LocalReader(io.FileIO(path), str(path))


def local_source(path: str) -> Source:
    if path == STDIN:
        return Source("", [Entry("", partial(open_local, path))])
    if not path:
        raise BadRequest("the local path is empty")  # Python would take it for the current folder.
    return Source(os.path.basename(os.path.abspath(path)), list(_local_entries(Path(path), "", ())))


def dfs_source(fs: FileSystem, top: FileStatus) -> Source:
    def entry(status: FileStatus) -> Entry:
        opener = None if status.is_folder else partial(fs.open_unbuffered, status.path)
        return Entry(status.path[len(top.path) :].lstrip("/"), opener, status.size, status)

    below = fs.walk(top.path) if top.is_folder else ()
    return Source(top.name, [entry(status) for status in (top, *below)])


def prepare_append(fs: FileSystem, names: Sequence[str], path: str) -> FileCopy:
    """One copy, since the local files are added all together or not at all."""
    for name in names:
        if name != STDIN and os.path.isdir(name):
            raise IsAFolder("this is a folder, and only files can be appended", name)
    sizes = [local_source(name).entries[0].size for name in names]

    def run(advance: Advance) -> None:
        with fs.create(path, "append") as writer:
            for name in names:
                with open_local(name) as source:
                    writer.write_from(source, advance)

    return FileCopy(total_bytes(sizes), run)


class _File(NamedTuple):
    open: Opener
    size: int | None
    write: BeginWrite

    def read_whole(self) -> bytes | None:
        """None if it has grown since it was measured."""
        size = self.size or 0
        with io.BufferedReader(cast(io.RawIOBase, self.open())) as source:
            content = source.read(size + 1)
        return content if len(content) <= size else None


@dataclass(frozen=True)
class Upload:
    fs: FileSystem
    overwrite: bool = False
    chunk_size: int | None = None
    replication: int | None = None

    def prepare(self, sources: Sequence[Source], destination: str) -> list[FileCopy]:
        """Check everything, make the folders, and return the copies that remain to be run."""
        targets = targets_for(self.fs, [source.name for source in sources], destination)
        planned: list[tuple[Entry, str]] = []
        for source, target in zip(sources, targets, strict=True):
            merging = self.fs.exists(target)
            for entry in source.entries:
                path = posixpath.join(target, entry.relative_path).rstrip("/")
                self._check(entry, path, merging)
                planned.append((entry, path))
        folders = [
            MakeFolder(path, self.fs.user, True) for entry, path in planned if not entry.open
        ]
        ask_all(self.fs.caller, folders)
        mode: WriteMode = "overwrite" if self.overwrite else "create"
        files = [
            _File(entry.open, entry.size, self.fs.plan_write(path, mode, *self._layout(entry)))
            for entry, path in planned
            if entry.open
        ]
        return [self._copy_of(group) for group in _grouped(files)]

    def _check(self, entry: Entry, path: str, may_exist: bool) -> None:
        paths.split(path)
        if entry.original and paths.is_within(path, entry.original.path):
            raise BadRequest(f"cannot copy this onto or into itself ({path})", entry.original.path)
        if entry.open and entry.size:
            default = self.fs.caller.home.settings.chunk_size
            check_chunk_count(entry.size, self._layout(entry)[0] or default, path)
        if may_exist and (existing := self.fs.find(path)):
            if existing.is_folder and entry.open:
                raise IsAFolder("a folder cannot be replaced by a file; remove it first", path)
            if not existing.is_folder and not entry.open:
                raise NotAFolder("a file cannot be replaced by a folder; remove it first", path)
            if not self.overwrite:
                remedy = "copy into it" if existing.is_folder else "replace it"
                raise AlreadyExists(f"this already exists; use -f to {remedy}", path)

    def _layout(self, entry: Entry) -> tuple[int | None, int | None]:
        """The chunk size and replication: as asked, or else as the original has them."""
        if entry.original is None:
            return self.chunk_size, self.replication
        return (
            self.chunk_size or entry.original.chunk_size,
            self.replication or entry.original.replication,
        )

    def _copy_of(self, group: Sequence[_File]) -> FileCopy:
        if len(group) == 1:
            return FileCopy(group[0].size, partial(self._copy_one, group[0]))
        size = total_bytes(file.size for file in group)
        weight = SMALL_FILES_AT_ONCE // GROUPS_AT_ONCE
        return FileCopy(size, partial(self._copy_group, group), weight)

    def _copy_one(self, file: _File, advance: Advance) -> None:
        with file.open() as source, self.fs.begin(file.write) as writer:
            writer.write_from(source, advance)

    def _copy_group(self, group: Sequence[_File], advance: Advance) -> None:
        contents = {}
        for file in group:
            if (content := file.read_whole()) is None:
                self._copy_one(file, advance)
            else:
                contents[file.write] = content
        self.fs.write_together(contents)
        advance(sum(map(len, contents.values())))


def _grouped(files: Sequence[_File]) -> Iterator[list[_File]]:
    """Small files go in groups that are still small, and enough of them to keep the nodes busy."""
    most_files = min(MAX_GROUP_FILES, len(files) // GROUPS_AT_ONCE + 1)
    group: list[_File] = []
    group_bytes = 0
    for file in files:
        if file.size is None or file.size > SMALL_FILE_BYTES:
            yield [file]
            continue
        if len(group) == most_files or group_bytes + file.size > SMALL_FILE_BYTES:
            yield group
            group, group_bytes = [], 0
        group.append(file)
        group_bytes += file.size
    if group:
        yield group


def _local_entries(path: Path, relative: str, ancestors: tuple[Path, ...]) -> Iterator[Entry]:
    """Links are followed, since the DFS has none."""
    if not path.exists():
        why = "this link leads nowhere" if path.is_symlink() else "no such local file or folder"
        raise NotFound(why, str(path))
    status = path.stat()
    if not os.access(path, os.R_OK):
        raise PermissionError(13, "Permission denied", str(path))
    opener: Opener = partial(open_local, path)
    if stat.S_ISDIR(status.st_mode):
        if (real := path.resolve()) in ancestors:
            raise BadRequest("this link leads back to a folder that holds it", str(path))
        yield Entry(relative, None)
        for child in sorted(path.iterdir()):
            below = posixpath.join(relative, child.name)
            yield from _local_entries(child, below, (*ancestors, real))
    elif stat.S_ISREG(status.st_mode):
        yield Entry(relative, opener, status.st_size)
    elif not relative:
        yield Entry(relative, opener)  # A pipe that the user named, such as `<(command)`.
    else:
        raise BadRequest("this is neither a file nor a folder; move it away first", str(path))


# Moving local files into the DFS: a copy, and then the one place where we delete a user's own.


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
