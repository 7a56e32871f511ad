"""A cluster's WebHDFS gateway, found and called as a user would."""

import socket
from urllib.parse import quote, urlsplit

import requests


class Gateway:
    def __init__(self, dfs):
        self.url = dfs.json("cluster", "status")["web_url"]
        self.credential = dfs("token").out.strip()
        self.host, self.port = urlsplit(self.url).hostname, urlsplit(self.url).port

    def __call__(self, method, path, op, body=None, headers=None, follow=True, **parameters):
        return requests.request(
            method,
            f"{self.url}/webhdfs/v1{quote(path, safe='/+')}",
            params={"op": op, "delegation": self.credential, **parameters},
            data=body,
            headers=headers,
            allow_redirects=follow,
        )

    def begin(self, method, path, query, *headers):
        """A connection on which only the head of a request has been sent."""
        connection = socket.create_connection((self.host, self.port), timeout=60)
        target = f"/webhdfs/v1{path}?{query}&delegation={self.credential}"
        lines = [f"{method} {target} HTTP/1.1", f"Host: {self.host}:{self.port}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection


def refusal(response):
    return response.status_code, response.json()["RemoteException"]["exception"]
