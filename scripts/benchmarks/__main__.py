"""Runs the benchmarks named on the command line, or all, and exits 1 if a target is missed."""

import argparse
import os
import platform
import sys
import time
import traceback
from importlib.metadata import version

from scripts.benchmarks import (
    against_engines,
    against_hdfs,
    against_yarn,
    big_jobs,
    classroom,
    coding,
    namenodes,
    ordinary_jobs,
    scale,
    snapshots,
    storage,
)
from scripts.benchmarks.measuring import bench_on_new_cluster
from scripts.benchmarks.peers.installing import HADOOP_VERSION, python_peer_versions

BENCHMARKS = {
    benchmark.__name__.replace("_", "-"): benchmark
    for benchmark in (
        *(storage.put, storage.round_trip, storage.healing, big_jobs.big_sort, big_jobs.one_key),
        *(against_hdfs.start, against_hdfs.copying, against_hdfs.webhdfs, against_yarn.yarn),
        *(ordinary_jobs.page_rank, ordinary_jobs.join),
        *(ordinary_jobs.inverted_index, ordinary_jobs.mean_by_key),
        *(against_engines.six_lines, against_engines.word_count, against_engines.sort),
        *(against_engines.grouped_mean, scale.million_files, scale.ten_times, scale.many_clients),
        *(against_engines.big_join, against_engines.hot_key),
        *(namenodes.failover, namenodes.big_failover, namenodes.change_rate, namenodes.start_cost),
        *(namenodes.laptop, scale.simulation),
        *(classroom.whole_class, classroom.user_costs, classroom.grading),
        *(snapshots.snapshots, coding.coding, scale.ten_million_files),
    )
}
NAMENODES = ["failover", "change-rate", "start-cost", "laptop", "many-clients", "big-failover"]
"""What the name `namenodes` stands for."""
ONLY_BY_NAME = ["ten-million-files"]


def main() -> None:
    listing = "\n".join(f"  {name:<14}{run.__doc__}" for name, run in BENCHMARKS.items())
    listing += f"\n  {'namenodes':<14}All of {', '.join(NAMENODES)}."
    parser = argparse.ArgumentParser(
        "scripts/bench",
        epilog=f"benchmarks:\n{listing}\n\nThey need 25 GB free in TMPDIR, on a real disk. Spark "
        "needs Java, and Hadoop a JDK and Maven.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    asked = parser.parse_args().names or [name for name in BENCHMARKS if name not in ONLY_BY_NAME]
    names = [name for word in asked for name in (NAMENODES if word == "namenodes" else [word])]
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    modules = {sys.modules[BENCHMARKS[name].__module__] for name in names}
    if modules & {against_hdfs, against_yarn}:
        print(f"Hadoop {HADOOP_VERSION}")
    if modules & {against_engines, against_yarn, ordinary_jobs}:
        print(f"{python_peer_versions()}, polars {version('polars')}")
    started_s = time.monotonic()
    failed = [name for name in names if not _passes(name)]
    minutes = (time.monotonic() - started_s) / 60
    print(f"In all {minutes:.1f} minutes. Missed or broken: {', '.join(failed) or 'none'}.")
    sys.exit(1 if failed else 0)


def _passes(name: str) -> bool:
    """Runs one benchmark and prints its results. If it breaks, the others can still run."""
    started_s, passed = time.monotonic(), True
    try:
        with bench_on_new_cluster() as bench:
            for result in BENCHMARKS[name](bench):
                print(result.line(), flush=True)
                passed &= result.met
    except (Exception, SystemExit):
        print(f"BROKEN: {name}\n{traceback.format_exc()}", end="")
        passed = False
    print(f"  ({name} took {time.monotonic() - started_s:.0f} s)", flush=True)
    return passed


main()
