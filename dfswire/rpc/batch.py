"""Asking the NameNode many things at once. A round trip costs several times what an answer does."""

from collections.abc import Sequence
from typing import Any, cast

import msgspec

from dfswire.cluster.home import NAMENODE
from dfswire.errors import TryAgain
from dfswire.messages import Refusal, Request, reply_type
from dfswire.messages.batch import MAX_BATCH_REQUESTS, Batch, Batchable
from dfswire.rpc.client import Caller


def outcomes_of(caller: Caller, requests: Sequence[Batchable]) -> list[Any]:
    """For each request, its reply or the `DfsError` with which it was refused."""
    outcomes = []
    for start in range(0, len(requests), MAX_BATCH_REQUESTS):
        batch = Batch(list(requests[start : start + MAX_BATCH_REQUESTS]))
        outcomes += decode_answers(batch, caller.ask(NAMENODE, batch))
    return outcomes


def decode_answers(batch: Batch, answers: list[bytes | Refusal]) -> list[Any]:
    return [
        answer.as_error()
        if isinstance(answer, Refusal)
        else msgspec.msgpack.decode(answer, type=reply_type(type(request)))
        for request, answer in zip(batch.requests, answers, strict=True)
    ]


def ask_all(caller: Caller, requests: Sequence[Batchable]) -> list[Any]:
    """The replies. The first refusal is raised, though later requests may have taken effect."""
    replies = outcomes_of(caller, requests)
    for index, outcome in enumerate(replies):
        if isinstance(outcome, TryAgain):
            replies[index] = caller.ask(NAMENODE, cast(Request[Any], requests[index]))
        elif isinstance(outcome, Exception):
            raise outcome
    return replies
