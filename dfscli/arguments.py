"""Kinds of argument and option that several commands share."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from dfscli import completion
from dfscli.output import say
from dfscli.paths import matches
from dfswire.cluster.home import default_folder
from dfswire.errors import DfsError, NotRunning, TryAgain, describe_error
from dfswire.limits import MAX_REPLICATION, check_chunk_size, check_quota
from dfswire.messages.files import FileStatus
from dfswire.text import parse_size
from mrclient.files.filesystem import FileSystem, require_administrator


# Not `ParamType[int]`: older releases of click, which we allow, cannot subscript it.
class _Size(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def __init__(self, check: Callable[[int], None] = lambda size: None) -> None:
        self._check = check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            size = parse_size(str(value))
            self._check(size)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return size


class _DfsPath(click.ParamType):  # type: ignore[type-arg]
    name = "path"

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return completion.dfs_paths(ctx, param, incomplete)


def _writable_place(
    context: click.Context, option: click.Parameter, file: Path | None
) -> Path | None:
    """Refuse a file that cannot be written before the run, and not after it."""
    if file and not os.access(file.parent, os.W_OK):
        raise click.BadParameter(f"cannot write into {file.parent}")
    return file


class AdministratorsCommand(click.Command):
    """A command that a user's DFS_HOME refuses at once, before it starts or changes anything."""

    def invoke(self, ctx: click.Context) -> Any:
        require_administrator(default_folder())
        return super().invoke(ctx)


class AdministratorsGroup(click.Group):
    command_class = AdministratorsCommand


SIZE = _Size()
QUOTA_SIZE = _Size(check_quota)
CHUNK_SIZE = _Size(check_chunk_size)
REPLICATION = click.IntRange(1, MAX_REPLICATION)
DFS_PATH = _DfsPath()

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
human_option = click.option("-h", "--human", is_flag=True, help="Sizes in KiB, MiB and GiB.")
force_option = click.option("-f", "--force", is_flag=True, help="Replace files that exist.")
chunk_size_option = click.option("--chunk-size", type=CHUNK_SIZE, help="Such as 64K or 64M.")
html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_writable_place,
    help="Save a replay: one page that tells the run in steps.",
)
paths_argument = click.argument("paths", nargs=-1, required=True, type=DFS_PATH)


def for_each_match(
    fs: FileSystem,
    patterns: Iterable[str],
    action: Callable[[FileStatus], object],
    missing_ok: bool = False,
) -> None:
    """Like Unix commands, go on past a path that is refused, and exit with 1 at the end."""
    for pattern in patterns:
        with going_on_after_errors():
            for status in fs.glob(pattern) if missing_ok else matches(fs, pattern):
                with going_on_after_errors():
                    action(status)


@contextmanager
def going_on_after_errors() -> Iterator[None]:
    try:
        yield
    except (NotRunning, TryAgain):
        raise  # The next path would only wait as long, for the same answer.
    except DfsError as error:
        report_refusal(error)


def report_refusal(error: DfsError) -> None:
    """The command goes on, and exits with 1 at the end."""
    say(f"dfs: {describe_error(error)}")
    click.get_current_context().meta["failed"] = True
