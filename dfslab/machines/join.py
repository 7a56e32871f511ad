"""Opening a cluster to a network, and bringing other machines into it."""

import json
import re
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from dfslab.local.cluster import LocalCluster
from dfslab.local.folder import (
    check_tls_files_are_ours,
    check_unclaimed,
    claim_folder,
    new_settings,
    rack_named,
)
from dfslab.machines.browsers import browsers_bundle
from dfslab.machines.join_file import FORMAT_VERSION, JoinFile, read_join_file
from dfswire.access.certificates import new_authority
from dfswire.access.credentials import hash_of, new_credential
from dfswire.cluster.addresses import AddressBook
from dfswire.cluster.formats import write_json
from dfswire.cluster.home import (
    MASTERS,
    NAMENODE,
    SETTINGS_FILE,
    TOKEN_FILE,
    ClusterHome,
    check_local_disk,
)
from dfswire.cluster.settings import MACHINE_FILE, Machine
from dfswire.errors import (
    AlreadyExists,
    BadRequest,
    Busy,
    Damaged,
    Incompatible,
    PermissionDenied,
    Unauthorized,
)
from dfswire.messages.accounts import FIRST_ACCOUNT, Enrol
from dfswire.messages.admin import PING
from dfswire.platform.fsync import replace_file
from dfswire.rpc.client import Caller
from dfswire.rpc.identity import Identity
from dfswire.rpc.network import AUTHORITY_FILE, CERTIFICATE_FILE, DOMAIN, trusts_shared_key
from dfswire.rpc.readiness import require_running
from dfswire.topology import RACK_PATTERN

ANOTHER_FOLDER = "set DFS_HOME to a new folder (`export DFS_HOME=~/class`), and join again"


def describe_machine(**fields: object) -> Machine:
    """Checked as the file will be when it is read. None stands for the default."""
    try:
        machine = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Machine)
    except msgspec.ValidationError as error:
        raise BadRequest(f"give a host name or an IPv4 address, with no port ({error})") from None
    if "0.0.0.0" in (machine.master, machine.advertise):
        raise BadRequest("no one can reach 0.0.0.0; advertise a real address, and --listen on it")
    return machine


def open_to_network(folder: Path, machine: Machine) -> None:
    """Make this the first machine of a new cluster with no nodes, or of its stopped local one.

    It keeps one NameNode. The seats of the others wait for other machines.
    """
    _check_can_listen(machine)
    usual, is_new = replace(new_settings(), nodes=()), not (folder / SETTINGS_FILE).exists()
    local = LocalCluster.create(folder, replace(usual, namenodes=1))
    home = local.home
    if home.machine:
        raise AlreadyExists("this cluster is on a network already; edit this file", _file(home))
    if not home.is_down():
        raise Busy("the cluster is running; run `dfs cluster down` first")
    check_tls_files_are_ours(home)
    wanted = usual.namenodes if is_new else home.settings.namenodes
    if home.settings.namenodes > 1:  # Any of them may be behind, so they must meet to part.
        try:
            local.up(namenodes=1)
        finally:
            local.down()
    write_json(folder / SETTINGS_FILE, replace(local.home.settings, namenodes=wanted))
    replace_file(folder / AUTHORITY_FILE, new_authority(home.settings.cluster_id, DOMAIN).encode())
    _write_machine(folder, machine)
    home = ClusterHome(folder)
    browsers_bundle(home, home.host(), time.time())  # Now, so that every join file has its anchor.
    with closing(Caller(home)) as caller:
        Identity(caller).mend()


def join(folder: Path, file: Path, rack: str | None, **options: object) -> str | None:
    """Set this machine up as a client and, given a rack, as a node. Returns the node's name.

    Joining again gives the same node, so a container can do it at each start. A node then learns
    only the NameNodes' newer addresses from an invitation, so none brings a revoked one back.
    """
    given = read_join_file(file)
    machine = describe_machine(master=given.master, port=given.port, user=given.user, **options)
    if rack is not None:
        if given.user:
            raise BadRequest(
                f"{given.user}'s file makes only a client; leave out --rack", str(file)
            )
        rack = rack_named(rack)
        seats = given.addresses.seats if given.addresses else ()
        _check_can_listen(machine, *(seat.host for seat in seats))
        check_local_disk(folder)
    home = ClusterHome(folder) if (folder / SETTINGS_FILE).exists() else None
    _check_fits(folder, home, given)
    if home is None or home.machine_name is None:
        _join_as_client(folder, home, given, machine)
    elif given.machine and given.token != home.token:
        _take_token(home, given, machine)
    local = LocalCluster(folder)
    if local.home.addresses and given.addresses:
        local.home.addresses.learn(given.addresses)
    if (nodes := local.home.settings.nodes) and (rack or given.machine):
        if rack not in (None, nodes[0].rack):
            raise AlreadyExists(f"this machine is {nodes[0].name} already, on {nodes[0].rack}")
        return nodes[0].name
    if rack is None:
        return None
    if local.home.machine_name is None:
        _write_machine(folder, machine)
    elif own := local.home.machine:  # `init` wrote the file, when there was no node to describe.
        node_port = machine.node_port or own.node_port
        _write_machine(folder, replace(own, slots=machine.slots, node_port=node_port))
    return LocalCluster(folder).enrol_node(rack)


