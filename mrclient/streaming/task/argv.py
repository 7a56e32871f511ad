"""Turning a user's command into one that the system will start.

Scripts come without an execute bit or a shebang, with Windows line ends, or asking for a `python`
that this machine calls something else. None of that is worth a failed job.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

HEAD_BYTES = 4096
PYTHON_FOLDER = ".minidfs-bin"

_INTERPRETERS = {
    ".py": ["python"],
    ".sh": ["bash"],
    ".bash": ["bash"],
    ".awk": ["awk", "-f"],
    ".sed": ["sed", "-f"],
    ".pl": ["perl"],
    ".rb": ["ruby"],
    ".r": ["Rscript"],
    ".js": ["node"],
    ".php": ["php"],
}
_OUR_PYTHON = ("python", "python3")
_PYTHON = re.compile(r"python[\d.]*")
_PYTHON_IMPORT = re.compile(rb"^(import \w|from [\w.]+ import )", re.MULTILINE)


def is_script(path: Path) -> bool:
    return path.suffix.lower() in _INTERPRETERS or _head(path).startswith(b"#!")


def command_environment(extra: Mapping[str, str]) -> dict[str, str]:
    """The task's own, in which `python` and `python3` are the Python that submitted the job."""
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    environment.pop("PYTHONUNBUFFERED", None)  # It would cost a system call for each print().
    environment["PATH"] = f"{_python_folder()}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    return environment | dict(extra)


def startable(words: list[str], search_path: str) -> list[str]:
    """The command to execute. This mends the task's own copies of the files that it names."""
    for word in filter(_is_shipped, words):
        _mend(Path(word))
    if os.path.isfile(words[0]):
        words = [*_interpreter_of(Path(words[0])), os.path.join(".", words[0]), *words[1:]]
    return [_installed(words[0], search_path), *words[1:]]


def _is_shipped(word: str) -> bool:
    return os.path.isfile(word) and Path(word).resolve().is_relative_to(Path.cwd())


def _mend(file: Path) -> None:
    file.chmod(0o700)
    head = _head(file)
    if is_script(file) and b"\0" not in head and head.partition(b"\n")[0].endswith(b"\r"):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n"))


def _interpreter_of(file: Path) -> list[str]:
    """Empty for a compiled program."""
    head = _head(file).removeprefix(b"\xef\xbb\xbf")
    if head.startswith(b"#!") and (words := os.fsdecode(head[2:].partition(b"\n")[0]).split()):
        if (
            os.path.basename(words[0]) == "env"
            and words[1:]
            and re.fullmatch(r"\w[\w.]*", words[1])
        ):
            return words[1:]
        return words
    if b"\0" in head:
        return []
    return _INTERPRETERS.get(
        file.suffix.lower(), ["python" if _PYTHON_IMPORT.search(head) else "sh"]
    )


def _installed(program: str, search_path: str) -> str:
    """The program if it is there, or else what stands in for it on this machine."""
    if program.removesuffix(".exe") in _OUR_PYTHON:
        return sys.executable
    name = os.path.basename(program)
    if shutil.which(program, path=search_path):
        return program
    if _PYTHON.fullmatch(name):
        return sys.executable
    return name if os.path.isabs(program) and shutil.which(name, path=search_path) else program


def _python_folder() -> Path:
    """Where a shell script finds `python`. Links would lead it out of its virtual environment."""
    folder = Path(PYTHON_FOLDER).absolute()
    if not folder.exists():
        folder.mkdir()
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'
        for name in _OUR_PYTHON:
            (folder / name).write_bytes(os.fsencode(script))
            (folder / name).chmod(0o700)
    return folder


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(HEAD_BYTES)
