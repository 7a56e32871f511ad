"""The dashboard and WebHDFS on a cluster with users: every way in, against every kind of caller."""

import json
import os
import time
from contextlib import ExitStack, closing
from http.client import IncompleteRead
from types import SimpleNamespace

import pytest

from dfslab.web.auth.link import WebAddress, login_link, webhdfs_credential
from dfslab.web.auth.logins import PageKey
from dfslab.web.server import make_app
from dfswire.access.credentials import delegate, hash_of, new_credential
from dfswire.errors import Unauthorized
from dfswire.limits import MAX_WEB_CONNECTIONS_PER_USER
from dfswire.messages.accounts import GetKeyring, Keyring, Reissue, RemoveAccount
from dfswire.messages.files import SetQuota
from dfswire.text import MIB
from mrclient.submit.history import report_of
from mrclient.webhdfs import PREFIX
from mrclient.webhdfs.credentials import make_credential, password_for
from mrclient.webhdfs.operations import OPERATIONS
from tests.support.clusters import wait_until
from tests.support.files import put
from tests.support.jobs import write_job
from tests.web.conftest import Visitor

SECRET = "s3cret"
"""It is in the name and the content of the owner's file, and in the log of the owner's job."""

# fmt: off
CALLERS = "stranger", "task", "revoked", "other", "owner", "administrator"
OPEN_TO_ALL =                       200,       200,  200,     200,   200,   200
FOR_ANY_ACCOUNT =                   401,       403,  401,     200,   200,   200
FOR_THE_OWNER =                     401,       403,  401,     403,   200,   200
ROUTES = {
    ("GET", "/"):                   OPEN_TO_ALL,
    ("GET", "/static/{name}"):      OPEN_TO_ALL,
    ("GET", "/login"):              (303,      303,  303,     303,   303,   303),
    ("POST", "/api/login"):         (401,      401,  401,     401,   401,   401),  # With no code.
    ("POST", "/codes"):             FOR_ANY_ACCOUNT,
    ("POST", "/webhdfs-password"):  FOR_ANY_ACCOUNT,
    ("POST", "/api/download-code"): FOR_ANY_ACCOUNT,
    ("GET", "/metrics"):            FOR_ANY_ACCOUNT,
    ("GET", "/api/frame"):          FOR_ANY_ACCOUNT,
    ("GET", "/api/jobs"):           FOR_ANY_ACCOUNT,
    ("GET", "/api/job"):            FOR_THE_OWNER,
    ("GET", "/api/log"):            FOR_THE_OWNER,
    ("GET", "/api/folder"):         FOR_THE_OWNER,
    ("GET", "/api/folder-facts"):   FOR_THE_OWNER,
    ("GET", "/api/readable"):       FOR_THE_OWNER,
    ("GET", "/api/transfer"):       FOR_ANY_ACCOUNT,
    ("GET", "/api/file"):           FOR_THE_OWNER,
    ("GET", "/api/story"):          FOR_THE_OWNER,
    ("GET", "/api/preview"):        FOR_THE_OWNER,
    ("GET", "/api/content"):        FOR_THE_OWNER,
    ("PUT", "/api/content"):        (401,      403,  401,     403,   201,   201),
    ("POST", "/api/act"):           (401,      403,  401,     403,   403,   400),  # Not local.
}
# fmt: on
ONLY_WITH_A_TOKEN = {"/codes", "/webhdfs-password"}

ABOUT_NO_PATH = {
    *("GETHOMEDIRECTORY", "GETTRASHROOT", "GETSERVERDEFAULTS", "GETSTATUS"),
    "GETSNAPSHOTTABLEDIRECTORYLIST",
}
ABOUT_A_FILE = {
    *("GETFILESTATUS", "GETFILELINKSTATUS", "LISTSTATUS", "LISTSTATUS_BATCH", "GETCONTENTSUMMARY"),
    *(
        "GETFILEBLOCKLOCATIONS",
        "GET_BLOCK_LOCATIONS",
        "OPEN",
        "GETFILECHECKSUM",
        "CREATE",
        "APPEND",
    ),
    *("RENAME", "SETOWNER", "SETPERMISSION", "SETREPLICATION", "SETTIMES", "DELETE"),
    *("CHECKACCESS", "GETQUOTAUSAGE"),
}
ABOUT_A_FOLDER = {
    *("ALLOWSNAPSHOT", "DISALLOWSNAPSHOT", "GETSNAPSHOTLIST"),
    *("GETSNAPSHOTDIFF", "GETSNAPSHOTDIFFLISTING"),
}
ABOUT_A_NEW_FOLDER = {"MKDIRS"}
ABOUT_A_SNAPSHOT = {"CREATESNAPSHOT", "RENAMESNAPSHOT", "DELETESNAPSHOT"}


