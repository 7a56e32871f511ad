"""Locality switched off: a task policy that never looks at where the input lies."""

from collections.abc import Sequence
from itertools import chain
from random import Random

from dfslab.faults.seams import faulty_seams
from dfslab.local.seams import Seams
from dfswire.cluster.home import ClusterHome
from scheduler.policy import Assignment, WaitingJob, Worker

BLIND_SEAMS = "dfslab.experiments.blind:blind_seams"


class AnyFreeSlot:
    def __init__(self, random: Random) -> None:
        self._random = random

    def choose(self, workers: Sequence[Worker], jobs: Sequence[WaitingJob]) -> Assignment | None:
        free = [worker for worker in workers if worker.free_slots]
        for job in jobs:
            for task in chain(job.retries, job.fresh.everywhere()):
                return Assignment(task, self._random.choice(free), "it has a free slot")
        return None


def blind_seams(home: ClusterHome, daemon: str) -> Seams:
    return faulty_seams(home, daemon)._replace(task_policy=AnyFreeSlot(Random()))
