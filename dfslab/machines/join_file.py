"""Join files: an invitation for any machine, or the token of one user or of one machine."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dfswire.access import certificates
from dfswire.access.credentials import hash_of, new_credential
from dfswire.cluster.formats import read_json
from dfswire.cluster.home import INVITED_SUFFIX, NAMENODE, ClusterHome
from dfswire.cluster.settings import Settings
from dfswire.errors import BadRequest, NotRunning, PermissionDenied
from dfswire.messages import Message, Name
from dfswire.messages.accounts import AddInvitation, Reissue
from dfswire.messages.namenodes import Addresses
from dfswire.platform.fsync import replace_file
from dfswire.rpc.client import Caller
from dfswire.rpc.network import CERTIFICATE_FILE
from dfswire.rpc.readiness import require_running
from mrclient.files.copy.download import creating_whole

FORMAT_VERSION = 2
"""Format 1 held the token and the key that all machines shared."""


class JoinFile(Message, frozen=True, omit_defaults=True):
    """With neither `user` nor `machine` it is an invitation, whose token only enrols machines."""

    format: int
    master: str
    port: int
    settings: Settings
    token: str
    certificate: str
    """The anchors to trust."""
    addresses: Addresses | None = None
    """Where the NameNodes were when it was written."""
    user: Name | None = None
    machine: Name | None = None


def read_join_file(file: Path) -> JoinFile:
    return read_json(file, JoinFile, FORMAT_VERSION)


def users_join_file(home: ClusterHome, user: str, credential: str) -> bytes:
    return _encode(home, credential, user=user)


def write_invitation(home: ClusterHome, file: Path, overwrite: bool) -> str:
    """Returns the name by which it can be revoked."""
    with _creating(home, file, overwrite) as (caller, hashed):
        request = AddInvitation(f"invitation-{hashed[:6]}", hashed)
        try:
            require_running(home, NAMENODE)
        except NotRunning:
            if home.machine_name is None:
                raise
            # This machine's daemons hand it in when they start.
            replace_file(home.folder / (request.name + INVITED_SUFFIX), hashed.encode())
        else:
            caller.ask(NAMENODE, request)
    return request.name


def write_machines_file(home: ClusterHome, machine: str, file: Path, overwrite: bool) -> None:
    """Revoke another machine's token, and write the file that brings it a new one."""
    with _creating(home, file, overwrite, machine) as (caller, hashed):
        caller.ask(NAMENODE, Reissue("machine", machine, hashed))


def require_administrators_home(home: ClusterHome) -> None:
    if home.machine is None:
        raise BadRequest(
            "this cluster listens on loopback only; stop it, and open it to the network with "
            "`dfs cluster init --advertise ADDRESS`"
        )
    if home.user:
        raise PermissionDenied("permission denied: only the administrator may do this")


@contextmanager
def _creating(
    home: ClusterHome, file: Path, overwrite: bool, machine: str | None = None
) -> Iterator[tuple[Caller, str]]:
    """The block puts the new token's hash in force. It runs only if the file can be written."""
    require_administrators_home(home)
    token = new_credential()
    with creating_whole(file, overwrite) as draft, closing(Caller(home)) as caller:
        os.fchmod(draft.fileno(), 0o600)
        draft.write(_encode(home, token, machine=machine))
        draft.flush()
        yield caller, hash_of(token)
        draft.seek(0)  # The reply may have told of newer addresses.
        draft.truncate(draft.write(_encode(home, token, machine=machine)))


def _encode(
    home: ClusterHome, token: str, user: str | None = None, machine: str | None = None
) -> bytes:
    assert home.machine and home.addresses
    trusted = certificates.certificates_in((home.folder / CERTIFICATE_FILE).read_text())
    if not (anchors := "".join(filter(certificates.is_anchor, trusted))):
        raise BadRequest(
            "this machine has yet to be upgraded; run `dfs cluster up` first, or if it is only a "
            "client, join again with a new invitation"
        )
    content = JoinFile(
        FORMAT_VERSION, home.machine.master, home.machine.port, replace(home.settings, nodes=()),
        token, anchors, home.addresses.read(), user, machine,
    )  # fmt: skip
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"
