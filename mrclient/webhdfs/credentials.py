"""The credential that WebHDFS clients pass as `delegation=`.

It travels in URLs, so it is not the cluster's token but a signature made with it. It has the form
of a Hadoop delegation token, since Java's client takes nothing else.
"""

import base64
import hmac
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from dfswire.errors import Unauthorized
from dfswire.limits import check_attributes

_KINDS = {"http": b"WEBHDFS delegation", "https": b"SWEBHDFS delegation"}
_VERSION = b"\0"
_UNUSED_FIELDS = bytes(6)
"""Renewer, real user, two dates and two serial numbers."""


def make_credential(cluster_token: str, user: str, web_url: str) -> str:
    """The address only tells Java whom to send it to. The gateway accepts it at any address."""
    check_attributes(owner=user)
    url = urlsplit(web_url)
    host = url.hostname or ""
    with suppress(OSError):
        host = socket.gethostbyname(host)  # Java looks its tokens up by number, not by name.
    identifier = _VERSION + _field(user.encode()) + _UNUSED_FIELDS
    service = f"{host}:{url.port}".encode()
    fields = identifier, _sign(cluster_token, identifier), _KINDS[url.scheme], service
    return base64.urlsafe_b64encode(b"".join(map(_field, fields))).decode().rstrip("=")


def user_of(credential: str, cluster_token: str) -> str:
    """Whom the credential was made for, if it was made for this cluster."""
    with suppress(ValueError, IndexError):
        identifier, rest = _split_field(base64.urlsafe_b64decode(credential + "=="))
        if hmac.compare_digest(_split_field(rest)[0], _sign(cluster_token, identifier)):
            return _split_field(identifier.removeprefix(_VERSION))[0].decode()
    raise Unauthorized("the credential is missing or wrong; pass `dfs token` as delegation=")


def _sign(cluster_token: str, identifier: bytes) -> bytes:
    return hmac.digest(cluster_token.encode(), b"webhdfs " + identifier, "sha256")


def _field(value: bytes) -> bytes:
    return bytes([len(value)]) + value


def _split_field(data: bytes) -> tuple[bytes, bytes]:
    return data[1 : 1 + data[0]], data[1 + data[0] :]
