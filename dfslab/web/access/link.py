"""Getting a login link from the `web` process. Commands import this, so it needs no aiohttp."""

from contextlib import closing

from dfslab.web.access.address import read_address
from dfswire.cluster.home import WEB, ClusterHome
from dfswire.rpc.client import Caller


def login_link(home: ClusterHome) -> str:
    """It works once, within ten minutes."""
    with closing(Caller(home)) as caller:
        peer = caller.locate(WEB)
        with closing(caller.open(peer, "POST", "/codes")) as exchange:
            code = exchange.read().decode()
    return f"{read_address(home).proxy_url or peer.url}/login?code={code}"
