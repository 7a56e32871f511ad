"""`dfs sim`: the real cores of daemons and client, on a modelled cluster in virtual time."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from dfscli.arguments import html_option
from dfscli.output import say, show, show_json, show_table
from dfswire.text import count_of, format_size

if TYPE_CHECKING:
    from dfslab.sim.run import Breach
    from dfslab.sim.scenario import Scenario

SAFEGUARDS = (
    "rack-awareness",
    "fsync",
    "generation-stamps",
    "safe-mode",
    "atomic-commit",
    "fencing",
    "quorum",
)
SEEDS_FOR_SCORING = range(1, 6)
_POSITIVE = click.IntRange(min=1)
_POLICY_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _parse_seeds(context: click.Context, option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", text)
    if not match or int(match[1]) > int(match[2]):
        raise click.BadParameter("write the first and the last seed, as in 1..50")
    return range(int(match[1]), int(match[2]) + 1)


@click.command()
@click.option(
    "--seed", type=click.IntRange(0, 10**18), metavar="N", help="Run this seed.  [default: 1]"
)
@click.option("--seeds", metavar="A..B", callback=_parse_seeds, help="Run each of these.")
@click.option("--nodes", type=_POSITIVE, metavar="N", help="By default the seed picks 3 to 9.")
@click.option("--racks", type=_POSITIVE, metavar="N", help="How many racks the nodes stand on.")
@click.option("--chunks", type=_POSITIVE, metavar="N", help="How many there are at the start.")
@click.option("--namenodes", type=click.Choice([1, 3, 5]), help="How many there are, if not 3.")
@click.option(
    "--faults",
    type=click.Choice(["all", "rack-loss", "namenodes", "none"]),
    default="all",
    help="What to inject. With `namenodes` they run alone, and their answers are checked.",
)
@click.option(
    "--without",
    type=click.Choice(SAFEGUARDS),
    help="Take this safeguard away. With no --seed, find one that shows the harm.",
)
@click.option("--placement", type=_POLICY_FILE, help="Score this placement policy.")
@click.option("--scheduling", type=_POLICY_FILE, help="Score this scheduling policy.")
@click.option("--processes", type=_POSITIVE, metavar="N", help="For --seeds.  [default: all cores]")
@click.option("--trace", is_flag=True, help="Print every event and fault of one seed.")
@html_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def sim(
    seed: int | None,
    seeds: range | None,
    placement: Path | None,
    scheduling: Path | None,
    processes: int | None,
    trace: bool,
    html: Path | None,
    as_json: bool,
    **shape: Any,
) -> None:
    """Simulate a cluster under faults, and check that nothing is lost.

    The real decisions of the daemons and the client run in virtual time. No cluster is
    needed. A seed always gives the same run. If a promise is broken, it tells how and exits 1.
    """
    from dfslab.sim.run import first_harmful_seed
    from dfslab.sim.scenario import Scenario

    if seeds and seed is not None:
        raise click.UsageError("give --seed or --seeds, not both")
    if (trace or html) and (seeds or placement or scheduling):
        option = "--trace" if trace else "--html"
        raise click.UsageError(f"{option} is for one seed, with the default policies")
    if shape["faults"] == "namenodes" and (html or placement or scheduling):
        raise click.UsageError("--faults namenodes has no chunks or jobs to show, or to score")
    scenario = Scenario(1 if seed is None else seed, **shape)
    try:
        scenario.settings()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if placement or scheduling:
        seeds = seeds or (SEEDS_FOR_SCORING if seed is None else range(seed, seed + 1))
        is_sound = _compare(scenario, seeds, placement, scheduling, as_json)
    elif seeds:
        is_sound = _sweep(scenario, seeds, processes or os.cpu_count() or 1, as_json)
    else:
        # Only the usual small runs are quick enough to search.
        if scenario.without and seed is None and scenario == Scenario(1, without=scenario.without):
            say(f"looking for a seed that comes to harm without {scenario.without}")
            scenario = replace(scenario, seed=first_harmful_seed(scenario))
        is_sound = _run_one(scenario, trace, html, as_json)
    if not is_sound:
        raise click.exceptions.Exit(1)


def _run_one(scenario: "Scenario", with_trace: bool, html: Path | None, as_json: bool) -> bool:
    from dfslab.sim.run import simulate
    from dfslab.sim.world.trace import digest_of
    from dfslab.web.replay.simulation import simulate_onto

    figures, violation, trace = simulate_onto(html, scenario) if html else simulate(scenario)
    if as_json:
        verdict = {"ok": not violation, "violation": violation, "trace_digest": digest_of(trace)}
        show_json(
            msgspec.structs.asdict(figures) | verdict | ({"trace": trace} if with_trace else {})
        )
        return not violation
    for entry in trace if with_trace else ():
        show(str(entry))
    shape = f"{count_of(figures.nodes, 'node')} on {count_of(figures.racks, 'rack')}"
    shape += f", {count_of(figures.chunks, 'chunk')} at the start"
    show(f"seed {figures.seed}: {shape if figures.nodes else 'the NameNodes alone'}")
    show(f"  ran       {figures.virtual_s:.0f} s of virtual time, in {figures.steps:,} steps")
    show(f"  faults    {_tally(figures.faults)}")
    show(f"  messages  {_tally(figures.message_faults, 'all arrived')}")
    if figures.nodes:
        show(f"  repair    {count_of(figures.replicas_copied, 'replica')} copied")
        show(f"  jobs      {_tally(figures.jobs, 'none ended')}")
    else:
        show(f"  reached   {_tally(figures.reached)}")
    show(f"  trace     {len(trace):,} lines, digest {digest_of(trace)}")
    if violation:
        _tell(scenario, figures.seed, violation)
    else:
        show("No violation: nothing was lost, every answer was right, and the cluster healed.")
    return not violation


def _sweep(scenario: "Scenario", seeds: range, processes: int, as_json: bool) -> bool:
    from dfslab.sim.run import sweep

    violations, reached = {}, Counter[str]()
    for done, (figures, violation, _) in enumerate(sweep(scenario, seeds, processes), start=1):
        reached.update(figures.reached.keys())
        if violation:
            violations[figures.seed] = violation
            if not as_json:
                show(f"seed {figures.seed}: {violation.kind}: {violation.text}")
        if done % 500 == 0:
            say(f"{done:,} of {len(seeds):,} seeds have run")
    if as_json:
        verdict = {"ok": not violations, "seeds": len(seeds), "violations": violations}
        show_json(verdict | ({"reached": reached} if reached else {}))
    else:
        if reached:
            show(f"seeds that reached each path: {_tally(reached)}")
        show(f"{count_of(len(seeds), 'seed')}, {count_of(len(violations), 'violation')}")
        if violations:
            _tell(scenario, *next(iter(violations.items())))
    return not violations


def _compare(
    scenario: "Scenario",
    seeds: range,
    placement: Path | None,
    scheduling: Path | None,
    as_json: bool,
) -> bool:
    from dfslab.sim.policies import load_placement, load_scheduling, score
    from dfslab.sim.scenario import PolicyFault

    try:
        changed = replace(
            scenario,
            placement=load_placement(placement) if placement else None,
            scheduling=load_scheduling(scheduling) if scheduling else None,
        )
        say(f"scoring yours and the default on seeds {seeds[0]}..{seeds[-1]}")
        yours, default = score(changed, seeds), score(scenario, seeds)
    except PolicyFault as fault:
        raise click.ClickException(str(fault)) from None
    if as_json:
        show_json({"ok": not yours.violations, "default": default, "yours": yours})
        return not yours.violations

    def row(title: str, field: str, as_text: Callable[[Any], str]) -> list[str | None]:
        values = getattr(default, field), getattr(yours, field)
        return [title, *(None if value is None else as_text(value) for value in values)]

    show_table(
        ["", ">default", ">yours"],
        [
            row("durability: seeds with a violation", "violations", lambda v: str(len(v))),
            row("durability: chunks written to two racks", "rack_safe_share", "{:.0%}".format),
            row("balance: fullest disk against the mean", "fullest_to_mean", "{:.2f}".format),
            row("locality: maps that ran beside their data", "node_local_share", "{:.0%}".format),
            row("locality: bytes between racks", "cross_rack_bytes", format_size),
            row("job time: mean", "mean_job_s", "{:.2f} s".format),
        ],
    )
    if yours.violations:
        _tell(scenario, *next(iter(yours.violations.items())))
    return not yours.violations


def _tell(scenario: "Scenario", seed: int, violation: "Breach") -> None:
    from dfslab.sim.safeguards import PARTS_WITHOUT

    without = f", without {scenario.without}" if scenario.without else ""
    for line in ("", f"The story of seed {seed}{without} (! marks a fault):", *violation.story):
        show(line)
    show(f"{violation.time_s:8.3f} s   {violation.kind.upper()}: {violation.text}")
    if lesson := PARTS_WITHOUT[scenario.without].lesson:
        click.echo("\n" + click.wrap_text(lesson, width=100))


def _tally(counts: Mapping[str, int], if_none: str = "none") -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items())) or if_none