def _check_fits(folder: Path, home: ClusterHome | None, given: JoinFile) -> None:
    """No join file takes the place of another cluster, or of someone else's token."""
    name = given.machine or ""
    runs_daemons = name == FIRST_ACCOUNT or re.fullmatch(rf"{RACK_PATTERN}n\d+", name)
    own_name = (
        None if home is None or home.machine_name is None else home.machine_name or FIRST_ACCOUNT
    )
    problem = None
    if home is None:
        check_unclaimed(folder)
    elif home.machine is None:
        problem = "this holds a local cluster of your own"
    elif home.settings.cluster_id != given.settings.cluster_id:
        problem = "this belongs to another cluster"
    # Once there are users, a client that is still on the shared token has nothing to lose.
    elif home.user != given.user and (own_name or not _is_from_before_upgrade(home)):
        problem = f"this is set up for {home.user or 'the administrator'}"
    if problem:
        raise AlreadyExists(f"{problem}, and is left untouched; {ANOTHER_FOLDER}", str(folder))
    if name and (runs_daemons or own_name) and name != own_name:
        raise BadRequest(
            f"this file is for the machine {name}; join with it in that one's DFS_HOME"
        )


def _is_from_before_upgrade(home: ClusterHome) -> bool:
    with suppress(Damaged):
        return trusts_shared_key(home.folder)
    return False


def _join_as_client(
    folder: Path, home: ClusterHome | None, given: JoinFile, machine: Machine
) -> None:
    if given.format < FORMAT_VERSION:
        raise Incompatible(
            "this invitation is from an older minidfs; make a new one with `dfs cluster invite`"
        )
    token = given.token
    with _trying(given, machine) as caller:
        if given.user or given.machine:
            caller.ask(NAMENODE, PING)
        elif home and not _is_from_before_upgrade(home) and _is_accepted(caller, home.token):
            token = home.token
        else:
            host = (
                re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname().split(".")[0]).strip("-").lower()
            )
            caller.ask(NAMENODE, Enrol(hash_of(token := new_credential()), host[:40] or "client"))
        assert caller.home.addresses
        given = replace(given, token=token, addresses=caller.home.addresses.read())
    if home is None:
        claim_folder(folder)
    _lay_out(folder, given, machine)


def _take_token(home: ClusterHome, given: JoinFile, machine: Machine) -> None:
    """For a machine with daemons, whose token was reissued. Its seat went with the old one."""
    with _trying(given, machine) as caller:
        caller.ask(NAMENODE, PING)
    LocalCluster(home.folder).kill(*(name for kind in MASTERS for name in home.names_here(kind)))
    with closing(Caller(home)) as caller:
        Identity(caller).take_token(given.token, given.certificate)


def _is_accepted(caller: Caller, token: str) -> bool:
    with suppress(Unauthorized):
        caller.acting_with(token).ask(NAMENODE, PING)
        return True
    return False


@contextmanager
def _trying(given: JoinFile, machine: Machine) -> Iterator[Caller]:
    """Call the cluster from a scratch folder, so that a join which fails leaves nothing behind."""
    with TemporaryDirectory(prefix="minidfs-") as trial:
        _lay_out(Path(trial), given, machine)
        with suppress(PermissionDenied):  # An invitation may ask nothing, but it has been answered.
            require_running(ClusterHome(trial), NAMENODE)
        with closing(Caller(ClusterHome(trial))) as caller:
            yield caller


def _lay_out(folder: Path, given: JoinFile, machine: Machine) -> None:
    replace_file(folder / TOKEN_FILE, given.token.encode() + b"\n")
    _write_machine(folder, machine)
    replace_file(folder / CERTIFICATE_FILE, given.certificate.encode())
    if given.addresses:
        AddressBook(folder, machine).learn(given.addresses)
    # With `namenodes` at 1, a NameNode here would take itself for the only one, and copy no other.
    write_json(folder / SETTINGS_FILE, replace(given.settings, namenodes=3))


def _write_machine(folder: Path, machine: Machine) -> None:
    # These strings, numbers, booleans and lists are spelled alike in JSON and TOML.
    fields = msgspec.structs.asdict(machine).items()
    spelled = partial(json.dumps, ensure_ascii=False)
    lines = [f"{name} = {spelled(value)}\n" for name, value in fields if value is not None]
    replace_file(folder / MACHINE_FILE, "".join(lines).encode())


def _check_can_listen(machine: Machine, *others: str) -> None:
    host = machine.listen or machine.advertised_host(*others)
    with socket.socket() as probe:
        try:
            probe.bind((host, 0))
        except OSError as error:
            raise BadRequest(
                f"cannot listen on {host} ({error.strerror}); if that is not this machine's own "
                "address, as behind NAT, say where to listen with --listen"
            ) from None


def _file(home: ClusterHome) -> str:
    return str(home.folder / MACHINE_FILE)
