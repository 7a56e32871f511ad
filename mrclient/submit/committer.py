"""Output folders on this machine: they must be new, and they appear whole or not at all."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from dfswire.errors import DfsError, output_exists
from dfswire.paths import local_path
from mrclient.files.copy.batch import run_copies
from mrclient.files.copy.download import prepare_download
from mrclient.files.copy.small_files import upload_many
from mrclient.files.copy.upload import local_source, plan_upload
from mrclient.files.filesystem import FileSystem
from mrclient.submit.inputs import Dfs, is_local_output


@contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """A path at which to make the folder. It gets its name only if the block succeeds."""
    with TemporaryDirectory(prefix=".minidfs-", dir=folder.parent) as beside:
        yield (draft := Path(beside, "output"))
        draft.rename(folder)


class LocalOutput:
    """The folder for output that is made on this machine, wherever it is meant to end up."""

    def __init__(self, output: str | None, dfs: Dfs, scratch: Path) -> None:
        named = local_folder(output, by_default=True)
        self.folder = named or scratch / "output"
        self._dfs = dfs
        self._dfs_target = None if named else output
        if self._dfs_target and dfs.fs.exists(self._dfs_target):
            raise output_exists(self._dfs_target, in_dfs=True)

    def publish(self) -> None:
        if self._dfs_target:
            upload_output(self._dfs.fs, self.folder, self._dfs_target)

    def parts(self) -> list[Callable[[], BinaryIO]]:
        return [partial(_open_bytes, part) for part in sorted(self.folder.glob("part-*"))]


def _open_bytes(path: Path) -> BinaryIO:
    return path.open("rb")


def local_folder(output: str | None, by_default: bool) -> Path | None:
    if output is None or not is_local_output(output, by_default):
        return None
    folder = Path(local_path(output)).absolute()
    if folder.exists():
        raise output_exists(str(folder))
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder


# Moving a job's output between this machine and the DFS, so that it appears all at once.


def download_output(fs: FileSystem, folder: str, target: Path) -> None:
    with draft_of(target) as draft:
        run_copies(prepare_download(fs, [fs.stat(folder)], str(draft)))


def upload_output(fs: FileSystem, folder: Path, target: str) -> None:
    draft = posixpath.join(posixpath.dirname(fs.resolve(target)), f".output-{os.urandom(6).hex()}")
    try:
        upload_many(fs, plan_upload(fs, [local_source(str(folder))], draft))
        fs.rename(draft, target)
    except BaseException:
        # Safe: the draft's name is random and ours alone. If the rename went through after all,
        # nothing has that name any more.
        with suppress(DfsError):
            fs.remove(draft, recursive=True, skip_trash=True)
        raise
