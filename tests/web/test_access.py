"""Who gets into the dashboard, and from where."""

import json
import socket
from urllib.parse import urlsplit

from dfslab.web.auth.logins import CODE_LIFE_S, KEY_LIFE_S, MAX_CODES_PER_USER, Codes, PageKey
from dfslab.web.auth.middleware import KEY_HEADER
from dfswire.clock import Clock
from dfswire.messages.accounts import Keyring, Principal
from tests.support.files import put

PROXY = "https://hub.example/user/ada/proxy/PORT"
KEYRING = Keyring(b"key", {})
ADA, BOB = Principal("user", "ada", 1, "a" * 64), Principal("user", "bob", 2, "b" * 64)


class HandClock(Clock):
    now = 1000

    def wall_s(self):
        return self.now


def test_a_link_works_once_and_sets_no_cookie(stranger, dfs):
    link = urlsplit(dfs("web", "--no-browser").out.strip())
    assert f"http://{link.netloc}" == dfs.json("cluster", "status")["web_url"]
    followed = stranger.get(f"{link.path}?{link.query}")
    assert (followed.status, followed.headers["Location"]) == (303, f"./#{link.query}")
    page, login = stranger.get("/"), stranger.request("POST", f"/api/login?{link.query}")
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]
    assert not any("Set-Cookie" in each.headers for each in (followed, page, login))
    assert stranger.request("POST", f"/api/login?{link.query}").status == 401

    key = json.loads(login.data)["key"]
    assert stranger.home.token not in key + link.query
    assert stranger.get("/api/jobs", {"Cookie": f"key={key}"}, key=key).status == 401
    stranger.key = key
    assert stranger.json("frame")["account"] == ""


def test_a_downloads_code_opens_one_file_once(visitor, stranger, fs, folder):
    for name in "ab":
        put(fs, f"{folder}/{name}", name.encode())
    code = visitor.request("POST", "/api/download-code", path=f"{folder}/a").data.decode()
    for method, target, name in [
        ("GET", "/api/content", "b"),
        ("PUT", "/api/content", "a"),
        ("GET", "/api/preview", "a"),
        ("POST", "/api/login", "a"),
    ]:
        assert stranger.request(method, target, path=f"{folder}/{name}", code=code).status == 401
    asked = {"path": f"{folder}/a", "code": code}
    assert stranger.get("/api/content", **asked).data == b"a"
    assert stranger.get("/api/content", **asked).status == 401


def test_codes_and_keys_expire():
    codes = Codes(clock := HandClock())
    key, late = PageKey.issue(KEYRING, ADA, clock.now), codes.issue(ADA, "login")
    clock.now += CODE_LIFE_S + 1
    assert codes.redeem(late, "login") is None
    assert key.is_signed(KEYRING, ADA) and not key.has_run_out(clock.now)
    assert not key.is_signed(KEYRING, BOB)
    assert not key._replace(expiry=str(int(key.expiry) + 1)).is_signed(KEYRING, ADA)
    assert key.has_run_out(clock.now + KEY_LIFE_S)


def test_codes_and_keys_from_a_clock_that_was_ahead_do_not_last():
    codes, year_s = Codes(clock := HandClock()), 365 * 86400
    clock.now += year_s
    key, code = PageKey.issue(KEYRING, ADA, clock.now), codes.issue(ADA, "login")
    clock.now -= year_s
    assert codes.redeem(code, "login") is None and key.has_run_out(clock.now)


def test_whoever_asks_for_too_many_codes_loses_only_their_own():
    codes = Codes(HandClock())
    adas = codes.issue(ADA, "login")
    first, second, *_ = [codes.issue(BOB, "login") for _ in range(MAX_CODES_PER_USER + 1)]
    assert [codes.redeem(code, "login") for code in (adas, first, second)] == [ADA, None, BOB]


def test_static_names_lead_nowhere_else(visitor):
    assert visitor.get("/static/main.js").headers["Content-Type"].startswith("text/javascript")
    assert visitor.get("/static/..%2Fserver.py").status == 404


def test_port_logins_proxy_and_logs_of_a_second_cluster(new_cluster, visit, visitor):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    own = visit(cluster).log_in()
    url = own.origin
    assert own.get("/api/jobs", {KEY_HEADER: visitor.key}).status == 401

    assert "a proxy is like" in cluster.dfs.refuses("web", "--proxy", "hub.example")
    link = urlsplit(cluster.dfs("web", "--no-browser", "--proxy", PROXY).out.strip())
    prefix = f"/user/ada/proxy/{urlsplit(url).port}"
    assert (own.origin, link.netloc, link.path) == (url, "hub.example", f"{prefix}/login")
    assert own.get("/api/jobs").status == 200  # The login has outlasted the restart.
    proxied = {"Host": "hub.example", "Origin": "https://hub.example"}
    proxied["Authorization"] = "Bearer the-proxys-own"
    assert own.request("POST", f"{prefix}/api/login?{link.query}", None, proxied).status == 200
    for start in ("", prefix):
        assert json.loads(own.get(f"{start}/api/jobs", proxied).data) == []
    for host in ("hub.example:8443", "localhost:8000", "[::1]:8000", "[::1]"):
        assert own.get("/api/jobs", {"Host": host}).status == 200, host
    for host in ("other.example", "hub.example.other.example", "localhost:1@other.example", ":80"):
        assert own.get("/api/jobs", {"Host": host}).status == 403, host

    assert own.get("/api/file", path="/a-secret").status == 404
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as raw:
        raw.sendall(b"GET /login?code=a-secret NOT-HTTP\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    cluster.kill("web")
    log = (cluster.home.folder_of("web") / "log").read_text()
    assert "listens on" in log and "a-secret" not in log and link.query not in log

    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        cluster.start("web")
    assert own.origin != url and own.get("/api/jobs").status == 200
