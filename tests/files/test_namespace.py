"""Looking at files and rearranging them, from Python."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest

import mrclient
from dfswire.limits import PAGE_ITEMS


def test_errors_are_pythons_own_and_name_the_path(fs, folder):
    file, missing = f"{folder}/file", f"{folder}/missing"
    fs.touch(file)
    for kind, code, call, path in [
        (FileNotFoundError, errno.ENOENT, fs.open, missing),
        (FileNotFoundError, errno.ENOENT, fs.remove, missing),
        (FileNotFoundError, errno.ENOENT, fs.restore, missing),
        (FileNotFoundError, errno.ENOENT, fs.mkdir, f"{missing}/below"),
        (FileExistsError, errno.EEXIST, fs.mkdir, file),
        (IsADirectoryError, errno.EISDIR, fs.open, folder),
        (NotADirectoryError, errno.ENOTDIR, fs.listdir, file),
        (NotADirectoryError, errno.ENOTDIR, fs.stat, f"{file}/below"),
        (OSError, errno.ENOTEMPTY, fs.remove, folder),
    ]:
        with pytest.raises(kind) as caught:
            call(path)
        assert (caught.value.errno, caught.value.filename) == (code, path)
        assert isinstance(caught.value, mrclient.DfsError)


def test_with_no_cluster_connecting_says_what_to_do():
    with pytest.raises(ConnectionError, match="dfs cluster up"):
        mrclient.connect()


def test_walking_gives_each_folder_before_its_entries(fs, folder):
    for name in ("b", "a/z", "a/y/x"):
        fs.touch(PurePosixPath(folder, name))
    walked = [entry.path.removeprefix(f"{folder}/") for entry in fs.walk(folder)]
    assert walked == ["a", "a/y", "a/y/x", "a/z", "b"]


def test_a_listing_runs_over_several_pages(fs, folder):
    names = [f"{number:05}" for number in range(PAGE_ITEMS + 1)]
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(fs.mkdir, [f"{folder}/{name}" for name in names]))
    assert fs.listdir(folder) == names
    fs.remove(folder, recursive=True, skip_trash=True)


def test_globs(fs, folder):
    for name in ("a1", "a2", "b1", "[ab]1", "d/a1", "e/a1"):
        fs.touch(f"{folder}/{name}")
    long_list = "{" + ",".join(f"name{number}" for number in range(50)) + ",b1}"
    for pattern, names in {
        "a*": ["a1", "a2"],
        "?1": ["a1", "b1"],
        "[^a]1": ["b1"],
        "[a-b]1": ["a1", "b1"],
        "[ab]1": ["[ab]1"],
        "[[]*": ["[ab]1"],
        "*/a1": ["d/a1", "e/a1"],
        "{a2,d/*,a2}": ["a2", "d/a1"],
        long_list: ["b1"],
        "z*": [],
    }.items():
        found = [status.path for status in fs.glob(f"{folder}/{pattern}")]
        assert found == [f"{folder}/{name}" for name in names], pattern


def test_a_rename_replaces_only_when_asked(fs, folder):
    one, other = f"{folder}/one", f"{folder}/other"
    fs.touch(one)
    fs.touch(other)
    moved = fs.stat(one).id
    with pytest.raises(FileExistsError):
        fs.rename(one, other)
    fs.rename(one, other, overwrite=True)
    assert [(entry.name, entry.id) for entry in fs.scandir(folder)] == [("other", moved)]
