"""`python -m chunkserver HOME [NODE]` runs one of a cluster's chunkservers in the foreground."""

from typing import NoReturn

from chunkserver.server import serve
from chunkserver.storage.disk import Disk
from dfswire.cluster.home import ClusterHome
from dfswire.daemon import run_from_command_line, run_in_foreground
from dfswire.errors import BadRequest
from dfswire.rpc.network import Network


def main(home: ClusterHome, name: str | None = None) -> NoReturn:
    """On a machine that has one node, it need not be named."""
    named = [node for node in home.settings.nodes if name in (None, node.name)]
    if len(named) != 1:
        names = ", ".join(node.name for node in home.settings.nodes)
        raise BadRequest(f"name one of this machine's nodes: {names or 'it has none'}")
    run_in_foreground(home, named[0].name, lambda: serve(home, named[0], Network(), Disk()))


if __name__ == "__main__":
    run_from_command_line(main, "chunkserver", "NODE")
