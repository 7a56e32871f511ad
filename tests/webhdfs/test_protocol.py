"""Replies, as HDFS gives them."""

import json
from http.client import parse_headers
from urllib.parse import parse_qs, urlsplit

import pytest

from mrclient.webhdfs import PREFIX
from mrclient.webhdfs import status as status_operations
from mrclient.webhdfs.call import Call
from tests.support.webhdfs import refusal

BAD = 400, "IllegalArgumentException"
MISSING = 404, "FileNotFoundException"
EXISTS = 403, "FileAlreadyExistsException"


@pytest.fixture
def tree(fs, folder):
    for name in ("file", "full/file"):
        with fs.open(f"{folder}/{name}", "wb", chunk_size=1024) as file:
            file.write(bytes(2500))
    return folder


def test_refusals_come_with_the_first_reply(gateway, tree):
    for method, name, op, parameters, expected in [
        ("GET", "none", "GETFILESTATUS", {}, MISSING),
        ("GET", "file/below", "LISTSTATUS", {}, MISSING),
        ("GET", "none", "OPEN", {}, MISSING),
        ("GET", "full", "OPEN", {}, MISSING),
        ("GET", "file", "OPEN", {"offset": 2501}, (403, "IOException")),
        ("GET", "file", "OPEN", {"offset": -1}, BAD),
        ("GET", "file", "MKDIRS", {}, BAD),
        ("GET", "nul\0", "GETFILESTATUS", {}, BAD),
        ("POST", "none", "APPEND", {}, MISSING),
        ("PUT", "file", "CREATE", {"overwrite": "False"}, EXISTS),
        ("PUT", "full", "CREATE", {"overwrite": "True"}, EXISTS),
        ("PUT", "file/below", "CREATE", {}, (403, "ParentNotDirectoryException")),
        ("PUT", "new", "CREATE", {"blocksize": 7}, BAD),
        ("PUT", "new", "CREATE", {"createflag": "create,frob"}, BAD),
        ("PUT", "new", "CREATE", {"createflag": "overwrite"}, MISSING),
        ("PUT", "none/new", "CREATE", {"createparent": "false"}, MISSING),
        ("GET", "file", "CHECKACCESS", {"fsaction": "r"}, BAD),
        ("PUT", "file", "ALLOWSNAPSHOT", {}, (403, "PathIsNotDirectoryException")),
        ("GET", "full", "GETSNAPSHOTDIFF", {"snapshotname": "none"}, (403, "SnapshotException")),
        ("PUT", "new", "CREATE", {"permission": "7777"}, BAD),
        ("PUT", "new", "MKDIRS", {"user.name": "two\nlines"}, BAD),
        ("PUT", "file", "MKDIRS", {}, EXISTS),
        ("PUT", "file", "RENAME", {"destination": "relative"}, BAD),
        ("PUT", "file", "SETOWNER", {"group": "staff"}, BAD),
        ("PUT", "file", "SETTIMES", {"modificationtime": 10**17}, BAD),
        ("DELETE", "full", "DELETE", {}, (403, "PathIsNotEmptyDirectoryException")),
        ("DELETE", "full", "DELETE", {"recursive": "maybe"}, BAD),
    ]:
        response = gateway(method, f"{tree}/{name}", op, follow=False, **parameters)
        assert refusal(response) == expected, (name, op, parameters)


def test_the_words_that_clients_look_for(gateway, folder):
    assert "does not exist" in gateway("GET", f"{folder}/none", "GETFILESTATUS").text
    assert "Invalid value for webhdfs parameter" in gateway("GET", "", "FROB").text


def test_rename_and_delete_answer_false(gateway, fs, tree):
    def rename(source, target):
        reply = gateway("PUT", f"{tree}/{source}", "RENAME", destination=f"{tree}/{target}")
        return reply.json()["boolean"]

    for pair in [("none", "x"), ("file", "none/x"), ("file", "full"), ("full", "full/x")]:
        assert not rename(*pair), pair
    assert rename("file", "file") and rename("file", "other") and rename("other", "full")
    assert fs.listdir(f"{tree}/full") == ["file", "other"]
    for path in ("/", f"{tree}/none"):
        assert gateway("DELETE", path, "DELETE", recursive="true").json() == {"boolean": False}


def test_delete_skips_the_trash_only_if_told_to(gateway, fs, tree):
    gateway("DELETE", f"{tree}/file", "DELETE")
    gateway("DELETE", f"{tree}/full/file", "DELETE", skiptrash="true")
    removed = [entry.status.path for entry in fs.trash() if entry.status.path.startswith(tree)]
    assert removed == [f"{tree}/file"] and fs.listdir(f"{tree}/full") == []


