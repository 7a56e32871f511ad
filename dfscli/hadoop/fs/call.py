"""One call of a file command: its arguments, and its paths and errors in Hadoop's words."""

import errno
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from dfscli.hadoop.conventions import filesystem_url, short_size
from dfscli.output import say
from dfscli.paths import matches
from dfswire import paths
from dfswire.errors import DfsError, NotAFolder, NotRunning, ReadOnly, TryAgain, describe_error
from dfswire.messages.files import FileStatus
from mrclient.files.filesystem import FileSystem, connect

# Scripts look for these words.
REASONS: dict[int | None, str] = {
    errno.ENOENT: "No such file or directory",
    errno.EEXIST: "File exists",
    errno.EISDIR: "Is a directory",
    errno.ENOTDIR: "Is not a directory",
    errno.ENOTEMPTY: "Directory is not empty",
}


@dataclass
class Call:
    name: str
    flags: set[str]
    operands: list[str]
    chunk_size: int | None = None
    replication: int | None = None
    failed: bool = False
    names_copied: set[str] = field(default_factory=set)
    _typed: dict[str, str] = field(default_factory=dict)
    """How the user wrote each path that we have resolved."""

    @cached_property
    def fs(self) -> FileSystem:
        return connect()

    def resolve(self, typed: str) -> str:
        path = self.fs.resolve(typed)
        self._typed[path] = typed
        return path

    def matches(self, typed: str) -> list[FileStatus]:
        self.resolve(typed)
        return matches(self.fs, typed)

    def all_matches(self, patterns: Sequence[str]) -> list[FileStatus]:
        found: list[FileStatus] = []
        self.for_each_match(patterns, lambda status, typed: found.append(status))
        return found

    def for_each_match(
        self,
        patterns: Sequence[str],
        action: Callable[[FileStatus, str], object],
        missing_ok: bool = False,
    ) -> None:
        """`action` also gets the pattern that matched, for `shown`."""
        for pattern in patterns:
            with self.attempt():
                for status in self.fs.glob(pattern) if missing_ok else self.matches(pattern):
                    with self.attempt():
                        action(status, pattern)

    def shown(self, path: str, typed: str) -> str:
        """Hadoop answers in the style that it was asked in: relative, absolute or a URL."""
        if paths.has_scheme(typed):
            scheme, slashes, rest = typed.partition("://")
            host = rest.partition("/")[0] if scheme == "hdfs" else ""
            return f"{scheme}://{host}{path}" if slashes else path
        return path if typed.startswith("/") else posixpath.relpath(path, self.fs.resolve("."))

    def size_text(self, size: int) -> str:
        return short_size(size) if "-h" in self.flags else str(size)

    def check_destination(self, typed: str, sources: int = 1) -> None:
        """Hadoop makes no missing folder, where we would. The exception is the user's home."""
        path = self.resolve(typed)
        if existing := self.fs.find(path):
            if sources > 1 and not existing.is_folder:
                raise NotAFolder("this is a file, not a folder", path)
            return
        home = self.fs.resolve(".")
        is_folder = sources > 1 or typed.endswith("/") or path == home
        folder = path if is_folder else posixpath.dirname(path)
        if folder == home:
            with changing("create directory", home):
                self.fs.mkdir(home, parents=True)
        elif not self.fs.exists(folder):
            url = filesystem_url(self.fs)
            raise DfsError(f"`{typed}': {REASONS[errno.ENOENT]}: `{url}{path}'")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Report a refusal and go on to the next path, as Hadoop does."""
        try:
            yield
        except (NotRunning, TryAgain):
            raise  # The next path would only wait as long, for the same answer.
        except OSError as error:
            if not (isinstance(error, DfsError) or error.filename):
                raise  # It is no path's fault: stdout is closed, or full.
            say(f"{self.name}: {self._describe(error)}")
            self.failed = True

    def _describe(self, error: OSError) -> str:
        if not error.filename:
            return describe_error(error)
        path = self._typed.get(error.filename, error.filename)
        return f"`{path}': {REASONS.get(error.errno, error.strerror)}"


@contextmanager
def changing(what: str, path: str) -> Iterator[None]:
    try:
        yield
    except ReadOnly:
        raise ReadOnly(f"Cannot {what} {path}. Name node is in safe mode.") from None
