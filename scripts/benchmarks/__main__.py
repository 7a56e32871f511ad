"""Runs the benchmarks named on the command line, or all, and exits 1 if a target is missed."""

import argparse
import os
import platform
import sys

from scripts.benchmarks import jobs, storage
from scripts.benchmarks.measuring import bench_on_new_cluster

BENCHMARKS = {
    "put": storage.put,
    "round-trip": storage.round_trip,
    "healing": storage.healing,
    "sort": jobs.sort,
    "one-key": jobs.one_key,
}


def main() -> None:
    listing = "\n".join(f"  {name:<14}{run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        epilog=f"benchmarks:\n{listing}\n\nThey need 15 GB free in TMPDIR, on a real disk.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    all_met = True
    for name in names:
        with bench_on_new_cluster() as bench:
            for result in BENCHMARKS[name](bench):
                verdict = "ok" if result.met else "MISSED"
                print(
                    f"{result.what:<56}{result.measured:<36}{result.target:<18}{verdict}",
                    flush=True,
                )
                all_met &= result.met
    sys.exit(0 if all_met else 1)


main()
