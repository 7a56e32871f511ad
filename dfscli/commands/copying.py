"""Copying files into, out of and within the DFS."""

import os
import sys
from pathlib import Path

import click

from dfscli.arguments import (
    CHUNK_SIZE,
    DFS_PATH,
    REPLICATION,
    all_matches,
    force_option,
    paths_argument,
)
from dfscli.printing import progress_bar
from dfswire.errors import IsAFolder
from dfswire.messages.files import FileStatus
from mrclient.files.filesystem import FileSystem, connect
from mrclient.transfer.batch import FileCopy, run_copies, total_bytes
from mrclient.transfer.download import creating_whole, prepare_download
from mrclient.transfer.upload import Upload, dfs_source, local_source, open_local

LOCAL = click.Path(allow_dash=True, readable=False)
chunk_size_option = click.option("--chunk-size", type=CHUNK_SIZE, help="Such as 64K or 64M.")
replication_option = click.option("--replication", type=REPLICATION, help="Copies of each chunk.")


@click.command()
@force_option
@chunk_size_option
@replication_option
@click.argument("arguments", nargs=-1, required=True, type=LOCAL, metavar="LOCAL... [PATH]")
def put(
    arguments: tuple[str, ...], force: bool, chunk_size: int | None, replication: int | None
) -> None:
    """Copy local files and folders into the DFS.

    Missing parents are made. - is standard input. Without a PATH, it goes to your home folder.
    """
    *names, destination = arguments if len(arguments) > 1 else (*arguments, ".")
    sources = [local_source(name) for name in names]
    upload = Upload(connect(), force, chunk_size, replication)
    _run("put", upload.prepare(sources, destination))


@click.command()
@force_option
@click.argument("arguments", nargs=-1, required=True, type=DFS_PATH, metavar="PATH... [LOCAL]")
def get(arguments: tuple[str, ...], force: bool) -> None:
    """Copy files and folders out of the DFS.

    - is standard output. Without a LOCAL, the copy goes to the current folder.
    """
    *patterns, destination = arguments if len(arguments) > 1 else (*arguments, ".")
    fs = connect()
    sources = all_matches(fs, patterns)
    if destination == "-":
        for source in sources:
            fs.read_through(source.path, sys.stdout.buffer.write)
    else:
        _run("get", prepare_download(fs, sources, destination, force))


@click.command()
@force_option
@click.option("--newline", is_flag=True, help="Add a line break after each file that has content.")
@paths_argument
@click.argument("local", type=click.Path(path_type=Path, readable=False))
def getmerge(paths: tuple[str, ...], local: Path, force: bool, newline: bool) -> None:
    """Join files, such as a job's parts, into one local file."""
    fs = connect()
    merge(
        fs, [f for top in all_matches(fs, paths) for f in fs.files_at(top)], local, force, newline
    )


def merge(fs: FileSystem, files: list[FileStatus], local: Path, force: bool, newline: bool) -> None:
    with (
        creating_whole(local, force) as merged,
        progress_bar("getmerge", sum(file.size for file in files)) as advance,
    ):
        for file in files:
            fs.read_through(file.path, merged.write, advance)
            if newline and file.size:
                merged.write(b"\n")


@click.command()
@click.argument("local", nargs=-1, required=True, type=LOCAL)
@click.argument("path", type=DFS_PATH)
def append(local: tuple[str, ...], path: str) -> None:
    """Add local files to the end of a file, all or nothing.

    The file is made if it is missing. - is standard input.
    """
    for name in local:
        if os.path.isdir(name):
            raise IsAFolder("this is a folder, and only files can be appended", name)
    sizes = [local_source(name).entries[0].size for name in local]
    total = None if None in sizes else sum(size or 0 for size in sizes)
    with connect().create(path, "append") as file, progress_bar("append", total) as advance:
        for name in local:
            with open_local(name) as source:
                file.write_from(source, advance)


@click.command()
@force_option
@chunk_size_option
@replication_option
@click.option("-r", "-R", "--recursive", is_flag=True, hidden=True, expose_value=False)
@paths_argument
@click.argument("target", type=DFS_PATH)
def cp(
    paths: tuple[str, ...],
    target: str,
    force: bool,
    chunk_size: int | None,
    replication: int | None,
) -> None:
    """Copy files and folders within the DFS."""
    fs = connect()
    sources = [dfs_source(fs, status) for status in all_matches(fs, paths)]
    _run("cp", Upload(fs, force, chunk_size, replication).prepare(sources, target))


def _run(label: str, copies: list[FileCopy]) -> None:
    with progress_bar(label, total_bytes(copies)) as advance:
        run_copies(copies, advance)
