"""The page and its modules, which are the only responses that a browser may render or run."""

from pathlib import Path

from aiohttp import web

STATIC = Path(__file__).parent.parent / "static"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css"}


def routes() -> list[web.RouteDef]:
    return [web.get("/", _page), web.get("/static/{name:.+}", _asset)]


def assets() -> dict[str, Path]:
    found = sorted(file for file in STATIC.rglob("*") if file.suffix in _CONTENT_TYPES)
    return {file.relative_to(STATIC).as_posix(): file for file in found}


async def _page(http: web.Request) -> web.Response:
    text, headers = (STATIC / "index.html").read_text("utf-8"), {"Content-Security-Policy": POLICY}
    return web.Response(text=text, content_type="text/html", headers=headers)


async def _asset(http: web.Request) -> web.Response:
    file = assets().get(http.match_info["name"])
    if file is None:
        raise web.HTTPNotFound
    return web.Response(text=file.read_text("utf-8"), content_type=_CONTENT_TYPES[file.suffix])
