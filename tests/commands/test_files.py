"""The commands that look at files, and those that rearrange them."""

import hashlib
import re
from pathlib import Path

import pytest

from dfswire.text import MIB


def paths_in(listing):
    return [line.split(maxsplit=6)[6] for line in listing.out.splitlines()]


def test_ls(dfs, folder, make):
    file, below = make("a file", bytes(2048)), make("sub/below")
    line = rf"-rw-r--r--  3 \S+ +2 KiB \d{{4}}-\d\d-\d\d \d\d:\d\d {file}\n"
    assert re.fullmatch(line, dfs("ls", "-h", file).out)
    assert paths_in(dfs("ls", folder)) == [file, f"{folder}/sub"]
    assert paths_in(dfs("ls", "-R", folder)) == [file, f"{folder}/sub", below]
    listed = dfs.json("ls", "-d", f"{folder}/*")
    assert [(e["name"], e["type"], e["size"]) for e in listed] == [
        ("a file", "file", 2048),
        ("sub", "folder", 0),
    ]


def test_a_missing_path_fails_the_command_but_not_the_other_paths(dfs, folder, make):
    result = dfs("cat", f"{folder}/missing", make("file", b"text"), status=1)
    assert (result.out, result.err) == ("text", f"dfs: {folder}/missing: no such file or folder\n")


def test_control_characters_in_a_name_are_never_printed_raw(dfs, folder, make):
    path = make("a\x1b[31m\x9b\x7f\nb", b"text")
    for arguments in (
        *(["ls", folder], ["ls", "--json", folder], ["stat", path], ["du", folder]),
        *(["fsck", path], ["checksum", path], ["rm", path], ["trash"]),
    ):
        result = dfs(*arguments)
        assert "[31m" in result.out + result.err
        assert not re.search("[\x1b\x9b\x7f]|\nb", result.out + result.err), arguments
    assert r"a\x1b[31m\x9b\x7f\nb" in dfs.refuses("cat", path)
    assert "\x1b" not in dfs("cluster", "status", path, status=2).err


def test_a_name_that_the_locale_cannot_spell_is_escaped(dfs, folder, make):
    make("語")
    dfs.env["PYTHONIOENCODING"] = "ascii"
    assert paths_in(dfs("ls", folder)) == [rf"{folder}/\u8a9e"]


def test_head_tail_and_checksum(dfs, make):
    lines = [b"%d\n" % number for number in range(30)]
    path = make("file", b"".join(lines))
    assert dfs("head", path).data == b"".join(lines[:10])
    assert dfs("tail", "-n", 2, path).data == b"28\n29\n"
    assert dfs("head", "-c", 3, path).data == b"0\n1"
    assert dfs("tail", "-c", "1K", path).data == b"".join(lines)
    assert dfs("checksum", path).out == f"{hashlib.sha256(b''.join(lines)).hexdigest()}  {path}\n"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_cat_ends_quietly_when_its_reader_does(dfs, make, unbuffered):
    dfs.env["PYTHONUNBUFFERED"] = unbuffered
    with dfs.start("cat", make("file", bytes(2 * MIB))) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_behind_stdout_is_one_line(dfs, make):
    dfs.env["PYTHONUNBUFFERED"] = ""
    with open("/dev/full", "wb") as full, dfs.start("cat", make("a", b"a"), stdout=full) as process:
        assert (process.wait(), process.stderr.read()) == (1, b"dfs: No space left on device\n")


def test_the_shape_of_stats_json_does_not_depend_on_how_many_match(dfs, folder, make):
    path = make("file", b"text", chunk_size=1024)
    described = dfs.json("stat", path)
    assert (described["size"], described["chunk_size"], described["replication"]) == (4, 1024, 3)
    assert dfs.json("stat", f"{folder}/f*") == [described]


def test_test_answers_by_exit_status_alone(dfs, folder, make):
    file = make("file", b"text")
    for flag, path, status in [
        *(("-e", f"{folder}/missing", 1), ("-d", folder, 0), ("-f", folder, 1)),
        *(("-s", file, 0), ("-z", file, 1)),
    ]:
        result = dfs("test", flag, path, status=status)
        assert result.out + result.err == ""


