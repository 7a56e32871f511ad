import json
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlencode, urlsplit

import pytest

from dfslab.sim.scenario import Scenario
from dfslab.web.auth.link import login_link
from dfslab.web.auth.middleware import KEY_HEADER
from dfslab.web.replay.simulation import simulate_onto
from tests.support.browsers import installed, running_chromium, watched_page
from tests.support.clusters import wait_until


class Visitor:
    """Speaks HTTP to a cluster's `web` process as the page in a browser would."""

    def __init__(self, home):
        self.home = home
        self.key = ""

    @property
    def origin(self):
        return self.home.url_of("web")

    def connect(self):
        address = urlsplit(self.origin).netloc
        if not self.home.machine:
            return HTTPConnection(address, timeout=60)
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        return HTTPSConnection(address, timeout=60, context=trusting)

    def begin(self, method, target, /, body=None, headers=None, **query):
        """A connection on which the request has been sent."""
        own = {KEY_HEADER: self.key, "Origin": None if method == "GET" else self.origin}
        sent = {name: value for name, value in (own | (headers or {})).items() if value}
        connection = self.connect()
        target += f"{'&' if '?' in target else '?'}{urlencode(query)}"
        connection.request(method, target, body, sent)
        return connection

    def request(self, method, target, /, body=None, headers=None, **query):
        with closing(self.begin(method, target, body, headers, **query)) as connection:
            response = connection.getresponse()
            response.data = response.read()
        return response

    def get(self, target, headers=None, **query):
        return self.request("GET", target, None, headers, **query)

    def json(self, name, **query):
        response = self.get(f"/api/{name}", **query)
        assert response.status == 200, response.data
        return json.loads(response.data)

    def act(self, action, target, **more):
        return self.request("POST", "/api/act", action=action, target=target, **more)

    def new_code(self):
        return login_link(self.home).rpartition("=")[2]

    def log_in(self):
        self.key = json.loads(self.request("POST", "/api/login", code=self.new_code()).data)["key"]
        return self

    def await_headline(self, headline):
        def frame_with_it():
            frame = self.json("frame")["frame"]
            return frame["verdict"]["headline"] == headline and frame

        return wait_until(frame_with_it)


@pytest.fixture
def visit():
    return lambda cluster: Visitor(cluster.home)


@pytest.fixture
def stranger(shared_cluster):
    return Visitor(shared_cluster.home)


@pytest.fixture
def visitor(shared_cluster):
    return Visitor(shared_cluster.home).log_in()


@pytest.fixture(scope="session")
def rack_loss(tmp_path_factory):
    """The replay of a simulation in which a rack burns, and the cluster heals."""
    file = tmp_path_factory.mktemp("replays") / "rack-loss.html"
    simulate_onto(file, Scenario(1, faults="rack-loss"))
    return file


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session, since tests in other folders run event loops of their own."""
    with running_chromium(installed("chromium")) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    with watched_page(browser, ignore_https_errors=True) as page:
        yield page
