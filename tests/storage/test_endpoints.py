"""Every endpoint wants the token, and answers nonsense with a clear error."""

import json
import pickle
import socket
from http.client import HTTPResponse
from pathlib import Path
from random import Random

import pytest
from msgspec import inspect, msgpack

from dfslab.local.processes import with_descendants
from dfswire.messages.chunks import WriteHeader
from dfswire.replicas.checksums import segment_checksums
from dfswire.replicas.pipeline import HEADER_LENGTH
from tests.storage.malformed import ill_typed, well_typed
from tests.storage.tables import TABLES_FILE
from tests.support.clusters import wait_until

DAEMONS = ["nn1", "sched1", "r1n1"]
RIGHTLY_DISRUPTIVE = {"ClaimScheduler", "EnterSafeMode", "RequestVote", "AppendEdits"}
"""They depose the scheduler or the NameNode, or would hide most other answers."""
PLACEHOLDERS = {"job": "job", "step": "0", "attempt": "a", "replica": "00000001-1.g1"}


class Target:
    """One daemon of the test's own cluster, spoken to in raw HTTP."""

    def __init__(self, rig, daemon):
        self.token = rig.home.token
        self.port = int(rig.home.find(daemon).url.rpartition(":")[2])
        tables = rig.home.folder_of(daemon) / TABLES_FILE
        routes, self.requests = pickle.loads(tables.read_bytes())
        self.endpoints = [("POST", f"/rpc/{kind.__name__}") for kind in self.requests]
        self.endpoints += [(m, p.format(**PLACEHOLDERS, name="Unknown")) for m, p in routes]

    def connect(self, method, path, body=b"", **headers):
        defaults = {"Authorization": f"Bearer {self.token}", "Content-Length": len(body)}
        headers = defaults | {name.replace("_", "-"): value for name, value in headers.items()}
        lines = [f"{name}: {value}" for name, value in headers.items() if value is not None]
        head = "\r\n".join([f"{method} {path} HTTP/1.1", "Host: test", *lines, "", ""])
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(head.encode("latin-1") + body)
        return connection

    def send(self, method, *request, **headers):
        with (
            self.connect(method, *request, **headers) as connection,
            HTTPResponse(connection, method=method) as response,
        ):
            response.begin()
            return response.status, response.read()

    def refusal(self, *request, **headers):
        status, body = self.send(*request, **headers)
        assert 400 <= status < 500 or status == 503, (request, status, body)
        refusal = json.loads(body)
        assert refusal["message"]
        return refusal["error"]


