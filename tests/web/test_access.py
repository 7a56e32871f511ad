"""Who gets into the dashboard, and from where."""

import json
import socket
from urllib.parse import urlsplit

from dfslab.web.auth.link import WebAddress
from dfslab.web.auth.middleware import CODE_LIFE_S, COOKIE_LIFE_S, Logins
from dfslab.web.server import make_app
from dfswire.clock import Clock

PROXY = "https://hub.example/user/ada/proxy/PORT"


class HandClock(Clock):
    now = 1000

    def wall_s(self):
        return self.now


def test_every_endpoint_refuses_a_stranger(shared_cluster, stranger):
    resources = make_app(shared_cluster, WebAddress()).router.resources()
    routes = [
        (route.method, resource.canonical.replace("{name}", "main.js"))
        for resource in resources
        if not resource.canonical.startswith("/webhdfs")
        for route in resource
    ]
    assert {("GET", "/"), ("GET", "/metrics"), ("POST", "/api/act")} < set(routes)
    forged = f"minidfs-{shared_cluster.home.settings.cluster_id}=9999999999.00"
    for headers in ({}, {"Cookie": forged}, {"Authorization": "Bearer wrong"}):
        assert {stranger.request(*route, headers=headers).status for route in routes} == {401}

    # A server on another port of this host is sent the cookie, but never the key.
    stranger.log_in().key = ""
    opened = {path for method, path in routes if stranger.request(method, path).status != 401}
    assert opened == {"/", "/static/main.js", "/login"}
    assert stranger.get("/login").headers["Location"] == "./"


def test_a_link_works_once_and_sets_a_cookie_that_is_not_the_token(stranger, dfs):
    link = urlsplit(dfs("web", "--no-browser").out.strip())
    assert f"http://{link.netloc}" == dfs.json("cluster", "status")["web_url"]
    response = stranger.get(f"{link.path}?{link.query}")
    cookie = response.headers["Set-Cookie"]
    assert (response.status, response.headers["Location"][:7]) == (303, "./#key=")
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie
    assert stranger.home.token not in cookie + link.query
    assert stranger.get(f"{link.path}?{link.query}").status == 401

    stranger.cookie = cookie.split(";")[0]
    assert "script-src 'self';" in stranger.get("/").headers["Content-Security-Policy"]
    assert stranger.request("POST", "/codes").status == 401


def test_codes_and_cookies_expire(shared_cluster):
    logins = Logins(shared_cluster.home, clock := HandClock())
    cookie, late = logins.redeem(logins.new_code()), logins.new_code()
    clock.now += CODE_LIFE_S + 1
    assert logins.redeem(late) is None
    assert logins.accepts_cookie(cookie)
    clock.now += COOKIE_LIFE_S
    assert not logins.accepts_cookie(cookie)


def test_codes_and_cookies_from_a_clock_that_was_ahead_do_not_last(shared_cluster):
    logins, year_s = Logins(shared_cluster.home, clock := HandClock()), 365 * 86400
    clock.now += year_s
    cookie, code = logins.redeem(logins.new_code()), logins.new_code()
    clock.now -= year_s
    assert logins.redeem(code) is None and not logins.accepts_cookie(cookie)


def test_static_names_lead_nowhere_else(visitor):
    assert visitor.get("/static/main.js").headers["Content-Type"].startswith("text/javascript")
    assert visitor.get("/static/..%2Fserver.py").status == 404


def test_port_logins_proxy_and_logs_of_a_second_cluster(new_cluster, visit, visitor):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    own = visit(cluster).log_in()
    url, name, other_value = own.origin, own.cookie.split("=")[0], visitor.cookie.split("=")[1]
    both = {"Cookie": f"{own.cookie}; {visitor.cookie}"}
    assert own.get("/", both).status == visitor.get("/", both).status == 200
    assert own.get("/", {"Cookie": f"{name}={other_value}"}).status == 401

    assert "a proxy is like" in cluster.dfs.refuses("web", "--proxy", "hub.example")
    link = urlsplit(cluster.dfs("web", "--no-browser", "--proxy", PROXY).out.strip())
    prefix = f"/user/ada/proxy/{urlsplit(url).port}"
    assert (own.origin, link.netloc, link.path) == (url, "hub.example", f"{prefix}/login")
    assert own.get("/").status == 200  # The login has outlasted the restart.
    proxied = {"Host": "hub.example", "Origin": "https://hub.example"}
    assert "Secure" in own.get(f"{link.path}?{link.query}", proxied).headers["Set-Cookie"]
    for start in ("", prefix):
        assert json.loads(own.get(f"{start}/api/jobs", proxied).data) == []

    assert own.get("/api/file", path="/a-secret").status == 404
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as raw:
        raw.sendall(b"GET /login?code=a-secret NOT-HTTP\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    cluster.kill("web")
    log = (cluster.home.folder_of("web") / "log").read_text()
    assert "listens on" in log and "a-secret" not in log and link.query not in log

    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        cluster.start("web")
    assert own.origin != url and own.get("/").status == 200
