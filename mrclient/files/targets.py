"""Where things end up when they are copied or moved to a DFS path."""

import posixpath
from collections import Counter
from collections.abc import Sequence

from dfswire.errors import BadRequest, IsAFolder, NotAFolder
from mrclient.files.filesystem import FileSystem


def targets_for(fs: FileSystem, names: Sequence[str], destination: str) -> list[str]:
    """Where each named thing goes, as with `cp`: into a folder, or else to that very path."""
    path, existing = fs.resolve(destination), fs.find(destination)
    is_home = path == fs.resolve(".")
    wants_folder = len(names) > 1 or destination.endswith("/") or is_home
    if existing and wants_folder and not existing.is_folder:
        raise NotAFolder("this is a file, not a folder", path)
    if not (wants_folder or (existing and existing.is_folder)):
        return [path]
    if "" in names:
        raise IsAFolder("this is a folder; give the new file's whole path", path)
    if len(set(names)) < len(names):
        [(twice, _)] = Counter(names).most_common(1)
        raise BadRequest(f"more than one of the sources is called {twice}", path)
    return [posixpath.join(path, name) for name in names]
