"""The client's reader of HTTP responses, on whatever a peer may send."""

import socket
from contextlib import closing

import pytest

from dfswire.limits import MAX_HEAD_BYTES
from dfswire.rpc.response import STILL_WORKING, Response

OK = b"HTTP/1.1 200 OK\r\n"


def response_to(sent):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * MAX_HEAD_BYTES)
        theirs.sendall(sent)
        theirs.shutdown(socket.SHUT_WR)
        return closing(Response(ours))


def test_no_read_goes_past_the_body():
    with response_to(2 * STILL_WORKING + OK + b"CONTENT-length: 5\r\n\r\nhello, more") as response:
        assert (response.status, response.read(2), response.length) == (200, b"he", 3)
        assert not response.leaves_connection_usable
        assert (response.readinto(buffer := bytearray(4)), buffer) == (3, b"llo\0")
        assert (response.read(), response.read(1)) == (b"", b"")
        assert response.leaves_connection_usable


@pytest.mark.parametrize("headers", [b"", b"Content-Length: 0\r\nConnection: close\r\n"])
def test_a_connection_that_the_peer_will_close_is_not_used_again(headers):
    with response_to(b"HTTP/1.1 404 Not Found\r\n" + headers + b"\r\n") as response:
        assert (response.status, response.read()) == (404, b"")
        assert not response.leaves_connection_usable


BROKEN = {
    "nothing": b"",
    "another protocol": b"SSH-2.0-OpenSSH\r\n\r\n",
    "no status": b"HTTP/1.1 OK\r\n\r\n",
    "only a promise": STILL_WORKING,
    "half a head": OK + b"Content-Length: 0\r\n",
    "no length": OK + b"\r\nhello",
    "a negative length": OK + b"Content-Length: -1\r\n\r\n",
    "endless headers": OK + b"A: b\r\n" * (MAX_HEAD_BYTES // 6) + b"Content-Length: 0\r\n\r\n",
    "half a body": OK + b"Content-Length: 5\r\n\r\nhe",
}


@pytest.mark.parametrize("sent", BROKEN.values(), ids=BROKEN)
def test_what_is_no_whole_response_is_a_broken_connection(sent):
    with pytest.raises(ConnectionError), response_to(sent) as response:
        response.read()
