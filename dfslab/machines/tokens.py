"""What `dfs machine` does: listing, reissuing and revoking the tokens of machines."""

from contextlib import closing
from pathlib import Path
from typing import Literal

from dfslab.machines.join_file import require_administrators_home, write_machines_file
from dfswire.access.credentials import principal_of
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.errors import BadRequest, NotFound
from dfswire.messages import Message
from dfswire.messages.accounts import (
    FIRST_ACCOUNT,
    SHARED_ACCOUNT,
    AccountRole,
    GetKeyring,
    ListAccounts,
    Reissue,
    RemoveAccount,
)
from dfswire.messages.admin import GetReport
from dfswire.rpc.client import Caller
from dfswire.rpc.identity import Identity
from dfswire.rpc.readiness import require_running

Kind = Literal["machine", "client", "invitation", "shared"]


class TokenStatus(Message, frozen=True):
    """One line of `dfs machine list`."""

    name: str
    kind: Kind
    seat: str | None
    issued: float
    is_own: bool


def list_tokens(home: ClusterHome) -> list[TokenStatus]:
    require_administrators_home(home)
    require_running(home, NAMENODE)
    with closing(Caller(home)) as caller:
        keyring = caller.ask(NAMENODE, GetKeyring(b""))
        nodes = [node.name for node in caller.ask(NAMENODE, GetReport()).nodes]
        machines = caller.ask(NAMENODE, ListAccounts("machine"))
        invitations = caller.ask(NAMENODE, ListAccounts("invitation"))
    own = principal_of(keyring, home.token) if keyring else None
    seats = {seat.machine or FIRST_ACCOUNT: seat.name for seat in home.seats()}
    kinds: dict[str, Kind] = {SHARED_ACCOUNT: "shared"}
    kinds |= dict.fromkeys((FIRST_ACCOUNT, *nodes), "machine")
    kinds |= {each.name: "invitation" for each in invitations}
    return [
        TokenStatus(
            each.name, kinds.get(each.name, "client"), seats.get(each.name), each.issued,
            is_own=own is not None and own.name == each.name,
        )
        for each in (*machines, *invitations)
    ]  # fmt: skip


def reissue_token(home: ClusterHome, name: str, overwrite: bool) -> Path | None:
    """Returns the join file, or None if it was this machine's own token, which needs none."""
    listed = _find(home, name := name.lower())
    if listed and listed.kind in ("invitation", "shared"):
        raise BadRequest(f"{name} can only be revoked; `dfs cluster invite` makes an invitation")
    if listed and listed.is_own:
        with closing(Caller(home)) as caller:
            Identity(caller).replace_token(lambda hashed: Reissue("machine", name, hashed))
        return None
    if "/" in name:
        raise _unknown(name)
    write_machines_file(home, name, file := Path(f"{name}.join"), overwrite)
    return file


def revoke_token(home: ClusterHome, name: str) -> Kind:
    if (listed := _find(home, name)) is None:
        raise _unknown(name)
    role: AccountRole = "invitation" if listed.kind == "invitation" else "machine"
    with closing(Caller(home)) as caller:
        caller.ask(NAMENODE, RemoveAccount(role, listed.name))
    return listed.kind


def _find(home: ClusterHome, name: str) -> TokenStatus | None:
    return next((each for each in list_tokens(home) if each.name.lower() == name.lower()), None)


def _unknown(name: str) -> NotFound:
    return NotFound(f"there is no machine or invitation called {name}; see `dfs machine list`")