def test_a_redirect_keeps_the_clients_address_and_parameters(gateway, folder):
    path, tunnel = f"{folder}/a+b c", {"Host": "localhost:1234"}
    first = gateway("PUT", path, "create", None, tunnel, False, overwrite=["True", "x"], frob=1)
    location = urlsplit(first.headers["Location"])
    assert (first.status_code, location.scheme, location.netloc) == (307, "http", "localhost:1234")
    assert location.path == f"/webhdfs/v1{folder}/a%2Bb%20c"
    assert parse_qs(location.query)["delegation"] == [gateway.credential]
    assert "data=true" in gateway("PUT", path, "CREATE", noredirect="true").json()["Location"]
    assert gateway("PUT", path, "CREATE", b"wren").status_code == 201
    assert gateway("GET", path, "OPEN", offset=4).content == b""


def test_mkdirs_records_owner_and_mode_once(gateway, fs, folder):
    for user, mode in [("ann", "700"), ("bob", "777")]:
        gateway("PUT", f"{folder}/a/b", "MKDIRS", permission=mode, **{"user.name": user})
    status = fs.stat(f"{folder}/a/b")
    assert (status.owner, status.mode) == ("ann", 0o700)


def test_both_forms_of_block_locations(gateway, tree):
    asked = {"offset": 1024, "length": 1025}
    new = gateway("GET", f"{tree}/file", "GETFILEBLOCKLOCATIONS", **asked).json()
    blocks = new["BlockLocations"]["BlockLocation"]
    assert [(b["offset"], b["length"]) for b in blocks] == [(1024, 1024), (2048, 452)]
    old = gateway("GET", f"{tree}/file", "GET_BLOCK_LOCATIONS", **asked).json()
    for block, located in zip(blocks, old["LocatedBlocks"]["locatedBlocks"], strict=True):
        assert located["startOffset"] == block["offset"] and len(block["names"]) == 3
        assert {node["name"] for node in located["locations"]} == set(block["names"])
        assert {node["hostName"] for node in located["locations"]} == set(block["hosts"])


def test_hosts_tell_the_nodes_apart(gateway, fs, tree):
    reply = gateway("GET", f"{tree}/file", "GETFILEBLOCKLOCATIONS").json()
    assert [set(block["hosts"]) for block in reply["BlockLocations"]["BlockLocation"]] == [
        {holder.node.name for holder in chunk.holders} for chunk in fs.chunks(f"{tree}/file")
    ]


def test_quota_usage(gateway, fs, tree):
    used = {"fileAndDirectoryCount": 4, "spaceConsumed": 15000, "spaceQuota": -1, "typeQuota": {}}
    assert gateway("GET", tree, "GETQUOTAUSAGE").json() == {"QuotaUsage": used | {"quota": -1}}
    fs.set_quota(tree, names=9)
    assert gateway("GET", tree, "GETQUOTAUSAGE").json() == {"QuotaUsage": used | {"quota": 9}}


def test_a_listing_follows_an_overwritten_file_into_its_moved_folder(gateway, fs, tree):
    fs.create_snapshot(tree, "s")
    old = fs.stat(f"{tree}/full/file")
    fs.rename(f"{tree}/full", f"{tree}/moved")
    gateway("PUT", f"{tree}/moved/file", "CREATE", b"new", createflag="overwrite")
    reply = gateway("GET", tree, "GETSNAPSHOTDIFFLISTING", oldsnapshotname="s").json()
    created, deleted = (
        {row["sourcePath"]: row["fileId"] for row in reply["SnapshotDiffReportListing"][name]}
        for name in ("createList", "deleteList")
    )
    folder = fs.stat(f"{tree}/moved").id
    assert created == {"moved": folder, "moved/file": fs.stat(f"{tree}/moved/file").id}
    assert deleted == {"full": folder, "full/file": old.id}


def test_listings_of_several_pages(fs, folder, monkeypatch):
    monkeypatch.setattr(status_operations, "PAGE_ITEMS", 2)
    for name in "abcde":
        fs.mkdir(f"{folder}/{name}")
    whole = json.loads(b"".join(status_operations.list_status(Call(fs, folder, {}, None)).pieces))
    assert [entry["pathSuffix"] for entry in whole["FileStatuses"]["FileStatus"]] == [*"abcde"]
    for after, names, remaining in [("a", "bc", 1), ("c", "de", 0)]:
        batch = status_operations.list_status_batch(Call(fs, folder, {"startafter": after}, None))
        page = batch["DirectoryListing"]["partialListing"]["FileStatuses"]["FileStatus"]
        assert [entry["pathSuffix"] for entry in page] == [*names]
        assert batch["DirectoryListing"]["remainingEntries"] == remaining


