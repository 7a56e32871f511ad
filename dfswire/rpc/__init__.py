"""Calls between processes: HTTP, over TLS unless the cluster is local, with MessagePack bodies.

A request is `POST /rpc/<its class name>`. A refusal is an HTTP error with a `Refusal` in JSON.
Servers are aiohttp. Every caller blocks, in a thread if need be, so there is one client to read.
"""

from dfswire.messages import Message

PROTOCOL_VERSION = "1"

PROTOCOL_HEADER = "Dfs-Protocol"
REQUEST_ID_HEADER = "Dfs-Request-Id"
DESTINATION_HEADER = "Dfs-Destination"
"""Whom the caller means to reach. After restarts, a port may belong to a different daemon."""


class Refusal(Message, frozen=True):
    error: str
    """The name of a class in `dfswire.errors`."""
    message: str
    path: str | None = None
