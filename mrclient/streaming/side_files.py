"""Gathering the files for a task's working folder: local ones, those in the DFS, and archives."""

import os
import shutil
import tarfile
import zipfile
import zlib
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from dfswire import paths
from dfswire.errors import JobError
from dfswire.paths import local_path
from mrclient.engine.program import MAX_BUNDLE_BYTES
from mrclient.files.copy.batch import run_copies
from mrclient.files.copy.download import prepare_download
from mrclient.jobs.side_files import local_modules, path_and_name, side_files
from mrclient.streaming.task.argv import is_script
from mrclient.submit.inputs import Dfs


class Shipment:
    """What it downloads or unpacks lies in a temporary folder, which lasts as long as it does."""

    def __init__(self, dfs: Dfs) -> None:
        self._dfs = dfs
        self._named: list[str] = []
        """Each as `path#name`."""
        self._unpacked: dict[str, Path] = {}

    def add_file(self, uri: str) -> None:
        path, name = self._fetch(uri)
        self._named.append(f"{path}#{name}")

    def add_archive(self, uri: str) -> None:
        archive, name = self._fetch(uri)
        if not os.path.isfile(archive):
            raise JobError("the job needs this archive, but there is none", archive)
        if name in ("", ".", ".."):
            raise JobError(f"an archive cannot be called {name!r}", uri)
        folder = self._new_folder()
        try:
            _unpack(archive, folder, uri)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            reason = str(error).partition(":\n")[0]
            raise JobError(f"cannot be unpacked as a zip or tar file: {reason}", uri) from None
        for file in filter(Path.is_file, folder.rglob("*")):
            self._unpacked[f"{name}/{file.relative_to(folder).as_posix()}"] = file

    def add_scripts(self, words: list[str]) -> list[str]:
        """Ship the local scripts that a command names, and return it as a task must say it."""
        return [self._in_task(word, is_program=index == 0) for index, word in enumerate(words)]

    def files(self) -> dict[str, Path]:
        """By their paths in a task's folder, with the modules that the scripts import."""
        named = side_files(self._named)
        modules: dict[str, Path] = {}
        for name, path in named.items():
            if "/" not in name and path.suffix == ".py":
                imported = local_modules(path, path.parent)
                modules |= {module: file for module, file in imported.items() if file != path}
        return modules | self._unpacked | named

    def _in_task(self, word: str, is_program: bool) -> str:
        shipped = self._unpacked | side_files(self._named)
        if Path(os.path.normpath(word)).as_posix() in shipped or not os.path.isfile(word):
            return word
        path = Path(word).resolve()
        # On Windows, `which` looks in the current folder too, and so may find this very file.
        if is_program and not path.samefile(shutil.which(word) or path):
            return word  # An installed command, and a local file that happens to share its name.
        name = next((name for name, file in shipped.items() if file == path), None)
        if name is None:
            if os.path.isabs(word) or not (is_program or is_script(path)):
                return word
            name = os.path.basename(word)
            while name in shipped:
                name = f"_{name}"
            self._named.append(f"{path}#{name}")
        return name

    def _fetch(self, uri: str) -> tuple[str, str]:
        """A local path, and the name that tasks know it by."""
        path, name = path_and_name(local_path(uri))
        if not paths.has_scheme(path):
            return path, name
        fs = self._dfs.fs
        copy = str(self._new_folder() / "copy")
        source = fs.stat(path)
        _check_size(sum(file.size for file in fs.files_at(source)), uri)
        run_copies(prepare_download(fs, [source], copy))
        return copy, name

    def _new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch.name))

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="minidfs-")


def _unpack(archive: str, folder: Path, uri: str) -> None:
    if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            _check_size(sum(member.file_size for member in zipped.infolist()), uri)
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tarred:
            if not hasattr(tarfile, "data_filter"):
                raise JobError("unpacking a tar file safely needs Python 3.11.4; use a zip", uri)
            _check_size(sum(member.size for member in tarred), uri)
            tarred.extractall(folder, filter="data")


def _check_size(size_bytes: int, uri: str) -> None:
    if size_bytes > MAX_BUNDLE_BYTES:
        raise JobError(f"a job's files may come to {MAX_BUNDLE_BYTES >> 20} MiB at most", uri)
