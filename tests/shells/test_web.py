"""Whom the dashboard and the WebHDFS gateway admit. Neither needs a daemon to decide that."""

import hmac
from base64 import urlsafe_b64encode

import pytest
import pytest_asyncio
from aiohttp.test_utils import TestClient, TestServer

from dfslab.web.auth.link import SETTINGS_FILE, WebAddress, read_address
from dfslab.web.auth.middleware import KEY_HEADER
from dfslab.web.server import make_app

pytestmark = pytest.mark.asyncio


@pytest_asyncio.fixture
async def web(site):
    server = TestServer(make_app(site.cluster, WebAddress()))
    async with TestClient(server) as client:
        yield client


async def log_in(web, home):
    """Returns the header that has the page key."""
    code = await web.post("/codes", headers={"Authorization": f"Bearer {home.token}"})
    origin = {"Origin": str(web.make_url("").origin())}
    login = await web.post("/api/login", params={"code": await code.text()}, headers=origin)
    return {KEY_HEADER: (await login.json())["key"]}


async def test_host_and_origin(web, home):
    """404 is for a request that got in, and found no such node."""
    key, query = await log_in(web, home), {"action": "kill", "target": "r9"}
    for host, origin, status in [
        ("localhost:9999", "http://localhost:9999", 404),  # As through `ssh -L`.
        ("[::1]:9999", "http://[::1]:9999", 404),
        ("localhost:9999", "http://localhost:8888", 403),
        ("localhost:9999", "null", 403),
        ("localhost:9999", None, 403),
        ("other.example", "http://other.example", 403),
        ("localhost.other.example", "http://localhost.other.example", 403),
    ]:
        headers = key | {"Host": host} | ({"Origin": origin} if origin else {})
        response = await web.post("/api/act", params=query, headers=headers)
        assert response.status == status, (host, origin)


async def test_the_page_key_and_the_gateways_credential_do_not_stand_in_for_each_other(web, home):
    """The credential is made here as every earlier release made it."""
    identifier = b"\0\3ann" + bytes(6)
    signature = hmac.digest(home.token.encode(), b"webhdfs " + identifier, "sha256")
    fields = identifier, signature, b"WEBHDFS delegation", b"127.0.0.1:1"
    credential = urlsafe_b64encode(b"".join(bytes([len(each)]) + each for each in fields)).decode()
    browser = {"headers": await log_in(web, home)}
    tool = {"params": {"delegation": credential.rstrip("=")}}
    own, gateway = "/api/file?first=bad", "/webhdfs/v1/?op=GETHOMEDIRECTORY"
    assert [(await web.get(path, **browser)).status for path in (own, gateway)] == [400, 401]
    assert [(await web.get(path, **tool)).status for path in (own, gateway)] == [401, 200]
    refusal = await (await web.get(gateway, **browser)).json()
    assert refusal["RemoteException"]["exception"] == "SecurityException"


@pytest.mark.parametrize("text", ["", '{"format": 1, "port": 75123}'])
async def test_a_damaged_address_does_not_keep_web_from_starting(home, text):
    home.folder_of("web").mkdir(exist_ok=True)
    (home.folder_of("web") / SETTINGS_FILE).write_text(text)
    assert read_address(home) == WebAddress()
