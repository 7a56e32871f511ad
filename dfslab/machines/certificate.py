"""Making the cluster's certificates and key, and telling them from a user's own."""

import ipaddress
import secrets
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dfswire.cluster.home import WEB, ClusterHome
from dfswire.platform.fsync import replace_file
from dfswire.rpc.network import CERTIFICATE_FILE, KEY_FILE, SERVER_NAME, serving_context

LIFETIME = timedelta(days=20 * 365)
PEM = serialization.Encoding.PEM


def make_certificate(cluster_id: str, master: str) -> tuple[bytes, bytes]:
    """The cluster's certificate and its key, as PEM. For browsers it names the first machine."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _self_signed(key, _subject(cluster_id), SERVER_NAME, master)
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(PEM), secret


def web_context(home: ClusterHome) -> ssl.SSLContext:
    """What `web` serves with. Browsers and WebHDFS clients check the address that they called.

    The cluster's certificate names only the first machine, and can sign nothing. So any other makes
    one for its own address, and adds it to its `certificate.pem` for such clients to trust. Our own
    callers ask for `SERVER_NAME`, and are shown the cluster's.
    """
    clusters, host = serving_context(home.folder), home.host()
    file, key_file = home.folder / CERTIFICATE_FILE, home.folder / KEY_FILE
    known = x509.load_pem_x509_certificates(file.read_bytes())
    own = next((each for each in known if _name(host) in _names_in(each)), None)
    if own is None:
        key = serialization.load_pem_private_key(key_file.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        # Clients look a certificate up by its subject, so each has its own.
        own = _self_signed(
            key, _subject(f"{home.settings.cluster_id} {secrets.token_hex(4)}"), host
        )
        replace_file(file, b"".join(each.public_bytes(PEM) for each in (*known, own)))
    replace_file(shown := home.folder_of(WEB) / CERTIFICATE_FILE, own.public_bytes(PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = clusters.num_tickets
    context.load_cert_chain(shown, key_file)

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        if name == SERVER_NAME:
            connection.context = clusters

    context.sni_callback = choose
    return context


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


def _self_signed(
    key: ec.EllipticCurvePrivateKey, subject: x509.Name, *hosts: str
) -> x509.Certificate:
    """It can sign no other, so whoever trusts it has not trusted us to speak for other sites."""
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))  # A lab machine's clock may be far behind.
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_name, hosts)), False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .sign(key, hashes.SHA256())
    )


def _names_in(certificate: x509.Certificate) -> list[x509.GeneralName]:
    return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def _subject(cluster_id: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"minidfs {cluster_id}")])


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
