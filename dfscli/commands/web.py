"""Opening the dashboard."""

import webbrowser

import click
from msgspec.structs import replace

from dfscli.printing import say, show
from dfslab.local.cluster import LocalCluster
from dfslab.web.access.address import check_proxy, read_address, save_address
from dfslab.web.access.link import login_link
from dfswire.cluster.home import WEB, ClusterHome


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
    """Print a login link for the dashboard, and open it."""
    local = LocalCluster()
    if local.home.is_master and local.home.is_down() and not local.process(WEB):
        raise local.home.not_running(WEB)
    if proxy is not None:
        check_proxy(proxy)
        local.kill(WEB)
        save_address(local.home, replace(read_address(local.home), proxy=proxy))
    if not local.home.url_of(WEB):
        local.start(WEB)
    show(login_link(local.home))
    say("The link works once, within ten minutes.")
    if not no_browser:
        open_dashboard(local.home)


def open_dashboard(home: ClusterHome) -> None:
    """With a link of its own, so that one that was printed still works."""
    webbrowser.open(login_link(home))
