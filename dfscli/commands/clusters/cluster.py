"""`dfs cluster` and `dfs web`: running a cluster on this machine, and opening its dashboard."""

import os
import sys
from typing import get_args

import click
from msgspec.structs import replace

from dfscli import completion
from dfscli.arguments import CHUNK_SIZE, DFS_PATH, REPLICATION, AdministratorsCommand, json_option
from dfscli.commands.clusters import machines
from dfscli.output import confirm, say, show, show_json, show_table
from dfslab.drills.model import HolderOf, parse_role
from dfslab.local.cluster import ACTIVE, LocalCluster, to_revive
from dfslab.local.folder import shape_of
from dfslab.local.members import active_now, is_paused
from dfslab.local.status import NodeStatus, advice_on_new_node, cluster_status
from dfslab.web.auth.link import (
    check_proxy,
    login_link,
    page_leading_to,
    read_address,
    save_address,
)
from dfswire.cluster.home import NAMENODE, WEB, ClusterHome, default_folder
from dfswire.errors import BadRequest, NotRunning, Unreachable
from dfswire.messages.namenodes import NameNodeCount
from dfswire.text import count_of, format_size
from mrclient.files.filesystem import connect

SIGNS_OF_A_BROWSER = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


@click.group()
def cluster() -> None:
    """Start, stop, grow and disturb the cluster in DFS_HOME."""


targets_argument = click.argument(
    "targets",
    nargs=-1,
    required=True,
    metavar="NODE|RACK|nn2|active|namenode|scheduler|web...",
    shell_complete=completion.daemons_and_racks,
)


@cluster.command(cls=AdministratorsCommand)
@click.option("--racks", type=click.IntRange(1), help="[default: 3]")
@click.option("--nodes-per-rack", type=click.IntRange(1), help="[default: 2]")
@click.option("--chunk-size", type=CHUNK_SIZE, help="For new files.  [default: 64M]")
@click.option("--replication", type=REPLICATION, help="For new files.  [default: 3]")
@click.option(
    "--namenodes",
    type=click.Choice(get_args(NameNodeCount)),
    help="Remembered, and can be changed later.  [default: 3]",
)
def up(
    racks: int | None,
    nodes_per_rack: int | None,
    chunk_size: int | None,
    replication: int | None,
    namenodes: NameNodeCount | None,
) -> None:
    """Start the cluster, making it first if there is none."""
    local = LocalCluster.as_described(
        default_folder(), racks, nodes_per_rack, chunk_size, replication, namenodes
    )
    local.up(namenodes)
    what = "This machine's part of the cluster" if local.home.machine else "The cluster"
    say(f"{what} is up: {shape_of(local.home.settings)}, in {local.home.folder}")
    found = cluster_status(local.home)
    say(f"Its dashboard is at {found.web_url}; `dfs web` logs you in.")
    if found.safe_mode:
        say(f"It is in safe mode, and read-only: {found.safe_mode}")
    for line in found.advice:
        say(line)


@cluster.command(cls=AdministratorsCommand)
def down() -> None:
    """Stop every daemon and task. The data stays."""
    LocalCluster().down()
    say("The cluster is stopped. Its data will be there after `dfs cluster up`.")


@cluster.command(cls=AdministratorsCommand)
@click.option("--yes", is_flag=True, help="Do not ask.")
def destroy(yes: bool) -> None:
    """Stop the cluster and delete all of its data."""
    local = LocalCluster()
    if not (yes or confirm(f"Delete the cluster in {local.home.folder}, with all of its files?")):
        raise BadRequest("nothing was deleted; answer y, or pass --yes")
    local.destroy()
    say("The cluster is gone.")


@cluster.command()
@json_option
def status(as_json: bool) -> None:
    """Show the processes, and how the NameNode sees each node."""
    found = cluster_status(ClusterHome())
    if as_json:
        show_json(found)
        return
    show(f"Cluster in {found.home}")
    masters, web = [*found.namenodes, *found.schedulers], found.web
    rows: list[list[object]] = [
        [m.name, "", m.process, m.role, "", "", m.pid, m.url] for m in masters
    ]
    rows.append([WEB, "", web.process, "", "", "", web.pid, web.url])
    rows += [[n.name, n.rack, n.process, n.state, *_holdings(n), n.pid, n.url] for n in found.nodes]
    show_table(["Daemon", "Rack", "Process", "State", ">Replicas", ">Used", ">Pid", "URL"], rows)
    for member in masters:
        if member.problem:
            show(f"{member.name}: {member.problem}")
    if found.safe_mode:
        show(f"Safe mode: {found.safe_mode}")
    if found.degraded_chunks:
        show(f"Degraded: {count_of(found.degraded_chunks, 'coded chunk')}; see `dfs fsck`")
    for line in found.advice:
        show(line)


def _holdings(node: NodeStatus) -> tuple[int | None, str | None]:
    """Its replicas and bytes, or blanks if they are unknown: a 0 would look like lost data."""
    return node.replicas, None if node.used_bytes is None else format_size(node.used_bytes)


@cluster.command(cls=AdministratorsCommand)
@click.option("--rack", required=True, metavar="RACK", help="An old rack or a new one, such as r4.")
def add(rack: str) -> None:
    """Add a chunkserver, start it, and print its name."""
    local = LocalCluster()
    show(node := local.add_node(rack))
    for line in advice_on_new_node(local.home, node):
        say(line)


