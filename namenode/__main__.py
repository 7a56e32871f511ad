"""`python -m namenode HOME [NAME]` runs one of a cluster's NameNodes in the foreground."""

from typing import NoReturn

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.daemon import name_here, run_from_command_line, run_in_foreground
from dfswire.rpc.network import Network
from namenode.server import serve


def main(home: ClusterHome, name: str | None = None) -> NoReturn:
    chosen = name_here(home, NAMENODE, name)
    run_in_foreground(home, chosen, lambda: serve(home, chosen, Clock(), Network()))


if __name__ == "__main__":
    run_from_command_line(main, "namenode", "NAME")
