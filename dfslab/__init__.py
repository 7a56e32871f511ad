"""The laboratory: a whole cluster on one machine, and ways to watch it and break it."""

import os
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from dfslab.notebook import Lab


def cluster(
    home: str | os.PathLike[str] | None = None,
    *,
    racks: int | None = None,
    nodes_per_rack: int | None = None,
    chunk_size: int | str | None = None,
    replication: int | None = None,
    namenodes: Literal[1, 3, 5] | None = None,
) -> "Lab":
    """Start or reuse the cluster in `home`, by default `DFS_HOME`, for a notebook to work with.

    The options are those of `dfs cluster up`. The cluster outlives the notebook's kernel.
    """
    from dfslab.notebook import open_lab  # Tasks import this package, and need none of that.

    return open_lab(home, racks, nodes_per_rack, chunk_size, replication, namenodes)
