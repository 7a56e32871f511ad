"""Many small requests to the NameNode in one. They share a round trip and a commit."""

from typing import Annotated

from msgspec import Meta

from dfswire.messages import Refusal, Request, files

MAX_BATCH_REQUESTS = 512

Batchable = (
    files.Stat
    | files.MakeFolder
    | files.Rename
    | files.Remove
    | files.SetAttributes
    | files.SetReplication
    | files.BeginWrite
    | files.PlaceChunk
    | files.SealChunk
    | files.FinishWrite
    | files.AbortWrite
)
"""Each has a `tag`, by which the decoder tells them apart."""


class Batch(Request[list[bytes | Refusal]], frozen=True):
    """The requests are answered in order, each with its encoded reply or its own refusal."""

    requests: Annotated[list[Batchable], Meta(max_length=MAX_BATCH_REQUESTS)]