class Guest(Visitor):
    """Someone with all three ways in: a token, a page key and a WebHDFS credential."""

    def __init__(self, member):
        super().__init__(member.fs.caller.home)
        self.name, self.fs, self.dfs, self.token = member.name, member.fs, member.dfs, member.token
        self.folder = self.fs.resolve(".")
        self.credential = webhdfs_credential(self.home, self.fs.user, 60)
        self.log_in()

    def begin_webhdfs(self, op, path, body=None, headers=None, **parameters):
        [method] = [method for method, name in OPERATIONS if name == op]
        query = {"op": op, "delegation": self.credential, "data": "true", **parameters}
        return self.begin(method, PREFIX + path, body, headers, **query)

    def webhdfs(self, op, path="/", body=None, **parameters):
        """The status, and the JSON or the bytes. For a refusal, Hadoop's name for it."""
        with closing(self.begin_webhdfs(op, path, body, **parameters)) as connection:
            response = connection.getresponse()
            try:
                data = response.read()
            except IncompleteRead as refusal:
                data = refusal.partial
        if response.headers.get_content_type() == "application/json":
            data = json.loads(data)
        return response.status, data["RemoteException"][
            "exception"
        ] if response.status >= 400 else data


def revoke(classroom, guest):
    classroom.fs.ask(RemoveAccount("user", guest.name))
    wait_until(lambda: guest.get("/api/folder", first="bad").status == 401)


@pytest.fixture(scope="module")
def people(classroom):
    """The owner has a private file, and a job that has ended."""
    owner, other, revoked, stranger, task = (Guest(classroom.add_user()) for _ in range(5))
    put(owner.fs, file := f"{owner.folder}/{SECRET}", SECRET.encode())
    revoke(classroom, revoked)

    # A stranger knows all that the accounts table holds, and tries it as the key.
    keyring = classroom.fs.ask(GetKeyring(b""))
    who = keyring.accounts[hash_of(owner.token)]
    guess = Keyring(who.credential_hash.encode(), {})
    stranger.token, stranger.key = who.credential_hash, str(PageKey.issue(guess, who, time.time()))
    password = password_for(guess, who, owner.name)
    stranger.credential = make_credential(owner.name, password, owner.origin)
    task.token = task.key = task.credential = delegate(keyring, who, "job_1")
    everyone = stranger, task, revoked, other, owner, Guest(classroom)
    return SimpleNamespace(file=file, **dict(zip(CALLERS, everyone, strict=True)))


@pytest.fixture(scope="module")
def attempt(people):
    owner = people.owner
    prints = f"def mapper(self, _, line):\n    print({SECRET!r}, file=sys.stderr)\n    yield 1, 1"
    script = write_job(owner.dfs.cwd, prints)
    owner.dfs("run", script, f"dfs://{people.file}")
    report = report_of(owner.fs, "last")
    return {
        "job": report.job,
        "attempt": report.attempts[0].attempt,
        "node": report.attempts[0].node,
    }


def test_every_route_and_operation_has_a_row(shared_cluster):
    routes = {
        (route.method.replace("HEAD", "GET"), resource.canonical)
        for resource in make_app(shared_cluster, WebAddress()).router.resources()
        if resource.canonical != PREFIX
        for route in resource
    }
    assert routes == set(ROUTES)
    assert {
        name for _, name in OPERATIONS
    } == ABOUT_NO_PATH | ABOUT_A_FILE | ABOUT_A_FOLDER | ABOUT_A_NEW_FOLDER | ABOUT_A_SNAPSHOT


@pytest.mark.parametrize(("method", "route"), ROUTES)
def test_a_route(people, attempt, method, route):
    def status_for(guest, headers):
        path = people.owner.folder if route.startswith("/api/folder") else people.file
        path += os.urandom(4).hex() * (method == "PUT")
        asked = {"path": path, "user": "x", "action": "kill", "target": "r9", **attempt}
        response = guest.request(method, route.format(name="main.js"), None, headers, **asked)
        if guest not in (people.owner, people.administrator):
            told = response.data.replace(path.encode(), b"")
            assert SECRET.encode() not in told
            assert response.status != 200 or attempt["job"].encode() not in told
        return response.status

    for caller, expected in zip(CALLERS, ROUTES[method, route], strict=True):
        guest = getattr(people, caller)
        bearer = {"Authorization": f"Bearer {guest.token}", "X-Minidfs-Key": None}
        assert status_for(guest, bearer) == expected, caller
        is_refused = route in ONLY_WITH_A_TOKEN or (caller, expected) == ("task", 403)
        assert status_for(guest, {}) == (401 if is_refused else expected), caller


