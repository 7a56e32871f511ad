"""Which of aiohttp's two parsers reads a request.

Java's client sends a name like `é` as it is. The parser in C refuses that, and the one in Python
accepts it, but takes several times as long.
"""

from contextlib import suppress
from typing import Any

from aiohttp import http_parser, web_protocol
from aiohttp.http import HttpProcessingError

_END_OF_HEAD = b"\r\n\r\n"


def accept_unescaped_urls() -> None:
    """The choice of a parser can only be made for a whole process."""
    vars(web_protocol)["HttpRequestParser"] = _Parser


class _Parser(http_parser.HttpRequestParserPy):
    """One connection's. It uses the parser in C while each read is one request with no body.

    The first read that is anything else begins a request, so the parser in Python can take over
    there, and keeps the connection from then on.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        options.pop("max_msg_queue_size", None)  # It is never given more than one request.
        self._quick: Any = http_parser.HttpRequestParser(*arguments, **options)

    def feed_data(self, data: bytes, *arguments: Any, **options: Any) -> Any:
        if self._quick and data.endswith(_END_OF_HEAD) and data.count(_END_OF_HEAD) == 1:
            with suppress(HttpProcessingError):
                requests, is_upgraded, _ = parsed = self._quick.feed_data(data)
                if len(requests) == 1 and requests[0][1].is_eof() and not is_upgraded:
                    return parsed
        self._quick = None
        return super().feed_data(data, *arguments, **options)
