"""What a short wait for a slot beside the data buys, and what it costs, on a busy cluster."""

from collections.abc import Callable

from dfslab.experiments.result import Measure, Result, Trial
from dfslab.sim.policies import busy_cluster, delay_scheduling

LOCAL = Measure("node-local maps (%)", 0)
TIME = Measure("mean job time (s)", 1)

WAITS_S = (0, 0.5, 1, 3, 10)


def run(runs: int, small: bool, say: Callable[[str], None]) -> Result:
    trials = []
    for seed in range(1, runs + 1):
        for wait_s in (0, 3) if small else WAITS_S:
            [row] = delay_scheduling([wait_s], seed)
            values = {LOCAL.name: 100 * row.node_local_share, TIME.name: row.mean_job_s}
            trials.append(Trial(f"{wait_s:g} s", "", values))
            say(f"seed {seed}, a wait of {wait_s:g} s: {row.node_local_share:.0%} node-local")
    cluster = busy_cluster(seed=1)
    result = Result(
        "Delay scheduling: locality against waiting",
        f"Many small jobs on {cluster.nodes} nodes on {cluster.racks} racks, in the simulator's "
        "virtual time. Each run has a seed of its own.",
        "wait for a local slot",
        "",
        (LOCAL, TIME),
        trials,
    )
    without, waiting = (result.median(wait, "", LOCAL) for wait in ("0 s", "3 s"))
    change = result.compare(TIME, ("3 s", ""), than=("0 s", ""))
    return result._replace(
        finding=f"With a wait of 3 s, {waiting:.0f}% of maps ran beside their data, against "
        f"{without:.0f}% with none, and the mean job took {change}."
    )
