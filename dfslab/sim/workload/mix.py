"""Who does what to a simulated cluster."""

from collections.abc import Iterator
from random import Random

from dfslab.sim.hosts.cluster import Cluster
from dfslab.sim.hosts.slot import COMPUTE_BYTES_PER_S
from dfslab.sim.scenario import CHUNK_BYTES, Scenario
from dfslab.sim.workload.jobs import JobPlan
from dfslab.sim.workload.users import User, take_backups_until
from dfslab.sim.world.timeline import Activity

BUSY_S = 20
"""How long users keep starting work, and faults keep coming."""
SMALL_JOBS_PER_NODE = 4
SMALL_JOBS_LOAD = 0.75
"""The share of the slots' time that the small jobs' computing alone would take."""


def users_of(scenario: Scenario, cluster: Cluster) -> list[Activity]:
    if scenario.workload != "mixed":
        return []
    writers = [User(cluster, name).change_files_until(BUSY_S) for name in ("ann", "bob")]
    reader = User(cluster, "cy").read_inputs_until(BUSY_S)
    return [*writers, reader, take_backups_until(cluster, BUSY_S)]


def jobs_of(scenario: Scenario, cluster: Cluster) -> list[JobPlan]:
    plan = _varied_jobs if scenario.workload == "mixed" else _small_jobs
    return list(plan(cluster, scenario.random_for("jobs")))


def _varied_jobs(cluster: Cluster, random: Random) -> Iterator[JobPlan]:
    for number in (1, 2):
        yield JobPlan(
            f"sum{number}",
            start_s=random.uniform(0, BUSY_S / 2),
            input=random.choice(cluster.inputs),
            reducers=random.choice([(0,), (2,), (3,), (3,), (2, 1)]),
            uses_chance=random.random() < 0.5,
            kill_after_watches=random.randint(1, 6) if random.random() < 0.1 else None,
        )
    if random.random() < 0.1:
        start_s, path = random.uniform(0, BUSY_S / 2), random.choice(cluster.inputs)
        yield JobPlan("abandoned", start_s, path, reducers=(1,), is_abandoned=True)


def _small_jobs(cluster: Cluster, random: Random) -> Iterator[JobPlan]:
    """Jobs of a few map tasks each, which arrive at random."""
    nodes, start_s = len(cluster.machines), 0.0
    for number in range(1, SMALL_JOBS_PER_NODE * nodes + 1):
        path = random.choice(cluster.inputs)
        yield JobPlan(f"sum{number}", start_s, path, reducers=(0,))
        work_s = len(cluster.ledger.files[path].chunks) * CHUNK_BYTES / COMPUTE_BYTES_PER_S
        start_s += random.expovariate(SMALL_JOBS_LOAD * nodes / work_s)
