"""`python -m scheduler HOME [NAME]` runs one of a cluster's schedulers in the foreground."""

from typing import NoReturn

from dfswire.clock import Clock
from dfswire.cluster.home import SCHEDULER, ClusterHome
from dfswire.daemon import name_here, run_from_command_line, run_in_foreground
from dfswire.rpc.network import Network
from scheduler.server import serve


def main(home: ClusterHome, name: str | None = None) -> NoReturn:
    chosen = name_here(home, SCHEDULER, name)
    run_in_foreground(home, chosen, lambda: serve(home, chosen, Clock(), Network()))


if __name__ == "__main__":
    run_from_command_line(main, "scheduler", "NAME")
