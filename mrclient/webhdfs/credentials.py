"""The credential that WebHDFS clients pass as `delegation=`.

It travels in URLs, so it is not an account's token but a signature for that account, which opens
only WebHDFS. It has the form of a Hadoop delegation token, since Java's client takes nothing else:
an identifier that holds a user's name, a password, a kind, and the address of a service.
"""

import base64
import hmac
import socket
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from dfswire.limits import check_attributes
from dfswire.messages.accounts import Keyring, Principal

_KINDS = {"http": b"WEBHDFS delegation", "https": b"SWEBHDFS delegation"}
_VERSION = b"\0"
_UNUSED_FIELDS = bytes(6)
"""Renewer, real user, two dates and two serial numbers."""
_SIGNATURE_BYTES = 32
_REMEMBERED = 256
"""A client sends the same credential with each request, so it is decoded and signed only once."""


class Claim(NamedTuple):
    """What a credential says, which is yet to be checked."""

    user: str
    password: bytes

    @property
    def credential_hash(self) -> str:
        return self.password[_SIGNATURE_BYTES:].hex()

    def is_signed(self, keyring: Keyring, who: Principal) -> bool:
        return hmac.compare_digest(self.password, password_for(keyring, who, self.user))


def password_for(keyring: Keyring, who: Principal, user: str) -> bytes:
    """A signature, and then the hash that names the account. A local cluster's has no hash."""
    return _password(keyring.key, who.credential_hash, user)


@lru_cache(_REMEMBERED)
def _password(key: bytes, credential_hash: str, user: str) -> bytes:
    account = bytes.fromhex(credential_hash)
    return hmac.digest(key, b"webhdfs " + _identifier(user) + account, "sha256") + account


def make_credential(user: str, password: bytes, web_url: str) -> str:
    """The address only tells Java whom to send it to. The gateway accepts it at any address."""
    url = urlsplit(web_url)
    host = url.hostname or ""
    with suppress(OSError):
        host = socket.gethostbyname(host)  # Java looks its tokens up by number, not by name.
    fields = _identifier(user), password, _KINDS[url.scheme], f"{host}:{url.port}".encode()
    return base64.urlsafe_b64encode(b"".join(map(_field, fields))).decode().rstrip("=")


@lru_cache(_REMEMBERED)
def claim_in(credential: str) -> Claim | None:
    with suppress(ValueError, IndexError):
        identifier, rest = _split_field(base64.urlsafe_b64decode(credential + "=="))
        user = _split_field(identifier.removeprefix(_VERSION))[0].decode()
        if identifier == _identifier(user):
            return Claim(user, _split_field(rest)[0])
    return None


def _identifier(user: str) -> bytes:
    check_attributes(owner=user)
    return _VERSION + _field(user.encode()) + _UNUSED_FIELDS


def _field(value: bytes) -> bytes:
    return bytes([len(value)]) + value


def _split_field(data: bytes) -> tuple[bytes, bytes]:
    return data[1 : 1 + data[0]], data[1 + data[0] :]
