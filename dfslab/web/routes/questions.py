"""Turning a table of the page's questions into routes."""

from collections.abc import Callable, Mapping
from functools import partial

from aiohttp import web

from dfslab.web.routes import VISITOR, Parameters, json_from, parameters_of
from dfslab.web.views.source import ClusterSource, LiveSource
from mrclient.webhdfs.visitors import Visitor

Answer = Callable[[ClusterSource, Visitor, Parameters], object]


def routes_for(
    kind: type[Parameters], answers: Mapping[str, Answer[Parameters]]
) -> list[web.RouteDef]:
    """`GET /api/NAME` for each answer, with its query read as a `kind`."""

    async def respond(answer: Answer[Parameters], http: web.Request) -> web.Response:
        visitor, asked = VISITOR.get(), parameters_of(http, kind)
        return await json_from(partial(answer, LiveSource(visitor.fs.caller), visitor, asked))

    return [web.get(f"/api/{name}", partial(respond, answer)) for name, answer in answers.items()]
