"""Writing many small files at once: the steps of `writing`, each taken for all of the files."""

from collections.abc import Mapping
from contextlib import suppress

from dfswire.cluster.home import NAMENODE
from dfswire.errors import DfsError
from dfswire.messages.batch import Batch
from dfswire.messages.files import AbortWrite, BeginWrite, FinishWrite
from dfswire.rpc.batch import ask_all
from dfswire.rpc.client import Caller
from mrclient.files.pipeline import ChunkSender, Outgoing
from mrclient.files.writer import LeaseKeeper


def write_together(
    caller: Caller, leases: LeaseKeeper, sender: ChunkSender, files: Mapping[BeginWrite, bytes]
) -> None:
    """Each file appears whole or not at all. None is an append, and they fit in one `Batch`."""
    try:
        for write in files:
            leases.keep(write.lease)
        chunks = []
        for (write, data), grant in zip(files.items(), ask_all(caller, list(files)), strict=True):
            for offset in range(0, len(data), grant.chunk_size):
                part = memoryview(data)[offset : offset + grant.chunk_size]
                chunks.append(Outgoing(write.lease, write.path, offset, part))
        sender.send_together(chunks)
        ask_all(caller, [FinishWrite(write.lease, len(data)) for write, data in files.items()])
    except BaseException:
        with suppress(DfsError):  # Failing that, the leases run out, with the same effect.
            aborts = Batch([AbortWrite(write.lease) for write in files])
            caller.ask(NAMENODE, aborts, retry_s=0, timeout_s=1)
        raise
    finally:
        for write in files:
            leases.drop(write.lease)
