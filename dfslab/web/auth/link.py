"""The dashboard's address (its last port, and any proxy in front of it), and login links to it.

Commands import this, so it needs no aiohttp.
"""

import re
from contextlib import closing
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from dfswire.cluster.formats import read_json, write_json
from dfswire.cluster.home import WEB, ClusterHome
from dfswire.errors import BadRequest, Damaged, DfsError, Unauthorized, Unreachable
from dfswire.messages import Message
from dfswire.rpc.client import Caller
from dfswire.topology import Peer

FORMAT_VERSION = 1
SETTINGS_FILE = "web.json"

_PROXY = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.~@%+=,-]+)*/?", re.ASCII)


class WebAddress(Message, frozen=True):
    format: int = FORMAT_VERSION
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    proxy: str = ""
    """What a browser types to come in through a proxy. `PORT` in it stands for the port."""

    @property
    def proxy_url(self) -> str:
        return self.proxy.replace("/PORT", f"/{self.port}").rstrip("/")

    @property
    def proxy_origin(self) -> str:
        """As a browser sends it: in lower case, and without the scheme's own port."""
        url = urlsplit(self.proxy_url)
        host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
        return f"{url.scheme}://{host}" if host else ""


def check_proxy(url: str) -> None:
    if url and not _PROXY.fullmatch(url):
        raise BadRequest(f"a proxy is like https://hub.example/user/ada/proxy/PORT, not {url!r}")


def read_address(home: ClusterHome) -> WebAddress:
    """A damaged file is as good as none: `web` takes another port, and forgets its proxy."""
    try:
        return read_json(home.folder_of(WEB) / SETTINGS_FILE, WebAddress, FORMAT_VERSION)
    except (FileNotFoundError, Damaged):
        return WebAddress()


def save_address(home: ClusterHome, address: WebAddress) -> None:
    home.folder_of(WEB).mkdir(0o700, exist_ok=True)
    write_json(home.folder_of(WEB) / SETTINGS_FILE, address)


def login_link(home: ClusterHome) -> str:
    """It works once, within ten minutes. It leads to this machine's `web`, or to any that is up."""
    own = home.find(WEB)
    failure: DfsError = home.not_running(WEB)
    with closing(Caller(home)) as caller:
        for url in [own.url] if own else home.urls_at_seats(WEB):
            timeout_s = None if own else home.timers.stale_s
            try:
                peer = Peer(WEB, url)
                with closing(caller.open(peer, "POST", "/codes", timeout_s=timeout_s)) as exchange:
                    code = exchange.read().decode()
                return f"{read_address(home).proxy_url or url}/login?code={code}"
            except (Unreachable, Unauthorized) as error:
                failure = error
    raise failure