def test_java_gets_json_without_a_content_type(gateway):
    for op in ("GETFILESTATUS", "LISTSTATUS", "FROB"):
        response = gateway("GET", "/", op, headers={"User-Agent": "Java/17"})
        assert response.json() and "Content-Type" not in response.headers
        assert gateway("GET", "/", op).headers["Content-Type"] == "application/json"


def test_the_body_is_invited_only_after_the_redirect(gateway, fs, folder):
    head = "Content-Length: 4", "Expect: 100-continue"
    with gateway.begin("PUT", f"{folder}/a", "op=CREATE", *head) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 307")
    with gateway.begin("PUT", f"{folder}/a", "op=CREATE&data=true", *head) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        connection.sendall(b"wren")
        assert connection.recv(1000).startswith(b"HTTP/1.1 201")
    assert fs.stat(f"{folder}/a").size == 4


def test_names_may_come_unescaped_as_java_sends_them(gateway, fs, folder):
    with gateway.begin("PUT", f"{folder}/é+字%20x", "op=MKDIRS") as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert fs.listdir(folder) == ["é+字 x"]


@pytest.mark.parametrize(
    "later",
    [
        ["PUT {}/é?op=MKDIRS&{}\r\n\r\n"],
        ["PUT {}/a?op=MKDIRS&{}\r\n\r\n", "PUT {}/é?op=MKDIRS&{}\r\n\r\n"],
        ["PUT {}/a?op=CREATE&data=true&{}\r\nContent-Length: 4\r\n\r\n\r\n\r\n"],
    ],
)
def test_a_connection_may_go_on_to_requests_of_any_kind(gateway, fs, folder, later):
    """Its first is read by aiohttp's parser in C, and these by the one in Python."""
    ending = f"delegation={gateway.credential} HTTP/1.1\r\nHost: localhost"
    sent = "".join(each.format(PREFIX + folder, ending) for each in later)
    with gateway.begin("GET", "/", "op=GETFILESTATUS") as connection:
        replies = connection.makefile("rb")
        assert _status_of_next(replies) == 200
        connection.sendall(sent.encode())
        assert all(_status_of_next(replies) in (200, 201) for _ in later)
    assert fs.listdir(folder) == [each.split("?")[0][-1] for each in later]


def _status_of_next(replies):
    status = int(replies.readline().split()[1])
    replies.read(int(parse_headers(replies)["Content-Length"]))
    return status


def test_a_file_outlasts_a_writer_that_overwrites_it_and_then_dies(gateway, fs, tree):
    """fsspec's client begins with an empty CREATE, and sends the content by APPEND."""
    before = fs.stat(path := f"{tree}/file")
    assert gateway("PUT", path, "CREATE", overwrite="true").status_code == 201
    fs.restore(path, overwrite=True)
    assert fs.stat(path) == before and before.size


def test_snapshots(gateway, tree):
    clash = 403, "SnapshotException"
    made = gateway("PUT", tree, "CREATESNAPSHOT", snapshotname="s")
    assert made.json() == {"Path": f"{tree}/.snapshot/s"}
    assert refusal(gateway("PUT", tree, "CREATESNAPSHOT", snapshotname="s")) == clash
    assert gateway("PUT", tree, "RENAMESNAPSHOT", oldsnapshotname="s", snapshotname="t").ok
    assert gateway("DELETE", f"{tree}/file", "DELETE", skiptrash="true").ok
    kept = f"{tree}/.snapshot/t/file"
    assert gateway("GET", kept, "OPEN").content == bytes(2500)
    for method, op in ("PUT", "CREATE"), ("POST", "APPEND"), ("DELETE", "DELETE"):
        first_reply = gateway(method, kept, op, follow=False)
        assert refusal(first_reply) == (403, "SnapshotAccessControlException")
    assert refusal(gateway("DELETE", tree, "DELETE", recursive="true")) == clash
    assert refusal(gateway("DELETE", tree, "DELETESNAPSHOT")) == BAD
    assert refusal(gateway("DELETE", tree, "DELETESNAPSHOT", snapshotname="s")) == clash
    assert gateway("DELETE", tree, "DELETESNAPSHOT", snapshotname="t").ok
