"""The event log as a user may see it: nothing about a file that the user could not find and read.

An event that is withheld keeps its place in the page, so that readers page through the log alike.
"""

from functools import cache

from msgspec.structs import replace

from dfswire import paths
from dfswire.events import Event, LoggedEvent, Withheld
from dfswire.messages.accounts import Principal
from namenode.access.permissions import READ, allows, can_find
from namenode.chunks.catalog import Catalog
from namenode.metadata.database import ROOT
from namenode.namespace.inode import Inode
from namenode.namespace.tree import Tree

OWN = ""
"""In place of a path, for a file that is the user's own: its events are shown as they are."""


def redact(
    page: list[LoggedEvent], who: Principal, tree: Tree, catalog: Catalog
) -> list[LoggedEvent]:
    def path_if_visible(inode: Inode) -> str | None:
        if inode.uid == who.uid:
            return OWN
        folders = tree.above(inode)
        if (
            can_find(folders, who)
            and allows(inode, who, READ)
            and folders
            and folders[0].id == ROOT
        ):
            return "/".join(["", *(each.name for each in folders[1:]), inode.name])
        return None

    @cache
    def path_of_chunk(chunk: int) -> str | None:
        found = (path_if_visible(tree[file]) for file in catalog.files_of(chunk))
        return next((path for path in found if path is not None), None)

    def shown(event: Event) -> Event | None:
        path = getattr(event, "path", None)
        if (chunk := getattr(event, "chunk", None)) is not None:
            if (path_now := path_of_chunk(chunk)) is None:
                return None
            # Another's file may have been written under a name that is still a secret.
            return replace(event, path=path_now) if path and path_now != OWN else event
        if path is None or paths.is_within(path, paths.home_folder(who.name)):
            return event
        inodes, missing = tree.along(path)
        is_visible = not missing and can_find(inodes[:-1], who) and allows(inodes[-1], who, READ)
        return event if is_visible or (not missing and inodes[-1].uid == who.uid) else None

    if who.is_administrator:
        return page
    return [
        replace(entry, event=event)
        if (event := shown(entry.event))
        else LoggedEvent(entry.number, 0, Withheld())
        for entry in page
    ]


def without_traces_of_paths(
    page: list[LoggedEvent], redacted: list[LoggedEvent]
) -> list[LoggedEvent]:
    """For events that were asked for by path: a placeholder would confirm a guess at a name."""
    return [
        told
        for entry, told in zip(page, redacted, strict=True)
        if hasattr(entry.event, "chunk") or not isinstance(told.event, Withheld)
    ]
