"""Finding where a file's first lines end and its last lines start, reading no more than that."""

from dfswire.replicas.checksums import BLOCK_BYTES
from mrclient.files.reading import FileReader


def first_lines_end(file: FileReader, lines: int) -> int:
    file.seek(0)
    while lines and (block := file.read(BLOCK_BYTES)):
        *whole, rest = block.split(b"\n", min(lines, BLOCK_BYTES))
        lines -= len(whole)
        if not lines:
            return file.tell() - len(rest)
    return file.tell()


def last_lines_start(file: FileReader, lines: int) -> int:
    if not lines:
        return file.status.size
    end = file.status.size - 1  # A break in the last byte ends the last line, and starts none.
    while end > 0:
        start, block = max(0, end - BLOCK_BYTES), bytearray()
        file.copy_range(start, end, block.extend)
        rest, *whole = block.rsplit(b"\n", min(lines, BLOCK_BYTES))
        lines -= len(whole)
        if not lines:
            return start + len(rest) + 1
        end = start
    return 0
