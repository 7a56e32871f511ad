"""TLS with the one certificate that a cluster makes for itself.

Every daemon shows it, and every caller trusts it and nothing else. It proves membership of the
cluster, not an address, so a node can move without a new one. Callers prove theirs with the token.
"""

import ssl
from pathlib import Path

from dfswire.errors import Damaged

CERTIFICATE_FILE = "certificate.pem"
KEY_FILE = "key.pem"
SERVER_NAME = "minidfs"


def calling_context(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        context.load_verify_locations(folder / CERTIFICATE_FILE)
    except OSError:
        raise _unusable(folder / CERTIFICATE_FILE) from None
    return context


def serving_context(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    except OSError:
        raise _unusable(folder / KEY_FILE) from None
    return context


def _unusable(path: Path) -> Damaged:
    return Damaged(
        "this is missing, damaged or not the cluster's, and nothing is sent without TLS; "
        "copy it from the master",
        str(path),
    )
