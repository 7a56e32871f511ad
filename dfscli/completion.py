"""What Tab offers for an argument. With no cluster to ask, that is nothing."""

import os
import posixpath
import re
from itertools import islice, takewhile
from typing import Any

import click
from click.shell_completion import BashComplete, CompletionItem, split_arg_string

from dfswire.cluster.home import MASTERS, NAMENODE, ClusterHome
from dfswire.errors import DfsError
from dfswire.limits import PAGE_ITEMS
from dfswire.text import printable
from mrclient.files.filesystem import connect


def dfs_paths(context: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    start = posixpath.basename(typed)
    folder = typed.removesuffix(start)
    try:
        fs = connect()
        exact = [found] if start and (found := fs.find(typed)) and found.name == start else []
        longer = takewhile(lambda e: e.name.startswith(start), fs.scandir(folder or ".", start))
        names = [e.name + "/" * e.is_folder for e in (*exact, *islice(longer, PAGE_ITEMS))]
    except DfsError:
        return []
    return [CompletionItem(folder + name, in_dfs=True) for name in names if printable(name) == name]


def local_then_either(
    context: click.Context, param: click.Parameter, typed: str
) -> list[CompletionItem]:
    """After the first source, a word may be another source or the target."""
    found = dfs_paths(context, param, typed) if _has_argument(context) else []
    return found or [CompletionItem(typed, type="file")]


def dfs_then_either(
    context: click.Context, param: click.Parameter, typed: str
) -> list[CompletionItem]:
    if not _has_argument(context):
        return dfs_paths(context, param, typed)
    found = dfs_paths(context, param, typed) if typed.startswith("/") else []
    return found or [CompletionItem(typed, type="file")]


def nodes(context: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        return [node.name for node in ClusterHome().settings.nodes if node.name.startswith(typed)]
    except DfsError:
        return []


def namenodes(context: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        return [name for name in ClusterHome().names_for(NAMENODE) if name.startswith(typed)]
    except DfsError:
        return []


def daemons_and_racks(context: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        home = ClusterHome()
    except DfsError:
        return []
    names = {*home.processes(), *MASTERS, "active", *(node.rack for node in home.settings.nodes)}
    return sorted(name for name in names if name.startswith(typed))


def _has_argument(context: click.Context) -> bool:
    arguments = (p for p in context.command.params if isinstance(p, click.Argument))
    return any(context.params.get(argument.name or "") for argument in arguments)


# `filenames` has bash quote the name, and `default` falls back on local files.
_SCRIPT = """\
%(complete_func)s() {
    local reply
    COMPREPLY=()
    while IFS= read -r reply; do
        case $reply in
            file,*) compopt -o default; continue ;;
            path,*/) compopt -o filenames -o nospace ;;
            path,*) compopt -o filenames ;;
        esac
        [[ $reply ]] && COMPREPLY+=("${reply#*,}")
    done < <(DFS_LINE=${COMP_LINE:0:COMP_POINT} DFS_WORD=$2 %(complete_var)s=bash_complete "$1")
}
complete -F %(complete_func)s %(prog_name)s
"""


class Bash(BashComplete):
    """Tab completion in bash. Click's own neither quotes names nor copes with a colon in one."""

    source_template = _SCRIPT

    def source(self) -> str:
        return self.source_template % self.source_vars()

    def get_completion_args(self) -> tuple[list[str], str]:
        # The extra letter makes a last word even where none has been begun.
        _, *arguments, last = split_arg_string(os.environ["DFS_LINE"] + "x")
        return arguments, last[:-1]

    def format_completion(self, item: "CompletionItem[Any]") -> str:
        """Bash replaces only `DFS_WORD`: what follows the last colon or opening quote."""
        typed, replaced = self.get_completion_args()[1], os.environ["DFS_WORD"]
        if not typed.endswith(replaced):
            replaced = re.sub(r"\\(.)", r"\1", replaced)
        kept = typed.removesuffix(replaced)
        return f"{'path' if item.in_dfs else item.type},{item.value.removeprefix(kept)}"
