"""SQLite's rollback journal, which undoes a save that a crash cut short.

Left to itself, SQLite would hide rot there. It stops without a word at a record that fails its own
test, which leaves half a save. And `cksumvfs` gives each page that is put back a fresh checksum.
"""

import struct
from contextlib import closing
from pathlib import Path

import apsw

_MAGIC = bytes.fromhex("d9d505f920a163d7")
"""It begins the journal only while the database may hold part of a save."""
_HEADER = struct.Struct(">5I")


def journal_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-journal")


def undo_unfinished_save(database: Path) -> bool:
    """Returns False, and changes nothing, if there is such a save and its journal is damaged."""
    if not journal_of(database).exists():
        return True
    with open(journal_of(database), "rb") as journal:
        if journal.read(len(_MAGIC)) != _MAGIC:
            return True
        header = journal.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        records, nonce, _, first_offset, page_bytes = _HEADER.unpack(header)
        if not 512 <= page_bytes <= 65536:
            return False
        journal.seek(first_offset)
        for _ in range(records):  # Each is a page's number, the page, and a sum of a few bytes.
            page, stored = journal.read(4 + page_bytes)[4:], journal.read(4)
            if stored != ((nonce + sum(page[-200::-200])) % 2**32).to_bytes(4):
                return False
    # Without `cksumvfs`, each page goes back with the checksum that it had.
    with closing(apsw.Connection(str(database), vfs="unix")) as db:
        db.pragma("schema_version")
    return True
