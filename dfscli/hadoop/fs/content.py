"""Printing what files hold."""

from typing import BinaryIO, cast

from dfscli.hadoop.fs.call import Call
from dfswire.messages.files import FileStatus
from dfswire.messages.tasks import InputFile, Piece
from dfswire.text import KIB, printable
from mrclient.inspection.digests import sha256_of
from mrclient.terminal import show_bytes

EXCERPT_BYTES = KIB


def cat(call: Call) -> None:
    call.for_each_match(call.operands, lambda file, _: call.fs.read_through(file.path, show_bytes))


def text(call: Call) -> None:
    """Decompresses just as a map task would."""
    from mrclient.engine.input.lines import read_blocks

    def print_plain(file: FileStatus, typed: str) -> None:
        whole = Piece(InputFile(file.path, file.path, file.size), 0, file.size)
        with call.fs.open(file.path, "rb") as stream:
            for block in read_blocks(cast(BinaryIO, stream), whole):
                show_bytes(block.data)

    call.for_each_match(call.operands, print_plain)


def head(call: Call) -> None:
    def print_start(status: FileStatus, typed: str) -> None:
        with call.fs.open_unbuffered(status.path) as file:
            file.copy_range(0, EXCERPT_BYTES, show_bytes)

    call.for_each_match(call.operands, print_start)


def tail(call: Call) -> None:
    def print_end(status: FileStatus, typed: str) -> None:
        with call.fs.open_unbuffered(status.path) as file:
            end = file.status.size
            file.copy_range(max(0, end - EXCERPT_BYTES), end, show_bytes)

    call.for_each_match(call.operands, print_end)


def checksum(call: Call) -> None:
    def print_digest(file: FileStatus, typed: str) -> None:
        digest = sha256_of(call.fs, file.path)
        print(printable(call.shown(file.path, typed)), "SHA-256", digest, sep="\t")

    call.for_each_match(call.operands, print_digest)
