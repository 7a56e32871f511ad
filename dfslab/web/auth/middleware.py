"""What every request to the dashboard must pass: its Host, its Origin, and a login or the token.

Host keeps out a site whose name has been pointed at this machine. Any port will do, since `ssh -L`
may choose another. Origin keeps out pages on this host's other ports, which SameSite lets through.
"""

import hmac
import logging
import re
import secrets
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from dfslab.web.auth.link import WebAddress
from dfslab.web.routes.content import page_routes
from dfswire.clock import Clock
from dfswire.cluster.home import ClusterHome
from dfswire.errors import DfsError
from dfswire.text import printable

CODE_LIFE_S = 600
COOKIE_LIFE_S = 7 * 24 * 3600
MAX_UNUSED_CODES = 100

log = logging.getLogger(__name__)

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.ASCII)

SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""For every response, a mounted application's too. Only the page itself sets another policy."""


class Logins:
    """One-time codes, and the cookies and page keys that they are traded for.

    A browser sends a host's cookies to all of its ports, where another user's server may be
    listening. So a cookie, which holds a signed date of expiry, opens only the page's own code.
    Anything about the cluster also needs the cookie's page key, which the page keeps where no other
    port can read it.
    """

    def __init__(self, home: ClusterHome, clock: Clock) -> None:
        self.cookie_name = f"minidfs-{home.settings.cluster_id}"
        self._token = home.token
        self._clock = clock
        self._expiry_of_code: dict[str, float] = {}

    def new_code(self) -> str:
        if len(self._expiry_of_code) == MAX_UNUSED_CODES:
            del self._expiry_of_code[next(iter(self._expiry_of_code))]
        code = secrets.token_urlsafe(18)
        self._expiry_of_code[code] = self._clock.wall_s() + CODE_LIFE_S
        return code

    def page_key(self, cookie: str) -> str:
        message = f"page key for {cookie}".encode(errors="replace")
        return hmac.digest(self._token.encode(), message, "sha256").hex()

    def accepts_page_key(self, key: str, cookie: str) -> bool:
        return _same(key, self.page_key(cookie))

    def redeem(self, code: str) -> str | None:
        """The cookie, if the code is fresh and unused."""
        now = self._clock.wall_s()
        if not _is_current(self._expiry_of_code.pop(code, 0), CODE_LIFE_S, now):
            return None
        return self._signed(str(int(now + COOKIE_LIFE_S)))

    def accepts_cookie(self, cookie: str) -> bool:
        expiry = cookie.partition(".")[0]
        is_ours = _same(cookie, self._signed(expiry))
        return is_ours and _is_current(int(expiry), COOKIE_LIFE_S, self._clock.wall_s())

    def accepts_authorization(self, header: str) -> bool:
        return _same(header, f"Bearer {self._token}")

    def _signed(self, expiry: str) -> str:
        message = f"dashboard until {expiry}".encode(errors="replace")
        return f"{expiry}.{hmac.digest(self._token.encode(), message, 'sha256').hex()}"


def _is_current(expiry: float, life_s: float, now: float) -> bool:
    """An expiry too far ahead was set by a wrong clock. It must not last for years."""
    return now < expiry < now + 2 * life_s


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode(errors="replace"))


class Admission:
    """The middleware that admits or refuses each request, and the routes for logging in."""

    def __init__(self, logins: Logins, address: WebAddress, own_name: str | None) -> None:
        self._logins = logins
        self._own_name = own_name
        self._proxy_origin = address.proxy_origin
        self._proxy_host = urlsplit(address.proxy_origin).netloc

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if len(request.match_info.apps) > 1:
            return await handler(request)  # A mounted application admits its own callers.
        try:
            self._admit(request)
            return await handler(request)
        except DfsError as error:
            return web.Response(status=error.http_status, text=printable(str(error)))
        except web.HTTPException:
            raise
        except ConnectionError:
            return web.Response(status=400, text="the connection broke")
        except Exception:
            log.exception("failed to answer %s", printable(request.path))  # Never the query.
            return web.Response(status=500, text="the web process failed; see its log")

    async def new_code(self, http: web.Request) -> web.Response:
        if not self._has_token(http):  # Or a cookie could renew itself for ever.
            raise web.HTTPUnauthorized(text="only the cluster's token gets a login link")
        return web.Response(text=self._logins.new_code())

    async def log_in(self, http: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": "./"})
        if cookie := self._logins.redeem(http.query.get("code", "")):
            # A browser sends no server what follows the #.
            response.headers["Location"] += f"#key={self._logins.page_key(cookie)}"
            is_https = http.secure or self._proxy_origin == f"https://{http.host.lower()}"
            # With no path, the browser keeps it to the link's folder, whatever a proxy calls that.
            response.set_cookie(
                self._logins.cookie_name, cookie, path="", max_age=COOKIE_LIFE_S,
                httponly=True, samesite="Lax", secure=is_https,
            )  # fmt: skip
        elif not self._has_cookie(http):
            raise web.HTTPUnauthorized(text="This link is used or expired. Run `dfs web` again.")
        return response

    def _admit(self, http: web.Request) -> None:
        if self._has_token(http):
            return  # No browser adds that by itself, so it shows intent as well as identity.
        host, origin = http.headers.get("Host", "").lower(), http.headers.get("Origin")
        is_own = _LOOPBACK.fullmatch(host) or host.partition(":")[0] == self._own_name
        if not (is_own or (host and host == self._proxy_host)):
            raise web.HTTPForbidden(text="Unknown host name. Behind a proxy, see `dfs web --help`.")
        is_ours = bool(origin) and origin in (f"{http.scheme}://{host}", self._proxy_origin)
        if not is_ours and (origin is not None or http.method not in ("GET", "HEAD")):
            raise web.HTTPForbidden(text="This request did not come from the dashboard's own page.")
        if http.match_info.handler == self.log_in:
            return
        has_key = self._logins.accepts_page_key(http.query.get("key", ""), self._cookie(http))
        needs_key = http.match_info.handler not in (route.handler for route in page_routes())
        if not self._has_cookie(http) or (needs_key and not has_key):
            raise web.HTTPUnauthorized(text="Not logged in. Run `dfs web` for a login link.")

    def _has_token(self, http: web.Request) -> bool:
        return self._logins.accepts_authorization(http.headers.get("Authorization", ""))

    def _has_cookie(self, http: web.Request) -> bool:
        return self._logins.accepts_cookie(self._cookie(http))

    def _cookie(self, http: web.Request) -> str:
        return http.cookies.get(self._logins.cookie_name, "")


async def add_safe_headers(http: web.Request, response: web.StreamResponse) -> None:
    for name, value in SAFE_HEADERS.items():
        response.headers.setdefault(name, value)
