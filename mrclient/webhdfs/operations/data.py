"""Operations on a file's bytes. Each takes two requests, and has a check for the first.

In HDFS the first goes to the NameNode, which redirects it to a DataNode. Here both come to the
gateway. The first is still the better place to refuse: no body has been sent yet, and some clients
do not look at the status of the second.
"""

from collections.abc import Generator
from contextlib import suppress

from dfswire.errors import AlreadyExists, DataUnavailable, DfsError, IsAFolder, NotFound
from dfswire.limits import check_chunk_size, check_replication
from mrclient.files.fsck import sha256_of
from mrclient.webhdfs.call import BYTES_TYPE, PIECE_BYTES, Call, Download, Json, Upload
from mrclient.webhdfs.operations.status import chunks_in_range, require_file

FILE_MODE = 0o644


def check_open(call: Call) -> None:
    _byte_range(call, require_file(call).size)
    for chunk in chunks_in_range(call):
        if all(holder.state == "dead" for holder in chunk.holders):
            reason = f"no live node holds the bytes from {chunk.offset} on; see `dfs fsck`"
            raise DataUnavailable(reason, call.path)


def open_file(call: Call) -> Download:
    file = call.fs.open_unbuffered(call.path)
    start, end = _byte_range(call, file.status.size)

    def pieces() -> Generator[bytes, None, None]:
        with file:
            for offset in range(start, end, PIECE_BYTES):
                yield file.read_range(offset, min(offset + PIECE_BYTES, end))

    return Download(pieces(), BYTES_TYPE, end - start)


def check_create(call: Call) -> None:
    call.mode()
    if (chunk_size := call.number("blocksize")) is not None:
        check_chunk_size(chunk_size)
    if (copies := call.number("replication")) is not None:
        check_replication(copies)
    overwrite = call.flag("overwrite")
    with suppress(NotFound):
        if call.fs.stat(call.path).is_folder or not overwrite:
            raise AlreadyExists("this already exists", call.path)


def create(call: Call) -> Upload:
    mode, layout = call.mode(), (call.number("blocksize"), call.number("replication"))
    try:
        writer = call.fs.create(
            call.path, "overwrite" if call.flag("overwrite") else "create", *layout
        )
    except IsAFolder:
        raise AlreadyExists("this is a folder", call.path) from None

    def finish() -> None:
        writer.close()
        if mode not in (None, FILE_MODE):
            call.fs.set_attributes(call.path, mode=mode)

    return Upload(writer, finish, creates=True)


def append(call: Call) -> Upload:
    require_file(call)  # Our own append would make it.
    writer = call.fs.create(call.path, "append")
    return Upload(writer, writer.close, creates=False)


def checksum(call: Call) -> Json:
    digest = sha256_of(call.fs, require_file(call).path)
    return {"FileChecksum": {"algorithm": "SHA-256", "bytes": digest, "length": len(digest) // 2}}


def _byte_range(call: Call, size: int) -> tuple[int, int]:
    start, length = call.number("offset") or 0, call.number("length")
    if start > size:
        raise DfsError(f"Offset={start} out of the range [0, {size})", call.path)
    return start, size if length is None else min(start + length, size)
