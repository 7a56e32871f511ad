"""Moving a job's output between this machine and the DFS, so that it appears all at once."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from dfswire.errors import DfsError
from mrclient.files.filesystem import FileSystem
from mrclient.launch.data.outputs import draft_of
from mrclient.transfer.batch import run_copies
from mrclient.transfer.download import prepare_download
from mrclient.transfer.upload import Upload, local_source


def download_output(fs: FileSystem, folder: str, target: Path) -> None:
    with draft_of(target) as draft:
        run_copies(prepare_download(fs, [fs.stat(folder)], str(draft)))


def upload_output(fs: FileSystem, folder: Path, target: str) -> None:
    draft = posixpath.join(posixpath.dirname(fs.resolve(target)), f".output-{os.urandom(6).hex()}")
    try:
        run_copies(Upload(fs).prepare([local_source(str(folder))], draft))
        fs.rename(draft, target)
    except BaseException:
        # Safe: the draft's name is random and ours alone. If the rename went through after all,
        # nothing has that name any more.
        with suppress(DfsError):
            fs.remove(draft, recursive=True, skip_trash=True)
        raise
