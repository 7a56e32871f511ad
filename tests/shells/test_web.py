"""Whom the dashboard and the WebHDFS gateway admit. Neither needs a daemon to decide that."""

import pytest
import pytest_asyncio
from aiohttp import DummyCookieJar
from aiohttp.test_utils import TestClient, TestServer

from dfslab.web.auth.link import SETTINGS_FILE, WebAddress, read_address
from dfslab.web.server import make_app
from mrclient.webhdfs.credentials import make_credential

pytestmark = pytest.mark.asyncio


@pytest_asyncio.fixture
async def web(site):
    server = TestServer(make_app(site.cluster, WebAddress()))
    async with TestClient(server, cookie_jar=DummyCookieJar()) as client:
        yield client


async def log_in(web, home):
    """Returns the cookie and the page key."""
    code = await web.post("/codes", headers={"Authorization": f"Bearer {home.token}"})
    login = await web.get("/login", params={"code": await code.text()}, allow_redirects=False)
    return login.headers["Set-Cookie"].split(";")[0], login.headers["Location"][-64:]


async def test_host_and_origin(web, home):
    """404 is for a request that got in, and found no such node."""
    cookie, key = await log_in(web, home)
    query = {"action": "kill", "target": "r9", "key": key}
    for host, origin, status in [
        ("localhost:9999", "http://localhost:9999", 404),  # As through `ssh -L`.
        ("[::1]:9999", "http://[::1]:9999", 404),
        ("localhost:9999", "http://localhost:8888", 403),
        ("localhost:9999", "null", 403),
        ("localhost:9999", None, 403),
        ("other.example", "http://other.example", 403),
        ("localhost.other.example", "http://localhost.other.example", 403),
    ]:
        headers = {"Cookie": cookie, "Host": host} | ({"Origin": origin} if origin else {})
        response = await web.post("/api/act", params=query, headers=headers)
        assert response.status == status, (host, origin)


async def test_the_cookie_and_the_gateways_credential_do_not_stand_in_for_each_other(web, home):
    cookie, key = await log_in(web, home)
    browser = {"headers": {"Cookie": cookie}, "params": {"key": key}}
    tool = {"params": {"delegation": make_credential(home.token, "ann", str(web.make_url("")))}}
    gateway = "/webhdfs/v1/?op=GETHOMEDIRECTORY"
    assert [(await web.get(path, **browser)).status for path in ("/", gateway)] == [200, 401]
    assert [(await web.get(path, **tool)).status for path in ("/", gateway)] == [401, 200]
    refusal = await (await web.get(gateway, **browser)).json()
    assert refusal["RemoteException"]["exception"] == "SecurityException"


@pytest.mark.parametrize("text", ["", '{"format": 1, "port": 75123}'])
async def test_a_damaged_address_does_not_keep_web_from_starting(home, text):
    home.folder_of("web").mkdir(exist_ok=True)
    (home.folder_of("web") / SETTINGS_FILE).write_text(text)
    assert read_address(home) == WebAddress()
