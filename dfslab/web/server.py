"""The `web` process. But for the keyring, it asks the cluster something only when it is asked."""

from typing import NoReturn
from urllib.parse import unquote, urlsplit

from aiohttp import web
from msgspec.structs import replace

from dfslab.local.cluster import LocalCluster
from dfslab.web.auth.link import WebAddress, read_address, save_address
from dfslab.web.auth.middleware import Admission, add_safe_headers
from dfslab.web.routes import browse, content, faults, metrics
from dfswire.clock import Clock
from dfswire.cluster.home import WEB, ClusterHome
from dfswire.daemon import name_here, run_in_foreground
from dfswire.limits import MAX_WEB_CONNECTIONS_PER_USER
from dfswire.platform.locks import sole_use_of
from dfswire.rpc.admission import bind, run_until_stopped
from dfswire.rpc.aiohttp_server import listening
from dfswire.rpc.client import Caller
from dfswire.rpc.gate import Gate
from dfswire.rpc.occupancy import Capacity
from mrclient.webhdfs import PREFIX
from mrclient.webhdfs.gateway import make_gateway
from mrclient.webhdfs.parser import accept_unescaped_urls
from mrclient.webhdfs.visitors import Visitors


def main(home: ClusterHome, name: str | None = None) -> NoReturn:
    run_in_foreground(home, name_here(home, WEB, name), lambda: serve(LocalCluster(home.folder)))


async def serve(cluster: LocalCluster) -> None:
    home = cluster.home
    accept_unescaped_urls()
    with sole_use_of(home.folder_of(WEB)):
        before = read_address(home)
        listener = bind(home, WEB, before.port)  # So that open pages and tunnels outlast a restart.
        address = replace(before, port=listener.getsockname()[1])
        if address != before:
            save_address(home, address)
        context = None
        if home.machine:
            from dfslab.machines.browsers import web_context  # Slow to import.

            context = web_context(home)
        capacity = Capacity(per_user=MAX_WEB_CONNECTIONS_PER_USER)
        async with listening(make_app(cluster, address), home, WEB, listener, context, capacity):
            await run_until_stopped()


def make_app(cluster: LocalCluster, address: WebAddress) -> web.Application:
    """`Admission` guards every route here. An application from `add_subapp` guards itself."""
    visitors = Visitors(Gate(Caller(cluster.home, WEB)), Caller(cluster.home))
    admission = Admission(visitors, address, Clock())
    routes = [
        *admission.routes(),
        *content.page_routes(),
        *browse.routes(),
        *content.file_routes(),
        *faults.routes(cluster),
        *metrics.routes(),
    ]
    app = web.Application(middlewares=[admission.guard])
    app.on_response_prepare.append(add_safe_headers)
    app.add_subapp(PREFIX, make_gateway(visitors))
    # Some proxies strip their prefix, and some pass it on.
    for prefix in {"", unquote(urlsplit(address.proxy_url).path)}:
        app.add_routes(web.route(r.method, prefix + r.path, r.handler, **r.kwargs) for r in routes)
    return app
