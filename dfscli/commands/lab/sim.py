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
POLICY_KINDS = "placement", "scheduling", "elections"
SEEDS_FOR_SCORING = range(1, 6)
SEEDS_FOR_ELECTIONS = range(1, 25)
SCORE_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rack_safe_share": ("durability: chunks written to two racks", "{:.0%}".format),
    "fullest_to_mean": ("balance: fullest disk against the mean", "{:.2f}".format),
    "node_local_share": ("locality: maps that ran beside their data", "{:.0%}".format),
    "cross_rack_bytes": ("locality: bytes between racks", format_size),
    "mean_job_s": ("job time: mean", "{:.2f} s".format),
    "longest_wait_s": ("job time: longest wait for a slot", "{:.2f} s".format),
    "failover_s": ("time from a leader's crash to the next leader", "{:.2f} s".format),
    "needless_elections": ("elections while nothing failed", "{:.2f}".format),
}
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
@click.option("--elections", type=_POLICY_FILE, help="Score these election rules.")
@click.option("--alone", is_flag=True, help="Score no default beside yours, in half the time.")
@click.option("--processes", type=_POSITIVE, metavar="N", help="For --seeds.  [default: all cores]")
@click.option("--trace", is_flag=True, help="Print every event and fault of one seed.")
@html_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def sim(
    seed: int | None,
    seeds: range | None,
    alone: bool,
    processes: int | None,
    trace: bool,
    html: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Simulate a cluster under faults, and check that nothing is lost.

    The real decisions of the daemons and the client run in virtual time. No cluster is
    needed. A seed always gives the same run. If a promise is broken, it tells how and exits 1.
    """
    from dfslab.sim.policies import run_to_show
    from dfslab.sim.run import first_harmful_seed
    from dfslab.sim.scenario import PolicyFault, Scenario

    files = {kind: path for kind in POLICY_KINDS if (path := options.pop(kind))}
    if "elections" in files and options["faults"] == "all":
        options["faults"] = "namenodes"
    if seeds and seed is not None:
        raise click.UsageError("give --seed or --seeds, not both")
    if (trace or html) and seeds:
        raise click.UsageError(f"{'--trace' if trace else '--html'} is for one seed")
    if options["faults"] == "namenodes" and html:
        raise click.UsageError("NameNodes that run alone have no cluster to show; use --trace")
    if alone and not files:
        raise click.UsageError("--alone is for --placement, --scheduling or --elections")
    try:
        scenario = _with_policies(Scenario(1 if seed is None else seed, **options), files)
        try:
            scenario.settings()
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        if files and (trace or html):
            is_sound = _run_one(run_to_show(scenario), trace, html, as_json)
        elif files:
            usual = SEEDS_FOR_ELECTIONS if scenario.elections else SEEDS_FOR_SCORING
            seeds = seeds or (usual if seed is None else range(seed, seed + 1))
            is_sound = _score(scenario, seeds, files, alone, as_json)
        elif seeds:
            is_sound = _sweep(scenario, seeds, processes or os.cpu_count() or 1, as_json)
        else:
            # Only the usual small runs are quick enough to search.
            is_usual = seed is None and scenario == Scenario(1, without=scenario.without)
            if scenario.without and is_usual:
                say(f"looking for a seed that comes to harm without {scenario.without}")
                scenario = replace(scenario, seed=first_harmful_seed(scenario))
            is_sound = _run_one(scenario, trace, html, as_json)
    except PolicyFault as fault:
        raise click.ClickException(str(fault)) from None
    if not is_sound:
        raise click.exceptions.Exit(1)


def _run_one(scenario: "Scenario", with_trace: bool, html: Path | None, as_json: bool) -> bool:
    from dfslab.sim.run import NO_VIOLATION, simulate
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
        show(NO_VIOLATION)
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


def _with_policies(scenario: "Scenario", files: Mapping[str, Path]) -> "Scenario":
    from dfslab.sim.policy_files import CheckedElections, CheckedPlacement, CheckedScheduling

    loaders: dict[str, Callable[[Path], Any]] = {
        "placement": CheckedPlacement.load,
        "scheduling": CheckedScheduling.load,
        "elections": CheckedElections.load,
    }
    return replace(scenario, **{kind: loaders[kind](path) for kind, path in files.items()})


def _score(
    scenario: "Scenario", seeds: range, files: Mapping[str, Path], alone: bool, as_json: bool
) -> bool:
    from dfslab.sim.policies import score, with_default_policies
    from dfslab.sim.policy_files import count_defaults_in

    say(f"scoring yours{'' if alone else ' and the default'} on seeds {seeds[0]}..{seeds[-1]}")
    yours = score(scenario, seeds)
    scores = {} if alone else {"default": score(with_default_policies(scenario), seeds)}
    scores["yours"] = yours
    if as_json:
        marks = {
            whose: {"seeds": each.seeds, "violations": each.violations, **each.figures}
            for whose, each in scores.items()
        }
        marks["yours"]["defaults_used"] = sum(map(count_defaults_in, files.values()))
        show_json({"ok": not yours.violations, **marks})
        return not yours.violations
    counts = (f"{len(each.violations)} of {each.seeds}" for each in scores.values())
    rows: list[list[str | None]] = [["safety: seeds with a violation", *counts]]
    for name in yours.figures:
        title, as_text = SCORE_ROWS[name]
        values = (each.figures[name] for each in scores.values())
        rows.append([title, *(None if value is None else as_text(value) for value in values)])
    show_table(["", *(f">{whose}" for whose in scores)], rows)
    if yours.violations:
        seed, violation = min(yours.violations.items(), key=lambda each: len(each[1].story))
        _tell(scenario, seed, violation)
        say(f"for all of that run, give --seed {seed} --trace")
    return not yours.violations


def _tell(scenario: "Scenario", seed: int, violation: "Breach") -> None:
    from dfslab.sim.safeguards import PARTS_WITHOUT

    without = f", without {scenario.without}" if scenario.without else ""
    for line in ("", f"The story of seed {seed}{without} (! marks a fault):", *violation.story):
        show(line)
    show(f"{violation.time_s:8.3f} s   {violation}")
    if lesson := PARTS_WITHOUT[scenario.without].lesson:
        click.echo("\n" + click.wrap_text(lesson, width=100))


def _tally(counts: Mapping[str, int], if_none: str = "none") -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items())) or if_none
