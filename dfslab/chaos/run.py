"""One run of chaos, from an empty cluster to the verdict."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import NamedTuple

from dfslab.chaos.attacker import Attacker
from dfslab.chaos.clients import SHARED_LOG, FileClient
from dfslab.chaos.jobs import JobClient
from dfslab.chaos.model import FileHistories, SharedLog
from dfslab.chaos.verdict import check_content, check_healing
from dfslab.faults import FAULTY_SEAMS
from dfslab.faults.network import FaultyNetwork
from dfslab.faults.switchboard import Switchboard
from dfslab.local.cluster import temporary_cluster
from dfslab.local.creation import new_settings
from dfswire.cluster.settings import Timers
from mrclient.files.filesystem import FileSystem, connect

TIMERS = Timers(
    heartbeat_s=0.2,
    stale_s=0.8,
    dead_s=1.6,
    stall_s=1.5,
    retry_s=30,
    lease_s=3,
    trash_s=3600,
    scrub_pause_s=1,
    locality_wait_s=0.3,
)
"""Short, so that a run meets many deaths, repairs and expiries in a minute."""

FILE_CLIENTS = 4
THINK_S = 0.02


class Outcome(NamedTuple):
    faults: Counter[str]
    work: Counter[str]
    replicas: int


def run_chaos(seed: int, faults: int, say: Callable[[str], None]) -> Outcome:
    """Raises `Violation`, or whatever a client met, if minidfs breaks a promise."""
    with temporary_cluster(new_settings(timers=TIMERS), FAULTY_SEAMS) as cluster:
        folder = cluster.home.folder

        def new_client() -> FileSystem:
            return connect(folder, network=FaultyNetwork(Switchboard(folder)))

        fs, histories, log = connect(folder), FileHistories(), SharedLog()
        fs.create(SHARED_LOG, chunk_size=20_000).close()
        clients: list[FileClient | JobClient] = [JobClient(new_client(), Random(f"{seed} jobs"))]
        for name in (f"client-{number}" for number in range(FILE_CLIENTS)):
            clients.append(FileClient(name, new_client(), histories, log, Random(f"{seed} {name}")))
        attacker = Attacker(cluster, fs, Random(seed), say)
        _attack_while_clients_work(attacker, faults, clients)
        check_content(fs, histories, log)
        replicas = check_healing(fs)
        return Outcome(attacker.tally, sum((c.tally for c in clients), Counter()), replicas)


def _attack_while_clients_work(
    attacker: Attacker, faults: int, clients: list[FileClient | JobClient]
) -> None:
    stop = threading.Event()

    def work(client: FileClient | JobClient) -> None:
        while not stop.wait(THINK_S):
            client.step()

    with ThreadPoolExecutor(len(clients)) as threads:
        working = [threads.submit(work, client) for client in clients]
        try:
            while attacker.tally.total() < faults and not any(w.done() for w in working):
                attacker.play_round(most_faults=faults - attacker.tally.total())
        finally:
            stop.set()
        for client in working:
            client.result()