def test_du_and_df(dfs, folder, make):
    make("a", bytes(10))
    make("sub/b", bytes(100), replication=1)
    assert dfs("du", folder).out.split() == f"10 30 {folder}/a 100 100 {folder}/sub".split()
    [total] = dfs.json("du", "-s", folder)
    assert total == {"path": folder, "size": 110, "raw_size": 130, "files": 2, "folders": 2}
    space = dfs.json("df")
    assert 0 < space["free"] <= space["capacity"]


def test_fsck_names_the_plain_file_of_each_replica(dfs, folder, make):
    path = make("file", b"a" * 1024 + b"b", chunk_size=1024)
    report = dfs.json("fsck", folder)
    [file] = report["files"]
    assert (report["healthy"], file["path"], file["size"]) == (True, path, 1025)
    for chunk, content in zip(file["chunks"], [b"a" * 1024, b"b"], strict=True):
        replicas = chunk["replicas"]
        assert chunk["id"] and chunk["size"] == len(content)
        assert [Path(replica["file"]).read_bytes() for replica in replicas] == [content] * 3
        assert (len({r["node"] for r in replicas}), len({r["rack"] for r in replicas})) == (3, 2)


def test_mkdir_touch_and_mv(dfs, folder, make, contents):
    kept = make("kept", b"text")
    assert "mkdir -p" in dfs.refuses("mkdir", f"{folder}/a/b")
    dfs("mkdir", "-p", f"{folder}/a/b", folder)
    dfs("touch", kept, f"{folder}/new")
    assert "use -f" in dfs.refuses("mv", f"{folder}/new", kept)
    dfs("mv", f"{folder}/{{kept,new}}", f"{folder}/a/b")
    assert contents() == {"a/b/kept": b"text", "a/b/new": b""}


def test_setrep_waits_or_says_why_it_cannot(dfs, fs, folder, make):
    path = make("sub/file", b"text", replication=1)
    dfs("setrep", "-w", 2, folder)
    assert len(fs.chunks(path)[0].holders) == 2
    assert "only 6 nodes" in dfs.refuses("setrep", "-w", 7, path)
    fs.remove(path, skip_trash=True)


def test_a_removed_folder_comes_back_whole_or_in_part(dfs, folder, make, contents):
    one, _ = make("sub/one", b"1"), make("sub/two", b"2")
    assert "use -r" in dfs.refuses("rm", f"{folder}/sub")
    assert "dfs restore" in dfs("rm", "-r", f"{folder}/sub").err
    assert contents() == {}
    assert f"{folder}/sub" in [entry["status"]["path"] for entry in dfs.json("trash")]
    dfs("restore", one, "--to", f"{folder}/saved")
    dfs("restore", f"{folder}/sub")
    assert contents() == {"saved": b"1", "sub/two": b"2"}


def test_the_glob_that_removed_files_restores_them(dfs, fs, folder, make, contents):
    for name in ("a.log", "b.log", "c.txt", "sub/d.log"):
        fs.remove(make(name))
    dfs("restore", f"{folder}/*.log", "--to", f"{folder}/one", status=2)
    dfs("restore", f"{folder}/*.log")
    assert contents() == {"a.log": b"", "b.log": b""}


def test_restore_takes_the_latest_and_replaces_nothing(dfs, fs, make, contents):
    fs.remove(path := make("file", b"first"))
    fs.remove(make("file", b"second"))
    dfs("restore", path)
    assert "exists again" in dfs.refuses("restore", path)
    assert contents() == {"file": b"second"}


def test_what_skips_the_trash_or_is_emptied_from_it_is_gone(dfs, fs, make):
    skipped, emptied = make("skipped"), make("emptied")
    dfs("rm", "-f", "--skip-trash", skipped, f"{skipped}.missing")
    assert "not in the trash" in dfs.refuses("restore", skipped)
    fs.remove(emptied)
    dfs("trash", "--empty")
    assert "not in the trash" in dfs.refuses("restore", emptied)
