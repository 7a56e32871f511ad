"""Copying out of the DFS. Nothing partial ever bears a target's name."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from dfswire.errors import AlreadyExists, BadRequest, IsAFolder, NotAFolder, NotFound, Unauthorized
from dfswire.messages.files import FileStatus
from mrclient.files.filesystem import FileSystem
from mrclient.transfer.batch import SMALL_FILE_BYTES, Advance, FileCopy


@contextmanager
def creating_whole(target: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes the name `target` only if the block succeeds."""
    check_target(target, is_folder=False, overwrite=overwrite)
    draft = target.with_name(f".dfs-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            yield file
        check_target(target, is_folder=False, overwrite=overwrite)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)  # Safe: it is ours, and the DFS has its content.


def check_target(target: Path, is_folder: bool, overwrite: bool) -> None:
    if os.path.lexists(target):
        _check_replaceable(target, is_folder, overwrite)
    elif not target.parent.is_dir():
        raise NotFound("there is no such local folder; make it first", str(target.parent))
    folder = target if target.is_dir() else target.parent
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Unauthorized("you may not write in this local folder", str(folder))


def _check_replaceable(target: Path, is_folder: bool, overwrite: bool) -> None:
    # A link could lead the copy outside its target, and replacing a device would break it.
    if target.is_symlink() or not (target.is_file() or target.is_dir()):
        raise BadRequest("this is a link or a device, so it is not replaced", str(target))
    if target.is_dir() and not is_folder:
        raise IsAFolder("a folder cannot be replaced by a file", str(target))
    if is_folder and not target.is_dir():
        raise NotAFolder("a file cannot be replaced by a folder", str(target))
    if not overwrite:
        remedy = "copy into it" if is_folder else "replace it"
        raise AlreadyExists(f"this already exists here; use -f to {remedy}", str(target))


def prepare_download(
    fs: FileSystem, sources: Sequence[FileStatus], destination: str, overwrite: bool = False
) -> list[FileCopy]:
    """Check everything, make the folders, and return the copies that remain to be run."""
    planned: dict[Path, FileStatus] = {}
    for source in sources:
        target = _target_for(source, destination, len(sources))
        if target in planned:
            raise BadRequest(f"more than one of the sources is called {source.name}", destination)
        check_target(target, source.is_folder, overwrite)
        planned[target] = source
        for entry in fs.walk(source.path) if source.is_folder else ():
            # A DFS name is never `..` and holds no slash, so this stays below the target.
            below = target / entry.path[len(source.path) :].lstrip("/")
            if os.path.lexists(below):
                check_target(below, entry.is_folder, overwrite)
            planned[below] = entry
    for target, status in planned.items():
        if status.is_folder:
            target.mkdir(exist_ok=True)
    return [
        FileCopy(status.size, partial(_copy, fs, status.path, target, overwrite))
        for target, status in planned.items()
        if not status.is_folder
    ]


def merge(
    fs: FileSystem,
    files: Sequence[FileStatus],
    write: Callable[[memoryview], object],
    newline: bool,
    advance: Advance,
) -> None:
    for file in files:
        fs.read_through(file.path, write, advance)
        if newline and file.size:
            write(memoryview(b"\n"))


def _target_for(source: FileStatus, destination: str, sources: int) -> Path:
    if not destination:
        raise BadRequest("the local path is empty")  # Python would take it for the current folder.
    if os.path.isdir(destination):
        return Path(destination, source.name)
    if sources > 1 or (destination.endswith("/") and not source.is_folder):
        raise NotFound("there is no such local folder; make it first", destination)
    return Path(destination)


def _copy(fs: FileSystem, path: str, target: Path, overwrite: bool, advance: Advance) -> None:
    with fs.open_unbuffered(path) as source:
        # A small file is copied by a thread, which an interrupted command may leave waiting. By
        # reading first, it has no draft lying about while it waits.
        start = bytearray()
        source.copy_range(0, min(SMALL_FILE_BYTES, source.status.size), start.extend, advance)
        with creating_whole(target, overwrite) as file:
            file.write(start)
            source.copy_range(len(start), source.status.size, file.write, advance)
