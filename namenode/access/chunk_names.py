"""What people call a chunk: its number in its file, and that file's path as it is now.

A user is told only of files that the user could find and read, or is writing, or has staged.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from dfswire import paths
from dfswire.messages.accounts import Principal
from dfswire.messages.files import ChunkPlace, ListHolders, NameChunks, Piece
from namenode.access.permissions import READ, allows, can_find
from namenode.chunks.catalog import Catalog
from namenode.chunks.replicas import Locations
from namenode.metadata.database import DRAFTS, JOBS, ROOT
from namenode.namespace.tree import Tree
from namenode.namespace.writes import Write, Writes


@dataclass
class ChunkNames:
    """The handlers of `NameChunks` and `ListHolders`."""

    _tree: Tree
    _catalog: Catalog
    _locations: Locations
    _writes: Writes

    def name(self, request: NameChunks, who: Principal) -> dict[int, ChunkPlace]:
        only = self._tree.look_up_file(request.within).contents if request.within else None

        @cache
        def path_of(file: int) -> str:
            return self._path_for(who, file) if only is None else request.within * (file == only)

        by_file: dict[int, dict[int, int]] = defaultdict(dict)
        for chunk in request.chunks:
            for file, start in self._catalog.starts_of(chunk):
                if path_of(file):
                    by_file[file][start] = chunk
                    break
        return {
            chunks[start]: ChunkPlace(path_of(file), number, start)
            for file, chunks in by_file.items()
            for start, number in self._numbers(file, sorted(chunks)).items()
        }

    def holders(self, request: ListHolders, who: Principal) -> dict[int, list[Piece]]:
        visible = self._catalog.get_many(list(self.name(NameChunks(request.chunks), who)))
        return {
            chunk.id: [(node, replica.index) for node, replica in self._locations.all_of(chunk)]
            for chunk in visible.values()
        }

    def _path_for(self, who: Principal, file: int) -> str:
        """Empty if no path leads to the file, or if the caller may not know it."""
        inode = self._tree[file]
        way = self._tree.above(inode)
        below = "".join(f"/{each.name}" for each in (*way[1:], inode))
        if way[0].id == ROOT:
            may_read = who.is_administrator or inode.uid == who.uid or allows(inode, who, READ)
            return below if may_read and can_find(way, who) else ""
        if not who.is_administrator and inode.uid != who.uid:
            return ""
        if write := self._write_to(file):
            return write.path
        return paths.JOBS_FOLDER + below if way[0].id == JOBS else ""

    def _numbers(self, file: int, starts: list[int]) -> dict[int, int]:
        """By rising offset. Appends leave short chunks, so those before each must be counted."""
        count = self._catalog.count_extents
        numbers, number, counted_to = {}, 1, 0
        for start in starts:
            number += count(file, counted_to, start)
            numbers[start], counted_to = number, start
        if write := self._write_to(file):
            before = count(write.appends_to, 0, write.start) if write.appends_to else 0
            size = self._tree[file].chunk_size
            for start in starts:  # A draft may have gaps, where chunks are yet to be placed.
                numbers[start] = before + max(numbers[start], (start - write.start) // size + 1)
        return numbers

    def _write_to(self, file: int) -> Write | None:
        inode = self._tree[file]
        return self._writes.find(inode.name) if inode.parent == DRAFTS else None
