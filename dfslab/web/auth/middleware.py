"""What every request to the dashboard must pass, and the routes that hand out ways in.

A request shows an account's token, a page key, or for a download a code. Only the page's own source
is open to all. A browser's must also have our Host and Origin. Host keeps out a site whose name has
been pointed at this machine. Any port will do, since `ssh -L` may choose another, and a proxy may
leave its own out.
"""

import logging
import re
from urllib.parse import urlencode, urlsplit

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from dfslab.web.auth.link import WebAddress
from dfslab.web.auth.logins import Codes, PageKey
from dfslab.web.routes import VISITOR, content, parameters_of
from dfswire.clock import Clock
from dfswire.errors import DfsError, Unauthorized
from dfswire.messages import Refusal
from dfswire.messages.accounts import Principal
from dfswire.paths import home_folder
from dfswire.rpc import PROTOCOL_HEADER
from dfswire.rpc.admission import credential_in
from dfswire.text import printable
from mrclient.webhdfs.credentials import password_for
from mrclient.webhdfs.visitors import Visitors

KEY_HEADER = "X-Minidfs-Key"
"""Not `Authorization`, which a proxy such as JupyterHub's takes for its own."""
LOGIN = "login"
LOOPBACK_NAMES = "localhost", "127.0.0.1", "[::1]"

log = logging.getLogger(__name__)

SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""For every response, a mounted application's too. Only the page itself sets another policy."""


class Admission:
    """The middleware that tells whom each request is from, and the routes for logging in."""

    def __init__(self, visitors: Visitors, address: WebAddress, clock: Clock) -> None:
        self._visitors, self._gate = visitors, visitors.gate
        self._clock = clock
        self._codes = Codes(clock)
        self._own_name = self._gate.home.host().lower() if self._gate.home.machine else None
        self._proxy_origin = address.proxy_origin
        self._proxy_name = _name_in(urlsplit(address.proxy_origin).netloc)
        pages = (route.handler for route in content.page_routes())
        self._open_to_all = {*pages, self._follow_link, self._log_in}
        # Or a login could renew itself for ever, and open WebHDFS.
        self._only_with_a_token = {self._login_code, self._webhdfs_password}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/codes", self._login_code),
            web.get("/login", self._follow_link, allow_head=False),
            web.post("/api/login", self._log_in),
            web.post("/api/download-code", self._download_code),
            web.post("/webhdfs-password", self._webhdfs_password),
        ]

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if len(request.match_info.apps) > 1:
            return await handler(request)  # A mounted application admits its own callers.
        try:
            return await self._answer(request, handler)
        except DfsError as error:
            if PROTOCOL_HEADER in request.headers:  # A `dfs` command is asking.
                body = msgspec.json.encode(Refusal.of(error))
                return web.json_response(status=error.http_status, body=body)
            return web.Response(status=error.http_status, text=printable(str(error)))
        except web.HTTPException:
            raise
        except ConnectionError:
            return web.Response(status=400, text="the connection broke")
        except Exception:
            log.exception("failed to answer %s", printable(request.path))  # Never the query.
            return web.Response(status=500, text="the web process failed; see its log")

    async def _answer(self, http: web.Request, handler: Handler) -> web.StreamResponse:
        # A page key or a code goes first, since a proxy may have added a token of its own.
        is_browser = KEY_HEADER in http.headers or "code" in http.query
        token = "" if is_browser else credential_in(http.headers.get)
        if not token:  # No browser adds one by itself, so it shows intent as well as identity.
            self._check_origin(http)
        if http.match_info.handler in self._open_to_all:
            return await handler(http)
        who = await (self._gate.identify_async(token) if token else self._logged_in(http))
        with self._visitors.serving(http, who) as visitor:
            VISITOR.set(visitor)
            return await handler(http)

    def _check_origin(self, http: web.Request) -> None:
        host, origin = http.headers.get("Host", "").lower(), http.headers.get("Origin")
        name = _name_in(host)
        if not name or name not in (*LOOPBACK_NAMES, self._own_name, self._proxy_name):
            raise web.HTTPForbidden(text="Unknown host name. Behind a proxy, see `dfs web --help`.")
        is_ours = bool(origin) and origin in (f"{http.scheme}://{host}", self._proxy_origin)
        if not is_ours and (origin is not None or http.method not in ("GET", "HEAD")):
            raise web.HTTPForbidden(text="This request did not come from the dashboard's own page.")

    async def _logged_in(self, http: web.Request) -> Principal:
        who, handler = None, http.match_info.handler
        if handler in self._only_with_a_token:
            raise Unauthorized("this takes the token in DFS_HOME")
        if key := PageKey.parse(http.headers.get(KEY_HEADER, "")):
            who = await self._visitors.signed_for(key.credential_hash, key.is_signed)
            if who and key.has_run_out(self._clock.wall_s()):
                raise Unauthorized("Your login has run out. Run `dfs web` for a new link.")
        elif handler is content.download:
            who = self._codes.redeem(http.query.get("code", ""), _downloading(http))
        if who is None:
            raise Unauthorized("Run `dfs web` for a login link.")
        return who

    async def _login_code(self, http: web.Request) -> web.Response:
        return web.Response(text=self._codes.issue(VISITOR.get().who, LOGIN))

    async def _follow_link(self, http: web.Request) -> web.Response:
        """It is the page that redeems the code, so a program that previews links uses none up."""
        fragment = urlencode({"code": http.query.get("code", "")}, errors="replace")
        return web.Response(status=303, headers={"Location": f"./#{fragment}"})

    async def _log_in(self, http: web.Request) -> web.Response:
        if (who := self._codes.redeem(http.query.get("code", ""), LOGIN)) is None:
            raise Unauthorized("This link is used or expired. Run `dfs web` again.")
        with self._visitors.serving(http, who):
            key = PageKey.issue(self._gate.keyring, who, self._clock.wall_s())
        user = "" if who.is_administrator else who.name
        return web.json_response(
            {"key": str(key), "user": user, "home": user and home_folder(user)}
        )

    async def _download_code(self, http: web.Request) -> web.Response:
        return web.Response(text=self._codes.issue(VISITOR.get().who, _downloading(http)))

    async def _webhdfs_password(self, http: web.Request) -> web.Response:
        """The gateway heeds the name in it only if the account is an administrator's."""
        who, user = VISITOR.get().who, http.query.get("user", "")
        return web.Response(body=password_for(self._gate.keyring, who, user))


def _name_in(host: str) -> str:
    return re.sub(r":[0-9]{1,5}$", "", host)


def _downloading(http: web.Request) -> str:
    return f"download {parameters_of(http, content.Place).path}"


async def add_safe_headers(http: web.Request, response: web.StreamResponse) -> None:
    for name, value in SAFE_HEADERS.items():
        response.headers.setdefault(name, value)
