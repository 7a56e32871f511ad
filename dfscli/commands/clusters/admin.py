"""Operating a cluster."""

from pathlib import Path

import click
import msgspec

from dfscli import completion
from dfscli.arguments import DFS_PATH, AdministratorsGroup, force_option, json_option
from dfscli.output import moment_text, say, show, show_json, show_table
from dfslab.local.cluster import LocalCluster
from dfslab.local.status import cluster_status, node_state
from dfswire.messages.admin import GetReport, NodeReport
from dfswire.text import count_of, format_size
from mrclient.files import admin as operations
from mrclient.files.filesystem import connect


@click.group(cls=AdministratorsGroup)
def admin() -> None:
    """Report, audit, balance, safe mode, failover, backup and more."""


@admin.command()
@json_option
def report(as_json: bool) -> None:
    """Show the nodes, the space and the health of the chunks."""
    found = connect().ask(GetReport())
    space = found.space()
    if as_json:
        nodes = [{**msgspec.to_builtins(node), "state": node_state(node)} for node in found.nodes]
        show_json({**msgspec.to_builtins(found), "nodes": nodes, "space": space})
        return
    show(f"Space      {format_size(space.used)} used, {format_size(space.free)} free")
    show(
        f"Chunks     {found.chunks:,} in all, {found.missing_chunks:,} missing, "
        + f"{found.degraded_chunks:,} degraded, " * bool(found.degraded_chunks)
        + f"{found.chunks_to_repair:,} to repair, "
        + count_of(found.damaged_replicas, "damaged replica")
    )
    writes, orders = count_of(found.open_writes, "open file"), found.pending_orders
    show(f"Under way  {writes}, {count_of(orders, 'order')} to copy, verify or delete")
    show(f"Safe mode  {found.safe_mode.explanation if found.safe_mode else 'off'}")
    show("")
    show_table(
        ["Node", "Rack", "State", ">Replicas", ">Used", ">Free", ">Silent", ""],
        (
            [node.name, node.rack, node_state(node), *_figures(node)]
            for node in sorted(found.nodes, key=lambda node: node.name)
        ),
    )


def _figures(node: NodeReport) -> list[str]:
    disk, silent = node.disk, f"{node.silent_s:.1f} s"
    if not node.is_disk_known:
        return ["", "", "", silent, "what it holds is not known"]
    sizes = map(format_size, (disk.used_bytes, disk.free_bytes))
    remark = disk.fault or ("" if node.liveness == "live" else "as last heard")
    return [f"{disk.replicas:,}", *sizes, silent, remark]


@admin.command()
@click.option("-n", "--last", type=click.IntRange(0), default=20, show_default=True, metavar="N")
@json_option
def edits(last: int, as_json: bool) -> None:
    """Show the latest edits of the NameNodes' log, in words."""
    page = operations.latest_edits(connect(), last)
    if as_json:
        show_json(page.edits)
        return
    show_table(
        [">Edit", ">Term", "Time", "What it did"],
        ([edit.index, edit.term, moment_text(edit.time), edit.text] for edit in page.edits),
    )
    say(f"The log is kept from edit {page.first_kept} on. The database holds all before that.")


@admin.command()
@click.option("-n", "--last", type=click.IntRange(0, 100_000), default=50, show_default=True)
@click.option("--user", metavar="NAME", help="Only what this user or machine did.")
@click.option("--path", type=DFS_PATH, help="Only changes to it, below it, or to folders above it.")
@json_option
def audit(last: int, user: str | None, path: str | None, as_json: bool) -> None:
    """Show who changed or removed what."""
    fs = connect()
    entries = fs.audit(last, user=user, path=path)
    if as_json:
        show_json(entries)
    else:
        show_table(
            ["Time", "Who", "As", "What"],
            ([moment_text(e.time), e.name, e.role, e.action] for e in entries),
        )
    if fs.caller.home.machine is None:
        say("A local cluster is one person's, and keeps no audit trail; see `dfs admin edits`.")


@admin.command()
@click.argument("action", type=click.Choice(["get", "enter", "leave", "wait"]), default="get")
def safemode(action: str) -> None:
    """Show, enter, leave or wait out the read-only mode.

    Leaving keeps any chunks that the metadata does not know, as files in /lost+found.
    """
    mode = operations.act_on_safe_mode(connect(), action, say)
    show(f"Safe mode is ON: {mode.explanation}" if mode else "Safe mode is OFF")


@admin.command()
@click.option("--cancel", is_flag=True, help="Put the node back in service.")
@click.argument("node", shell_complete=completion.nodes)
def decommission(node: str, cancel: bool) -> None:
    """Copy a node's chunks elsewhere; return when it can go."""
    fs = connect()
    if cancel:
        operations.set_retiring(fs, node, False)
        say(f"{node} is back in service.")
        return
    for chunks_left in operations.decommission(fs, node):
        say(f"{count_of(chunks_left, 'chunk')} to go")
    say(f"{node} is retired: no chunk needs it. Stop it with `dfs cluster kill {node}`.")


@admin.command()
@click.option(
    "--threshold",
    type=click.FloatRange(0, 100),
    default=10,
    show_default=True,
    help="How far a node may be from its fair share, in percent of that share.",
)
def balance(threshold: float) -> None:
    """Move replicas from fuller nodes to emptier ones."""
    moved: list[int] = []
    for sizes in operations.balance(connect(), threshold / 100):
        moved += sizes
        say(f"moving {count_of(len(sizes), 'replica')}, {format_size(sum(sizes))}")
    total = f"{count_of(len(moved), 'replica')} ({format_size(sum(moved))})"
    say(f"Balanced, after moving {total}." if moved else "Balanced: no move would help.")


@admin.command()
@click.option(
    "--force",
    is_flag=True,
    help="Most NameNodes are lost for good: go on from one that is left. "
    "Changes that only the lost ones had are given up.",
)
@click.argument("name", required=False, shell_complete=completion.namenodes)
def failover(name: str | None, force: bool) -> None:
    """Have a standby NameNode take over from the active one."""
    if force:
        _force_failover(name)
        return
    before, after = LocalCluster().hand_over(name)
    say(f"{after} is active" + (" already." if before == after else f", in place of {before}."))


def _force_failover(name: str | None) -> None:
    local = LocalCluster()
    survivor = local.force_active(name)
    say(
        f"The cluster goes on from {survivor.name}'s metadata, as of edit {survivor.last.index}. "
        "Any later change that only the lost NameNodes had is lost, though it was acknowledged. "
        "Open writes and running jobs have failed. No chunk is deleted for this."
    )
    local.up()
    if safe_mode := cluster_status(local.home).safe_mode:
        say(f"It is in safe mode, and read-only: {safe_mode}")


@admin.command()
@force_option
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def backup(file: Path, force: bool) -> None:
    """Save the metadata, but not the chunks, to a local file."""
    operations.back_up_metadata(connect(), file, force)
    say(f"Saved the metadata to {file}.")


@admin.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def restore(file: Path) -> None:
    """Replace a stopped cluster's metadata by a backup.

    FILE may also be one of a NameNode's checkpoints. No chunk that is newer than it is deleted. If
    there are any, the cluster starts in safe mode.
    """
    set_aside = LocalCluster().restore_metadata(file)
    kept = f" The metadata that was there is in {set_aside}." if set_aside else ""
    say(f"Restored.{kept} Now run `dfs cluster up`.")
