"""Local files that change while they are copied, and disks that take two names for one."""

import os
import unicodedata
from functools import partial
from pathlib import Path

import pytest

from dfswire.errors import BadRequest, Busy
from dfswire.text import MIB
from mrclient.files.copy import upload
from mrclient.files.copy.download import prepare_download
from mrclient.files.copy.small_files import upload_many
from mrclient.files.copy.upload import local_source, plan_upload, prepare_append, upload_file
from mrclient.files.writer import READ_BYTES
from tests.support.files import contents_of, put


def rewrite_and_backdate(file):
    before = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"1" * before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("appends", [False, True])
@pytest.mark.parametrize(
    "change",
    [rewrite_and_backdate, lambda f: os.truncate(f, 5), lambda f: os.truncate(f, 20 * MIB)],
    ids=["rewritten", "cut", "grown"],
)
def test_a_file_that_changes_while_it_is_copied_is_not_stored(
    fs, folder, tmp_path, appends, change
):
    (local := tmp_path / "file").write_bytes(bytes(READ_BYTES + 1))
    path = put(fs, f"{folder}/file", b"old")
    [file] = plan_upload(fs, [local_source(str(local))], path, overwrite=True)
    copy = prepare_append(fs, [str(local)], path).run if appends else partial(upload_file, fs, file)
    with pytest.raises(Busy, match=f"{local}: this changed while it was read"):
        copy(lambda _: change(local))
    assert contents_of(fs, folder) == {"file": b"old"}


def test_a_small_file_in_a_group_is_checked_too(fs, folder, tmp_path, monkeypatch):
    def open_and_rewrite(path, open_local=upload.open_local):
        reader = open_local(path)
        path.write_text("another")
        return reader

    for number in range(8):
        (tmp_path / str(number)).write_text("the first content")
    monkeypatch.setattr(upload, "open_local", open_and_rewrite)
    with pytest.raises(Busy):
        upload_many(fs, plan_upload(fs, [local_source(str(tmp_path))], folder))
    assert contents_of(fs, folder) == {}


def ignoring_case(name):
    return name.lower()


def ignoring_encoding(name):
    return unicodedata.normalize("NFD", name)


@pytest.fixture
def get_onto(fs, folder, tmp_path, monkeypatch):
    """Copies files to a disk on which a name is found if it is equal under some rule."""

    def get(rule, *names):
        def exists(path):
            return rule(path.name) in map(rule, os.listdir(path.parent))

        for name in names:
            put(fs, f"{folder}/{name}", name.encode())
        with monkeypatch.context() as patch:
            patch.setattr(Path, "exists", exists)
            return prepare_download(fs, [fs.stat(folder)], str(tmp_path / "out"), overwrite=True)

    return get


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        (ignoring_case, ["a.txt", "A.txt"]),
        (ignoring_case, ["deep/data/a", "deep/Data/b"]),
        (ignoring_case, ["Émile", "émile/a"]),
        (ignoring_encoding, ["caf\u00e9", "Caf\u00e9", "cafe\u0301"]),
        (lambda name: name.rstrip("."), ["notes", "notes."]),
    ],
)
def test_names_that_the_disk_takes_for_one_stop_a_get_at_once(get_onto, tmp_path, rule, names):
    with pytest.raises(BadRequest, match="for one name"):
        get_onto(rule, *names)
    assert os.listdir(tmp_path) == []


def test_names_that_the_disk_tells_apart_are_all_copied(get_onto):
    assert len(get_onto(ignoring_encoding, "a.txt", "A.txt", "one/a", "two/a")) == 4
