"""WebHDFS over TLS, to a client that takes its time."""

import ssl
import time
from contextlib import ExitStack
from urllib.request import urlopen

import pytest

from dfswire.text import MIB

LOOPS_OWN_PATIENCE_S = 30


@pytest.mark.full
def test_the_end_of_a_download_waits_for_a_reader_that_pauses(new_host):
    master = new_host()
    invitation = master.become_master()
    master("cluster", "up")
    master("cluster", "join", invitation, "--rack", "r1")
    master("put", "-", "/data", stdin=bytes(10 * MIB))
    origin, token = master.json("cluster", "status")["web_url"], master("token").out.strip()
    url = f"{origin}/webhdfs/v1/data?op=OPEN&data=true&delegation={token}"
    context = ssl.create_default_context(cafile=master.home / "certificate.pem")
    # One of them is just more than the kernel buffers, so that the server closes with some unsent.
    sizes = range(MIB, 10 * MIB, MIB // 2)
    with ExitStack() as stack:
        replies = [  # urllib asks for `Connection: close`.
            stack.enter_context(urlopen(f"{url}&length={size}", context=context)) for size in sizes
        ]
        time.sleep(LOOPS_OWN_PATIENCE_S + 5)
        assert [len(reply.read()) for reply in replies] == list(sizes)
