"""Shows that the simulator can see: each planted bug must be caught within so many seeds.

A bug is one replacement of text in the real source, listed in a TOML file beside this one. It is
made in a temporary copy, so the checkout never holds it. The bug names the kind of violation that
must catch it, so that a replacement which merely crashes does not count. The first seed that
shows that kind ends the hunt. A file may begin with the `faults` and the `seeds` for its bugs.

The seed that caught a bug last time is tried first. A change to the cores or the simulator can
make it miss, which only costs time: `--record` then writes down the seeds that catch them now.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import NamedTuple

import dfslab

ROOT = Path(dfslab.__file__).parents[1]
"""The checkout, or wherever minidfs is installed."""
PACKAGES = "chunkserver", "dfslab", "dfswire", "mrclient", "namenode", "scheduler"
SEEDS = 400
LAST_CAUGHT_BY = Path(__file__).with_name("seeds.json")

_VIOLATIONS = """
import json, sys
from dfslab.sim.run import simulate
from dfslab.sim.scenario import Scenario

for seed in json.loads(sys.argv[1]):
    _, violation, _ = simulate(Scenario(seed, faults=sys.argv[3]))
    if violation:
        print(json.dumps([seed, violation.kind, violation.text]))
        if violation.kind == sys.argv[2]:
            break
"""


class Bug(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    caught_as: str
    faults: str = "all"
    seeds: int | None = None


def all_bugs():
    bugs = []
    for file in sorted(Path(__file__).parent.glob("*.toml")):
        options = tomllib.loads(file.read_text())
        bugs += [Bug(**bug, **options) for bug in options.pop("bug")]
    return bugs


def planted_source(bug):
    source = (ROOT / bug.file).read_text()
    if (found := source.count(bug.old)) != 1:
        raise ValueError(f"{bug.name}: its old text is in {bug.file} {found} times, not once")
    return source.replace(bug.old, bug.new)


def hunt(bug):
    """The seed that caught the bug as it should be, if any, and a line that says how it went."""
    seeds, likeliest = bug.seeds or SEEDS, json.loads(LAST_CAUGHT_BY.read_text()).get(bug.name)
    in_turn = json.dumps(sorted(range(1, seeds + 1), key=lambda seed: seed != likeliest))
    with tempfile.TemporaryDirectory(prefix="minidfs-planted-") as copy:
        for package in PACKAGES:
            shutil.copytree(ROOT / package, Path(copy, package))
        Path(copy, bug.file).write_text(planted_source(bug))
        # `-c` imports from its folder first.
        command = [sys.executable, "-c", _VIOLATIONS, in_turn, bug.caught_as, bug.faults]
        found = subprocess.run(command, cwd=copy, stdout=subprocess.PIPE, check=True).stdout
    if not found:
        return None, f"MISSED  {bug.name}: no violation in seeds 1..{seeds}"
    seed, kind, text = json.loads(found.splitlines()[-1])
    if kind != bug.caught_as:
        return None, f"WRONG   {bug.name}: seed {seed} says {kind}, not {bug.caught_as}: {text}"
    return seed, f"caught  {bug.name}: seed {seed}, {kind}: {text}"


def main(arguments):
    names = [argument for argument in arguments if argument != "--record"]
    bugs = {bug.name: bug for bug in all_bugs()}
    if unknown := set(names) - bugs.keys():
        sys.exit(f"no such bug: {', '.join(sorted(unknown))}. There are: {', '.join(bugs)}")
    chosen, caught = [bugs[name] for name in names or bugs], {}
    with ThreadPoolExecutor(cpu_count()) as pool:
        for bug, (seed, line) in zip(chosen, pool.map(hunt, chosen), strict=True):
            caught |= {bug.name: seed} if seed else {}
            print(line, flush=True)
    if "--record" in arguments:
        seeds = json.loads(LAST_CAUGHT_BY.read_text()) | caught
        kept = {name: seeds[name] for name in bugs if name in seeds}
        LAST_CAUGHT_BY.write_text(json.dumps(kept, indent=0) + "\n")
    print(f"{len(caught)} of {len(chosen)} planted bugs were caught.")
    sys.exit(len(caught) < len(chosen))


if __name__ == "__main__":
    main(sys.argv[1:])
