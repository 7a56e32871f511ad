"""Everything that one process says to another, as typed, immutable messages.

A message travels as MessagePack and is checked against its annotations when it arrives, so a
handler never sees a field of the wrong type or out of range.
"""

from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args

from msgspec import Meta, Struct

from dfswire.errors import DfsError, error_named
from dfswire.limits import MAX_MESSAGE_BYTES

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
"""A size, offset or serial number. The bound is that of SQLite's integers."""

Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")]
"""The name of a node, rack, job, attempt or client. It is safe in a file name and in a URL."""

Reply = TypeVar("Reply")


class Message(Struct, frozen=True):
    """The base of all that travels or is stored: an immutable record with typed fields."""


class Request(Message, Generic[Reply], frozen=True):
    """A question whose answer has the type `Reply`. Asking twice does no harm."""

    max_bytes: ClassVar[int] = MAX_MESSAGE_BYTES

    @property
    def held_s(self) -> float:
        """How long a sound daemon may hold the reply back on purpose."""
        return 0


class Mutation(Request[Reply], frozen=True):
    """A request that changes the NameNode's metadata.

    It travels with a request id that is stored with its reply, so a retry is applied once.
    """


class Refusal(Message, frozen=True):
    """A `DfsError` on its way to the caller."""

    error: str
    """The name of its class."""
    message: str
    path: str | None = None

    @classmethod
    def of(cls, error: DfsError) -> Self:
        return cls(type(error).__name__, str(error.strerror), error.filename)

    def as_error(self) -> DfsError:
        return error_named(self.error)(self.message, self.path)


@cache
def reply_type(request_type: type) -> Any:
    """The `X` of a class declared as `Request[X]` or `Mutation[X]`."""
    return get_args(vars(request_type)["__orig_bases__"][0])[0]
