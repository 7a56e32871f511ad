"""The dashboard's endpoints. Calls to the cluster block, so each runs in a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from dfswire.errors import BadRequest

Parameters = TypeVar("Parameters")


def parameters_of(http: web.Request, kind: type[Parameters]) -> Parameters:
    try:
        return msgspec.convert(dict(http.query), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRequest(f"malformed request: {error}") from None


async def json_from(work: Callable[[], object]) -> web.Response:
    body = await asyncio.to_thread(lambda: msgspec.json.encode(work()))
    return web.Response(body=body, content_type="application/json")
