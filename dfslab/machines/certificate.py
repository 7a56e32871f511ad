"""Making the cluster's certificate and key, and telling them from a user's own."""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dfswire.rpc.network import CERTIFICATE_FILE, KEY_FILE, SERVER_NAME

LIFETIME = timedelta(days=20 * 365)


def make_certificate(cluster_id: str, master: str) -> tuple[bytes, bytes]:
    """The certificate and its key, as PEM.

    It also names the master's address, for browsers and WebHDFS clients. It can sign nothing, so
    whoever trusts it has not thereby trusted this cluster to speak for other sites.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = _subject(cluster_id)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))  # A lab machine's clock may be far behind.
        .not_valid_after(now + LIFETIME)
        .add_extension(
            x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME), _name(master)]), False
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), secret


def own_tls_files(folder: Path, cluster_id: str) -> list[str]:
    """Which of the key and the certificate in a folder are the cluster's, by their content."""
    own: list[str] = []
    # TypeError is for a key with a password. Ours has none.
    with suppress(OSError, ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        certificate = x509.load_pem_x509_certificate((folder / CERTIFICATE_FILE).read_bytes())
        if certificate.subject == _subject(cluster_id):
            own = [CERTIFICATE_FILE]
            key = serialization.load_pem_private_key((folder / KEY_FILE).read_bytes(), None)
            if key.public_key() == certificate.public_key():
                own = [KEY_FILE, CERTIFICATE_FILE]
    return own


def _subject(cluster_id: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"minidfs {cluster_id}")])


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
