"""One-time codes, and the page keys that a browser stays logged in with. No I/O is done here.

There is no cookie. A browser sends a host's cookies to all of its ports, and lets any of them set
one, and on a shared server those ports are other people's. A page key lies in the page's own
storage, which no other port can read or write, and the page sends it in a header.

So a key is never in a URL. What has to be in one, a login link or a download's, has a code.
"""

import secrets
from collections import defaultdict, deque
from typing import NamedTuple

from dfswire.access import credentials
from dfswire.clock import Clock
from dfswire.messages.accounts import Keyring, Principal

CODE_LIFE_S = 600
KEY_LIFE_S = 7 * 24 * 3600
MAX_CODES_PER_USER = 100


class Codes:
    """The codes that are yet to be used. Each works once, and only for what it was made for."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._unused: dict[str, tuple[Principal, float]] = {}
        """Whose each is and when it expires, by the hash of the code and its purpose."""
        self._latest_of: dict[int, deque[str]] = defaultdict(deque)

    def issue(self, who: Principal, purpose: str) -> str:
        """Whoever asks for too many loses their own oldest, and never another's."""
        code, latest = secrets.token_urlsafe(18), self._latest_of[who.uid]
        latest.append(_hash_of(code, purpose))
        self._unused[latest[-1]] = who, self._clock.wall_s() + CODE_LIFE_S
        if len(latest) > MAX_CODES_PER_USER:
            self._unused.pop(latest.popleft(), None)
        return code

    def redeem(self, code: str, purpose: str) -> Principal | None:
        who, expiry = self._unused.pop(_hash_of(code, purpose), (None, 0))
        return who if _is_current(expiry, CODE_LIFE_S, self._clock.wall_s()) else None


class PageKey(NamedTuple):
    """The cluster's signed word that its bearer is an account, until a date."""

    credential_hash: str
    expiry: str
    signature: str

    @classmethod
    def issue(cls, keyring: Keyring, who: Principal, now: float) -> "PageKey":
        expiry = str(int(now + KEY_LIFE_S))
        return cls(who.credential_hash, expiry, credentials.sign(keyring, who, _statement(expiry)))

    @classmethod
    def parse(cls, text: str) -> "PageKey | None":
        return cls(*text.split(".")) if text.count(".") == 2 else None

    def __str__(self) -> str:
        return ".".join(self)

    def is_signed(self, keyring: Keyring, who: Principal) -> bool:
        return credentials.is_signed(keyring, who, _statement(self.expiry), self.signature)

    def has_run_out(self, now: float) -> bool:
        """Ask only of a key that is signed."""
        return not _is_current(int(self.expiry), KEY_LIFE_S, now)


def _hash_of(code: str, purpose: str) -> str:
    return credentials.hash_of(repr((code, purpose)))


def _statement(expiry: str) -> str:
    return f"may use the dashboard until {expiry}"


def _is_current(expiry: float, life_s: float, now: float) -> bool:
    """An expiry too far ahead was set by a wrong clock. It must not last for years."""
    return now < expiry < now + 2 * life_s