@pytest.mark.parametrize(
    "op", sorted(ABOUT_NO_PATH | ABOUT_A_FILE | ABOUT_A_FOLDER | ABOUT_A_NEW_FOLDER)
)
def test_an_operation(people, op):
    """Everyone claims to be the owner, and asks about something in the owner's home."""
    owner, path = people.owner, f"{people.owner.folder}/{op}"
    if op in ABOUT_A_FILE:
        put(owner.fs, path, b"text")
    if op in ABOUT_A_FOLDER:
        owner.fs.mkdir(path)
    before = owner.fs.find(path)
    asked = {
        "destination": f"{path}-2",
        "overwrite": "true",
        "owner": owner.name,
        "permission": 700,
        "fsaction": "rw-",
    }
    asked |= {"user.name": owner.name}
    body = b"more" if op in ("CREATE", "APPEND") else None
    for guest in (people.stranger, people.task, people.revoked):
        assert guest.webhdfs(op, path, body, **asked) == (401, "SecurityException")
    if op not in ABOUT_NO_PATH:
        assert people.other.webhdfs(op, path, body, **asked) == (403, "AccessControlException")
    else:
        status, answer = people.other.webhdfs(op, path, body, **asked)
        assert status == 200 and owner.name not in str(answer)
    assert owner.fs.find(path) == before
    for guest in (owner, people.administrator):
        if op in ABOUT_A_FILE and not owner.fs.exists(path):
            put(owner.fs, path, b"text")
        asked["destination"] += "x"
        status, answer = guest.webhdfs(op, path, body, **asked)
        assert status in (200, 201) and answer != {"boolean": False}


def test_snapshots_are_their_folders_owners(people):
    owner, path = people.owner, f"/tmp/{people.owner.name}-open"
    owner.fs.mkdir(path)
    for op, name in ("CREATESNAPSHOT", "s"), ("RENAMESNAPSHOT", "t"), ("DELETESNAPSHOT", "t"):
        asked = {"snapshotname": name, "oldsnapshotname": "s", "user.name": owner.name}
        for guest in (people.stranger, people.task, people.revoked):
            assert guest.webhdfs(op, path, **asked) == (401, "SecurityException")
        assert people.other.webhdfs(op, path, **asked) == (403, "AccessControlException")
        assert owner.webhdfs(op, path, **asked)[0] == 200
        for guest in (owner, people.other, people.administrator):
            listed = str(guest.webhdfs("GETSNAPSHOTTABLEDIRECTORYLIST"))
            is_listed = guest is not people.other and op != "DELETESNAPSHOT"
            assert (f"{owner.name}-open" in listed) == is_listed
        shown = people.other.get("/api/folder", path=path).data
        assert (b"/.snapshot" in shown) == (op != "DELETESNAPSHOT")


@pytest.mark.parametrize("mode", [0o600, 0o644, 0o666, 0o606, 0o066, 0o400])
def test_checkaccess_foretells_what_the_namenode_allows(people, mode):
    put(people.owner.fs, path := f"/tmp/{people.owner.name}-{mode:o}", b"text")
    people.owner.fs.set_attributes(path, mode=mode)
    for guest in (people.owner, people.other, people.administrator):
        for action, op in ("r--", "OPEN"), ("-w-", "SETREPLICATION"):
            foretold = guest.webhdfs("CHECKACCESS", path, fsaction=action)[0]
            assert foretold == guest.webhdfs(op, path)[0], (guest.name, action)


def test_each_is_told_only_of_their_own_while_all_watch(people, attempt):
    """The administrator asks first, so that anything cached would be there for the others."""
    put(people.other.fs, last := f"/tmp/{people.other.name}", b"seen by all")

    def told(guest):
        update = guest.json("frame")
        return any(line.get("path") == last for line in update["lines"]) and update

    everyone = people.administrator, people.owner, people.other
    updates = [wait_until(lambda guest=guest: told(guest)) for guest in everyone]
    assert [update["account"] for update in updates] == [guest.name for guest in everyone]
    for secret in (SECRET, attempt["job"]):
        assert [secret in str(update) for update in updates] == [True, True, False]
    assert "Withheld" not in str(updates)
    assert SECRET in people.owner.json("log", **attempt)
    assert people.owner.name in [job["user"] for job in people.administrator.json("jobs")]
    succeeded = b'minidfs_jobs{state="succeeded"} %d.0'
    assert succeeded % 1 in people.owner.get("/metrics").data
    assert succeeded % 0 in people.other.get("/metrics").data


