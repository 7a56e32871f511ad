"""`python -m namenode HOME [NAME]` runs a cluster's NameNode in the foreground.

One of three serves nothing alone. So with no NAME, any others of this machine that are stopped run
too, as its children.
"""

import subprocess
import sys
from typing import NoReturn

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.daemon import name_here, run_from_command_line, run_in_foreground
from dfswire.rpc.network import Network
from namenode.server import serve


def main(home: ClusterHome, name: str | None = None) -> NoReturn:
    chosen = name_here(home, NAMENODE, name)
    stopped = [] if name else [each for each in home.namenodes() if not home.find(each)]
    own, *others = stopped or [chosen]
    run_in_foreground(home, own, lambda: _serve_beside(home, own, others))


async def _serve_beside(home: ClusterHome, name: str, others: list[str]) -> None:
    command = [sys.executable, "-P", "-m", "namenode", str(home.folder)]
    children = [subprocess.Popen([*command, other]) for other in others]
    try:
        await serve(home, name, Clock(), Network())
    finally:
        for child in children:
            child.terminate()
            child.wait()


if __name__ == "__main__":
    run_from_command_line(main, "namenode", "NAME")
