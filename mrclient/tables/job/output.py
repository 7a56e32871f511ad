"""Making a job's parts into a folder that appears whole or not at all.

The parts go to a hidden draft first, because only the client learns whether a speculation held.
"""

import os
import posixpath
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dfswire.errors import DfsError, output_exists
from dfswire.paths import SUCCESS_FILE, local_path
from mrclient.submit.committer import draft_of, upload_output
from mrclient.submit.inputs import is_local_output
from mrclient.tables.job.launch import Output, RunOptions, run_job
from mrclient.tables.job.program import Functions
from mrclient.tables.job.sources import JobInput


def run_to_folder(
    given: JobInput, functions: Functions, options: RunOptions, folder: str, suffix: str
) -> str:
    if not is_local_output(folder, by_default=not given.is_on_cluster):
        return _run_to_dfs(given, functions, options, given.dfs.fs.resolve(folder), suffix)
    target = Path(local_path(folder)).absolute()
    if target.exists():
        raise output_exists(str(target))
    with run_job(given, functions, options) as output:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(target) as draft:
            _save(output, draft, suffix)
    return str(target)


def _run_to_dfs(
    given: JobInput, functions: Functions, options: RunOptions, target: str, suffix: str
) -> str:
    fs = given.dfs.fs
    if fs.exists(target):
        raise output_exists(target, in_dfs=True)
    if not given.is_on_cluster:
        with run_job(given, functions, options) as output, TemporaryDirectory() as scratch:
            upload_output(fs, _save(output, Path(scratch, "output"), suffix), target)
        return target
    draft = posixpath.join(posixpath.dirname(target), f".output-{os.urandom(6).hex()}")
    try:
        with run_job(given, functions, options, draft):
            for name in fs.listdir(draft):
                if suffix and name != SUCCESS_FILE:
                    fs.rename(f"{draft}/{name}", f"{draft}/{name}{suffix}")
            fs.rename(draft, target)
    except BaseException:
        with suppress(DfsError):  # Safe: the draft's name is random and ours alone.
            fs.remove(draft, recursive=True, skip_trash=True)
        raise
    return target


def _save(output: Output, folder: Path, suffix: str) -> Path:
    folder.mkdir()
    for number, open_part in enumerate(output.parts):
        with open_part() as part, (folder / f"part-{number:05}{suffix}").open("wb") as file:
            shutil.copyfileobj(part, file)
    (folder / SUCCESS_FILE).touch()
    return folder