def test_only_the_administrator_may_name_another_user(people):
    owner, other = people.owner, people.other
    assert other.webhdfs("GETHOMEDIRECTORY", doas=owner.name) == (403, "AccessControlException")
    assert other.webhdfs("GETHOMEDIRECTORY", doas=other.name) == (200, {"Path": other.folder})
    answer = people.administrator.webhdfs("GETTRASHROOT", doas=owner.name)
    assert answer == (200, {"Path": f"{owner.folder}/.Trash"})

    posing = Guest(other)
    posing.credential = webhdfs_credential(other.home, owner.name, 60)
    assert posing.webhdfs("MKDIRS", made := f"/tmp/{other.name}-made")[0] == 200
    assert other.fs.stat(made).owner == other.name
    assert posing.webhdfs("SETOWNER", made, owner=owner.name) == (403, "AccessControlException")
    assert posing.webhdfs("OPEN", people.file) == (403, "AccessControlException")


def test_modes_and_quotas(classroom):
    ada = Guest(classroom.add_user())
    ada.webhdfs("MKDIRS", folder := f"{ada.folder}/small", permission=711)
    ada.webhdfs("CREATE", f"{folder}/a", b"text", permission=600, replication=1)
    assert [ada.fs.stat(path).mode for path in (folder, f"{folder}/a")] == [0o711, 0o600]
    classroom.fs.ask(SetQuota(folder, bytes=100, names=3))
    summary = ada.webhdfs("GETCONTENTSUMMARY", folder)[1]["ContentSummary"]
    assert (summary["quota"], summary["spaceQuota"], summary["spaceConsumed"]) == (3, 100, 4)
    assert ada.webhdfs("MKDIRS", f"{folder}/b/c") == (403, "NSQuotaExceededException")
    assert ada.webhdfs("APPEND", f"{folder}/a", bytes(200)) == (403, "DSQuotaExceededException")
    huge = ada.webhdfs("CREATE", f"{ada.folder}/huge", b"x", blocksize=1024 * MIB)
    assert huge == (400, "IllegalArgumentException")


def test_reissuing_ends_every_way_in_and_what_is_under_way(classroom):
    ada = Guest(classroom.add_user())
    put(ada.fs, file := f"{ada.folder}/big", bytes(24 * MIB), replication=1)
    unused_code, never_sent = ada.new_code(), {"Content-Length": "10", "Expect": "100-continue"}
    with ExitStack() as stack:
        *downloads, upload = (
            stack.enter_context(closing(connection))
            for connection in (
                ada.begin("GET", "/api/content", path=file),
                ada.begin_webhdfs("OPEN", file),
                ada.begin_webhdfs("CREATE", f"{file}-2", None, never_sent),
            )
        )
        responses = [download.getresponse() for download in downloads]
        assert [response.status for response in responses] == [200, 200]
        assert upload.sock.recv(100).startswith(b"HTTP/1.1 100")
        classroom.fs.ask(Reissue("user", ada.name, hash_of(new_credential())))
        with pytest.raises(ConnectionError):
            upload.getresponse()
        for response in responses:
            with pytest.raises((IncompleteRead, ConnectionError)):
                response.read()
    assert ada.get("/api/frame").status == 401
    assert ada.request("POST", "/api/login", code=unused_code).status == 401
    assert ada.webhdfs("GETHOMEDIRECTORY") == (401, "SecurityException")
    with pytest.raises(Unauthorized, match="revoked"):
        login_link(ada.home)


def test_one_users_stalled_uploads_hold_up_no_one_else(classroom, people):
    hog, never_sent = Guest(classroom.add_user()), {"Content-Length": "10"}
    with ExitStack() as stack:

        def is_refused_after(uploads):
            for _ in range(uploads):
                path = f"{hog.folder}/{os.urandom(4).hex()}"
                stack.enter_context(closing(hog.begin_webhdfs("CREATE", path, None, never_sent)))
            return hog.webhdfs("GETHOMEDIRECTORY") == (403, "RetriableException")

        assert any(is_refused_after(MAX_WEB_CONNECTIONS_PER_USER) for _ in range(2))
        assert people.other.webhdfs("CREATE", f"{people.other.folder}/a", b"text")[0] == 201
        classroom.fs.ask(RemoveAccount("user", hog.name))


def test_a_students_commands(people):
    student = Guest(people.other)
    code = student.dfs("web", "--no-browser").out.strip().rpartition("=")[2]
    assert json.loads(student.request("POST", "/api/login", code=code).data)["user"] == student.name
    assert student.dfs("token").out.strip() == student.credential
