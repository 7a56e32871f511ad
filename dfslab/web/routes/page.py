"""The page and its modules, which are the only responses that a browser may render or run."""

from aiohttp import web

from dfslab.web import CONTENT_TYPES, INDEX, assets

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def routes() -> list[web.RouteDef]:
    return [web.get("/", _page), web.get("/static/{name:.+}", _asset)]


async def _page(http: web.Request) -> web.Response:
    text, headers = INDEX.read_text("utf-8"), {"Content-Security-Policy": POLICY}
    return web.Response(text=text, content_type="text/html", headers=headers)


async def _asset(http: web.Request) -> web.Response:
    file = assets().get(http.match_info["name"])
    if file is None:
        raise web.HTTPNotFound
    return web.Response(text=file.read_text("utf-8"), content_type=CONTENT_TYPES[file.suffix])
