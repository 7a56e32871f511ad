"""A file's digest, which depends on its content alone and not on how it is cut into chunks."""

import hashlib

from mrclient.files.filesystem import FileSystem


def sha256_of(fs: FileSystem, path: str) -> str:
    digest = hashlib.sha256()
    fs.read_through(path, digest.update)
    return digest.hexdigest()
