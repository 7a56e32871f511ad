"""The dashboard behind a real reverse proxy: nginx, as an ordinary process on loopback."""

import socket
import subprocess
from contextlib import ExitStack
from random import Random

import pytest

from dfslab.local.cluster import temporary_cluster
from dfslab.local.folder import new_settings
from dfslab.web.auth.link import login_link
from dfswire.text import MIB
from mrclient import connect
from tests.support.browsers import choose_upload, download, installed, open_file, open_view
from tests.support.clusters import QUICK, Command, wait_until

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

HOST = "proxy.localhost"
"""Chromium takes it for loopback without a look-up, but `web` knows it only as its proxy's name."""
PREFIX = "/user/ada/dfs"
LARGE = Random(1).randbytes(3 * MIB)
"""By default nginx takes a body of 1 MiB."""

WAYS_TO_PASS = {
    "prefix-stripped": "proxy_pass {web}/;",
    "prefix-passed-on": "proxy_pass {web}; proxy_set_header Host $http_host;",
    "host-without-port": "proxy_pass {web}/; proxy_set_header Host $host;",  # As Debian's does.
}
AS_THE_MANUAL_SAYS = """
    client_max_body_size 0;
    proxy_http_version 1.1;
    proxy_request_buffering off;
    proxy_buffering off;
"""
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port};
        location {prefix}/ {{ {directives} }}
    }}
}}
"""


@pytest.fixture(scope="module")
def nginx():
    return installed("nginx")


@pytest.fixture(scope="module")
def cluster(nginx, tmp_path_factory):
    """It has been told of a proxy on `proxy_port`."""
    settings = new_settings(timers=QUICK, racks=1, nodes_per_rack=1, replication=1, namenodes=1)
    with (
        temporary_cluster(settings) as cluster,
        connect(cluster.home.folder) as cluster.fs,
        socket.socket() as reserved,  # Bound but not listening, so nginx can have it and no other.
    ):
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        cluster.proxy_port = reserved.getsockname()[1]
        dfs = Command(cluster.home.folder, tmp_path_factory.mktemp("proxy"))
        dfs("web", "--no-browser", "--proxy", f"http://{HOST}:{cluster.proxy_port}{PREFIX}")
        yield cluster


@pytest.fixture
def log_in_through(page, nginx, cluster, tmp_path):
    """Starts nginx with these directives for the prefix, and follows a login link."""
    with ExitStack() as stack:

        def log_in(directives):
            config = CONFIG.format(port=cluster.proxy_port, prefix=PREFIX, directives=directives)
            (tmp_path / "nginx.conf").write_text(config)
            command = [nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
            wait_until(lambda: (tmp_path / "nginx.pid").exists() or process.poll())
            page.goto(login_link(cluster.home))
            open_view(page, "Files")

        yield log_in


@pytest.mark.parametrize("name", WAYS_TO_PASS)
def test_a_login_an_upload_and_a_download(page, cluster, log_in_through, name):
    log_in_through(WAYS_TO_PASS[name].format(web=cluster.home.url_of("web")) + AS_THE_MANUAL_SAYS)
    choose_upload(page, name, LARGE)
    open_file(page, name)
    assert download(page) == LARGE
    with cluster.fs.open(f"/{name}", "rb") as file:
        assert file.read() == LARGE
    assert page.url.startswith(f"http://{HOST}:{cluster.proxy_port}{PREFIX}/#")


def test_the_proxys_own_refusals_are_told_in_a_sentence(page, cluster, log_in_through):
    log_in_through(f"proxy_pass {cluster.home.url_of('web')}/;")
    alert = page.get_by_role("alert")
    choose_upload(page, "refused", LARGE)
    expect(alert).to_contain_text("client_max_body_size")
    assert "proxy" in alert.inner_text() and "<" not in alert.inner_text()
    assert not cluster.fs.exists("/refused")

    cluster.kill("web")
    try:
        choose_upload(page, "small", b"text")
        expect(alert).to_contain_text("502")
        assert "<" not in page.locator("body").inner_text()
    finally:
        cluster.start("web")