@cluster.command(cls=AdministratorsCommand)
@targets_argument
def kill(targets: tuple[str, ...]) -> None:
    """End daemons without warning, as `kill -9` does.

    The target "holder of /PATH", in quotes, is a node that holds the first chunk of that file.
    """
    local = LocalCluster()
    daemons = _victims(local, targets)
    local.kill(*daemons)
    say(f"Killed {', '.join(daemons)}.")


@cluster.command(cls=AdministratorsCommand)
@targets_argument
def start(targets: tuple[str, ...]) -> None:
    """Start daemons that are stopped."""
    local = LocalCluster()
    local.start(*targets)
    say(f"Started {', '.join(local.select(*to_revive(*targets)))}.")
    if active_now(local.home, NAMENODE) is None:
        say("No NameNode is active, since too few are sound and running; see `dfs cluster status`.")


@cluster.command(cls=AdministratorsCommand)
@targets_argument
def pause(targets: tuple[str, ...]) -> None:
    """Freeze daemons and their tasks, as a hung machine would."""
    local = LocalCluster()
    daemons = _victims(local, targets)
    local.require_running(*daemons)
    local.pause(*daemons)
    say(f"Paused {', '.join(daemons)}.")


@cluster.command(cls=AdministratorsCommand)
@targets_argument
def resume(targets: tuple[str, ...]) -> None:
    """Let paused daemons run again."""
    local = LocalCluster()
    daemons = local.select(*to_revive(*targets))
    local.require_running(*daemons)
    local.resume(*daemons)
    say(f"Resumed {', '.join(daemons)}.")


@cluster.command(cls=AdministratorsCommand)
@click.option("--chunk", type=click.IntRange(1), help="Which of the file's chunks.  [default: 1]")
@click.option("--copies", type=click.IntRange(1), help="How many of its replicas.  [default: 1]")
@click.option("--log", is_flag=True, help="The NameNode's edit log, and not its database.")
@click.option("--force", is_flag=True, help="Even if nothing is left to repair it from.")
@click.argument("target", type=DFS_PATH, metavar="PATH|nn2|active")
def rot(target: str, chunk: int | None, copies: int | None, log: bool, force: bool) -> None:
    """Flip a bit in a file's replica, or in a NameNode's metadata.

    A NameNode is killed first, and finds the damage when you start it.
    """
    from dfslab.faults import by_hand

    local = by_hand.cluster_to_break()
    if target in (ACTIVE, *local.home.namenodes()):
        if chunk or copies:
            raise click.UsageError(f"--chunk and --copies are for a file, such as ./{target}")
        [name] = local.select(target)
        file = by_hand.rot_namenode(local, name, "log" if log else "database", force)
        say(f"Killed {name}, and flipped a bit in its {file}.")
    elif log:
        raise click.UsageError("--log is for a NameNode, such as nn2")
    else:
        nodes = by_hand.rot_chunk(local, connect(), target, chunk or 1, copies or 1, force)
        say(f"Flipped a bit in chunk {chunk or 1} of {target} on {', '.join(nodes)}.")


def _victims(local: LocalCluster, targets: tuple[str, ...]) -> list[str]:
    """As in a drill, a node may be named by what it holds."""

    def name_of(target: str) -> str:
        if not isinstance(role := parse_role(target), HolderOf):
            return target
        from dfslab.faults import by_hand

        return by_hand.holder_of(by_hand.cluster_to_break(), connect(), *role)

    return local.select(*map(name_of, targets))


for command in (machines.init, machines.invite, machines.join):
    cluster.add_command(command)


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--proxy",
    metavar="URL",
    help="From now on, browsers come through this address, such as "
    "https://hub.example/user/ada/proxy/PORT. The word PORT stands for the dashboard's port. "
    "'' forgets it.",
)
def web(no_browser: bool, proxy: str | None) -> None:
    """Print a login link for the dashboard, and open it.

    If this machine's `web` process is stopped or paused, it is started, and no other daemon is.
    """
    local = LocalCluster()
    if local.home.machine is None and local.home.is_down() and not local.process(WEB):
        raise local.home.not_running(WEB)
    if proxy is not None:
        check_proxy(proxy)
        local.kill(WEB)
        save_address(local.home, replace(read_address(local.home), proxy=proxy))
    if not local.home.url_of(WEB) or is_paused(local.home, WEB):
        local.start(WEB)
    try:
        show_dashboard(local.home, in_browser=not no_browser)
    except Unreachable as error:
        if WEB in local.home.processes():
            raise
        hosts = " or ".join(seat.host for seat in local.home.seats() if seat.host)
        raise NotRunning(
            f"{error}; the administrator starts it with `dfs web` on {hosts}"
        ) from None


def show_dashboard(home: ClusterHome, in_browser: bool) -> None:
    show(login_link(home))
    sys.stdout.flush()
    say("The link works once, within ten minutes.")
    # With no display, Python would fall back on a text browser, which cannot show the page.
    has_screen = sys.platform == "darwin" or any(map(os.environ.get, SIGNS_OF_A_BROWSER))
    if in_browser and has_screen:
        import webbrowser  # Here, so that `dfs cluster` does not wait for it.

        link = login_link(home)  # One of its own, so that the printed one still works.
        webbrowser.open(page_leading_to(link, home).as_uri() if home.machine else link)
