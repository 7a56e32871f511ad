import json
import shutil
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

from dfslab.web.auth.link import login_link
from tests.support.clusters import wait_until

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Visitor:
    """Speaks HTTP to a cluster's `web` process as a browser would, with one cookie at most."""

    def __init__(self, home):
        self.home = home
        self.cookie = self.key = ""

    @property
    def origin(self):
        return self.home.find("web").url

    def connect(self):
        return HTTPConnection(urlsplit(self.origin).netloc, timeout=60)

    def request(self, method, target, /, body=None, headers=None, **query):
        own = {"Cookie": self.cookie, "Origin": None if method == "GET" else self.origin}
        sent = {name: value for name, value in (own | (headers or {})).items() if value}
        connection = self.connect()
        try:
            query = urlencode(query | {"key": self.key})
            connection.request(
                method, f"{target}{'&' if '?' in target else '?'}{query}", body, sent
            )
            response = connection.getresponse()
            response.data = response.read()
        finally:
            connection.close()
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
        headers = self.get("/login", code=self.new_code()).headers
        self.cookie, self.key = headers["Set-Cookie"].split(";")[0], headers["Location"][-64:]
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


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running in this thread."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """The test fails if the page throws, opens a dialog, or breaks its own security policy."""
    mishaps = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and mishaps.append(said))
        yield page
    assert mishaps == []
