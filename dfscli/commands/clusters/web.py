"""Opening the dashboard."""

import os
import sys
import webbrowser

import click
from msgspec.structs import replace

from dfscli.output import say, show
from dfslab.local.cluster import LocalCluster
from dfslab.web.auth.link import check_proxy, login_link, read_address, save_address
from dfswire.cluster.home import WEB, ClusterHome

SIGNS_OF_A_BROWSER = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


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
    show_dashboard(local.home, in_browser=not no_browser)


def show_dashboard(home: ClusterHome, in_browser: bool) -> None:
    show(login_link(home))
    sys.stdout.flush()
    say("The link works once, within ten minutes.")
    # With no display, Python would fall back on a text browser, which cannot show the page.
    has_screen = sys.platform == "darwin" or any(map(os.environ.get, SIGNS_OF_A_BROWSER))
    if in_browser and has_screen:
        webbrowser.open(login_link(home))  # A link of its own, so that the printed one still works.
