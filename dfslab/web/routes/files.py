"""What the page asks about one folder or file."""

from aiohttp import web

from dfslab.web.routes.questions import Answer, routes_for
from dfslab.web.views.files import file_page, folder_facts, folder_page, require_readable
from dfslab.web.views.source import ClusterSource
from dfswire.messages import Count, Message
from dfswire.text import KIB
from mrclient.webhdfs.visitors import Visitor

PREVIEW_BYTES = 16 * KIB


class Question(Message, frozen=True):
    path: str = "/"
    start: str = ""
    first: Count = 0


class Preview(Message, frozen=True):
    text: str
    is_binary: bool
    size: int


def routes() -> list[web.RouteDef]:
    answers: dict[str, Answer[Question]] = {
        "folder": lambda source, _, asked: folder_page(source, asked.path, asked.start),
        "folder-facts": lambda source, _, asked: folder_facts(source, asked.path),
        "file": lambda source, _, asked: file_page(source, asked.path, asked.first),
        "readable": lambda source, _, asked: require_readable(source, asked.path),
        "preview": _preview,
    }
    return routes_for(Question, answers)


def _preview(source: ClusterSource, visitor: Visitor, asked: Question) -> Preview:
    require_readable(source, asked.path, PREVIEW_BYTES)
    start = bytearray()
    with visitor.fs.open_unbuffered(asked.path) as file:
        file.copy_range(0, PREVIEW_BYTES, start.extend)
    if b"\0" not in start:
        return Preview(start.decode(errors="replace"), False, len(start))
    head = start[:512]
    rows = (f"{at:04x}  {head[at : at + 16].hex(' ')}" for at in range(0, len(head), 16))
    return Preview("\n".join(rows), True, len(head))