@pytest.fixture
def rig(new_rig, monkeypatch):
    """Afterwards the same processes must still serve, with no crash and no token in their logs."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    rig = new_rig(
        racks=1, nodes_per_rack=1, namenodes=1, seams="tests.storage.tables:recording_seams"
    )
    rig.targets = [Target(rig, daemon) for daemon in DAEMONS]
    processes = [rig.cluster.process(daemon) for daemon in DAEMONS]
    data = rig.put("/kept/file", replication=1)
    yield rig
    for daemon in DAEMONS:
        log = (rig.home.folder_of(daemon) / "log").read_text()
        assert "Traceback" not in log and rig.home.token not in log, log[-3000:]
    assert [rig.cluster.process(daemon) for daemon in DAEMONS] == processes
    assert rig.read("/kept/file") == data


def test_every_endpoint_refuses_a_missing_or_wrong_token(rig):
    token = rig.home.token
    wrong = [None, "", "Bearer", token, f"Bearer {token[:-1]}", f"Bearer {token}x", "Bearer \xff"]
    assert ("GET", "/backup") in rig.targets[0].endpoints
    assert ("PUT", "/replicas") in rig.targets[2].endpoints
    for target in rig.targets:
        for endpoint in target.endpoints:
            statuses = {target.send(*endpoint, Authorization=offer)[0] for offer in wrong}
            assert statuses == {401}, endpoint


def test_the_token_is_only_in_its_own_private_file(rig):
    token = rig.home.token
    for target in rig.targets:  # An HTTP parser likes to quote the line that it rejects.
        for spoilt in (f"Bearer {token}\0", f"Bearer {token}{'x' * 20_000}"):
            assert target.send("GET", "/", Authorization=spoilt)[0] in (400, 401)
    files = [file for file in rig.home.folder.rglob("*") if file.is_file()]
    [token_file] = [file for file in files if token.encode() in file.read_bytes()]
    assert token_file.name == "token" and token_file.stat().st_mode & 0o777 == 0o600
    for process in with_descendants([rig.cluster.process(daemon) for daemon in DAEMONS]):
        assert token not in str(process.cmdline()) + str(process.environ())


def test_a_malformed_request_gets_a_clear_error(rig):
    random = Random(1)
    for target in rig.targets:
        for kind in target.requests:
            path, description = f"/rpc/{kind.__name__}", inspect.type_info(kind)
            whole = msgpack.encode(well_typed(description, random))
            bodies = [msgpack.encode(message) for message in ill_typed(description, random)]
            bodies += [b"", whole[:-1], whole + b"\0", random.randbytes(200), b"\x81\xa1\xff"]
            bodies += [b"\x81\xa1?" + b"\x91" * 100_000, b"\xdf\xff\xff\xff\xff"]
            for body in bodies:
                assert target.refusal("POST", path, body) == "BadRequest", (path, body)
            for length in (kind.max_bytes + 1, None):
                assert target.refusal("POST", path, Content_Length=length) == "BadRequest"
            assert target.refusal("GET", path) == "BadRequest"
            assert target.refusal("POST", path, b"junk", Content_Encoding="gzip") == "BadRequest"
            target.connect("POST", path, whole, Content_Length=len(whole) + 1).close()


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 3, 4))])
def test_a_well_typed_request_that_makes_no_sense_breaks_nothing(rig, seed):
    random = Random(seed)
    for target in rig.targets:
        kinds = [kind for kind in target.requests if kind.__name__ not in RIGHTLY_DISRUPTIVE]
        for kind in random.choices(kinds, k=25 * len(kinds)):
            message = well_typed(inspect.type_info(kind), random)
            status, body = target.send("POST", f"/rpc/{kind.__name__}", msgpack.encode(message))
            assert status != 500, (kind, message, body)


def test_a_malformed_write_gets_a_clear_error_and_stores_nothing(rig):
    node, random, data = rig.targets[2], Random(1), b"some bytes"
    before = rig.on_disk()
    chunk = {"replica": [1, 1], "size": len(data), "checksums": segment_checksums(data)}
    good = {"chunks": [chunk], "sender": "client", "downstream": []}

    def body(header, data=data):
        return HEADER_LENGTH.pack(len(encoded := msgpack.encode(header))) + encoded + data

    changes = [{"size": 0}, {"size": 2**62}, {"checksums": b""}, {"replica": [1, 0]}]
    bodies = [body(good | {"chunks": [chunk | change]}) for change in changes]
    bodies += [body(good | {"chunks": []}, b""), body(good | {"chunks": [chunk, chunk]})]
    bodies += map(body, ill_typed(inspect.type_info(WriteHeader), random))
    bodies += [b"", b"\0", b"\xff" * 4, random.randbytes(200), body(good)[:-1], body(good) + b"x"]
    for spoilt in bodies:
        assert node.refusal("PUT", "/replicas", spoilt) == "BadRequest", spoilt
    node.connect("PUT", "/replicas", body(good)[:-1], Content_Length=len(body(good))).close()
    nowhere = {"downstream": [{"name": "r9n9", "url": ""}]}
    second_is_corrupt = body(
        good | {"chunks": [chunk, chunk | {"replica": [2, 1]}]}, data + data[::-1]
    )
    for doomed in (body(good, b"other ones"), body(good | nowhere), second_is_corrupt):
        status, outcome = node.send("PUT", "/replicas", doomed)
        assert status == 200 and msgpack.decode(outcome)["fault"]
    wait_until(lambda: not any(rig.home.folder_of("r1n1").glob("incoming/*")))
    assert rig.on_disk() == before


def test_a_malformed_read_gets_a_clear_error(rig):
    node, [chunk] = rig.targets[2], rig.fs.chunks("/kept/file")
    held = f"/replicas/{chunk.replica}"
    assert node.send("GET", f"{held}?offset=0&length=1")[0] == 200
    for path in [held, *(path for method, path in node.endpoints if method == "GET")]:
        for number in ("", "-1", "x", "1.5", "9" * 5000, "%ff", "%C2%B2"):
            assert node.refusal("GET", f"{path}?offset={number}&length=1") == "BadRequest"
        node.refusal("GET", f"{path}?offset={10**17}&length=1")
    for path in ("/replicas/..%2Fnode.json", "/replicas/%00", "/shuffle/..%2F../0/a", "/"):
        assert node.refusal("GET", f"{path}?offset=0&length=1") == "BadRequest"
