"""Which machine gets a seat among the NameNodes, and how others hear of it. No socket is used."""

import pytest
from msgspec.structs import replace

from dfswire.cluster.addresses import ADDRESSES_FILE, AddressBook
from dfswire.cluster.settings import MACHINE_FILE, Machine
from dfswire.errors import TryAgain
from dfswire.messages.namenodes import FIRST_MACHINE, Addresses, Seat, TakeSeat
from namenode.active import Call
from tests.namenode.members import MemberCluster

PORTS = (9820, 9920)


class Machines(MemberCluster):
    """A cluster that has just been opened to a network. A machine is called as its host is."""

    def __init__(self, folder):
        super().__init__(folder, namenodes=1, nodes="")
        timers = replace(self.settings.timers, dead_s=4, vacant_s=20)
        self.settings = replace(self.settings, namenodes=3, timers=timers)
        self.start("nn1")

    @property
    def roster(self):
        return self.active.raft.log.roster

    def offer(self, machine, host=None, is_new=False):
        """Returns the seat that the machine then has, if any."""
        seats = self.ask(TakeSeat(machine, host or machine, PORTS, is_new)).seats
        return next((seat for seat in seats if seat.machine == machine), None)

    def fill(self):
        self.offer(FIRST_MACHINE, "a")
        for machine in "bc":
            self.start(self.offer(machine, is_new=True).name)
        self.run_until(self.is_whole)


@pytest.fixture
def cluster(tmp_path):
    made = Machines(tmp_path / "home")
    yield made
    made.crash()


def test_the_second_machine_has_no_vote_until_the_third_has_caught_up(cluster):
    cluster.offer(FIRST_MACHINE, "a")
    cluster.start(cluster.offer("b").name)
    assert cluster.offer("c").name == "nn3"
    cluster.run(15)
    assert cluster.offer("d", is_new=True) is None  # However slowly `c` starts.
    assert cluster.members["nn2"].store.image and cluster.roster.voters == ["nn1"]
    cluster.start("nn3")
    cluster.run_until(cluster.is_whole)
    before = cluster.roster
    assert cluster.offer("b").name == "nn2" and cluster.offer("d", is_new=True) is None
    assert cluster.roster == before


def test_no_seat_is_given_before_the_first_machine_has_an_address(cluster):
    """The reply would list the newcomer alone, and no one would find the first machine again."""
    with pytest.raises(TryAgain, match="first machine"):
        cluster.offer("b")


def test_machines_that_ask_at_once_change_one_seat_at_a_time(cluster):
    cluster.offer(FIRST_MACHINE, "a")
    replies = []
    for machine in "bc":
        cluster.active.submit(Call(TakeSeat(machine, machine, PORTS), machine, replies.append))
    cluster.run_until(lambda: len(replies) == 2)
    assert [type(reply) for reply in replies] == [Addresses, TryAgain]


def test_machines_on_one_host_get_their_own_ports(cluster):
    cluster.offer(FIRST_MACHINE, "a")
    assert cluster.offer("b", host="a").port == 9920
    assert cluster.offer("c", host="a") is None


def test_a_reboot_keeps_the_seat_and_a_new_address_keeps_the_vote(cluster):
    cluster.fill()
    cluster.crash("nn3")
    cluster.run(10)
    assert cluster.offer("old-hand") is None
    cluster.start("nn3")
    before = cluster.roster
    cluster.offer("c", host="elsewhere")
    assert cluster.roster.seat("nn3") == replace(before.seat("nn3"), host="elsewhere")
    assert cluster.roster.moves > before.moves


@pytest.mark.parametrize(("is_new", "wait_s"), [(True, 0), (False, 23)])
def test_a_lost_machines_seat_goes_to_one_other(cluster, is_new, wait_s):
    cluster.fill()
    cluster.crash("nn1")
    cluster.run(wait_s)
    assert cluster.offer("d", is_new=is_new).name == "nn1"
    assert cluster.roster.voters == ["nn2", "nn3"]
    assert cluster.offer("e") is None  # The lost one's silence is not held against its heir.
    assert cluster.offer(FIRST_MACHINE, "a") is None
    cluster.folder_of("nn1").rename(cluster.home.folder / "lost")
    cluster.start("nn1")
    cluster.run_until(cluster.is_whole)


def test_no_seat_is_taken_from_one_that_the_majority_needs(cluster):
    """If `b` has lost its log, then with `c` gone there would never be a majority again."""
    cluster.fill()
    cluster.crash("nn3")
    cluster.run(10)
    cluster.crash("nn2")
    cluster.run_until(lambda: cluster.active.raft.followers["nn2"].reply is None)
    cluster.active.submit(Call(TakeSeat("d", "d", PORTS, is_new=True), "", lambda reply: None))
    cluster.work()
    assert cluster.roster.voters == ["nn1", "nn2", "nn3"]


def test_a_newcomer_waits_to_see_whether_a_silent_machine_returns(cluster):
    cluster.fill()
    cluster.crash("nn3")
    cluster.run(1)
    replies = []
    cluster.active.submit(Call(TakeSeat("d", "d", PORTS, is_new=True), "", replies.append))
    cluster.run_until(lambda: replies)
    assert isinstance(replies[0], TryAgain)
    cluster.start("nn3")
    assert cluster.offer("d", is_new=True) is None


def at(version, *hosts):
    seats = (
        Seat(f"nn{n}", host=h, port=9820, machine=h.strip("a")) for n, h in enumerate(hosts, 1)
    )
    return Addresses(tuple(seats), version=version)


def hosts_in(book):
    return [seat.host for seat in book.read().seats]


def test_the_processes_of_a_machine_share_the_newest_addresses(tmp_path):
    (tmp_path / MACHINE_FILE).touch()
    daemon, command = (AddressBook(tmp_path, Machine("a")) for _ in range(2))
    assert hosts_in(daemon) == ["a"]
    command.learn(at((1, 3, 1), "a", "b", "c"))
    daemon.learn(at((1, 2, 9), "a", "b"))  # From a NameNode that is behind.
    assert hosts_in(daemon) == hosts_in(AddressBook(tmp_path, Machine("a"))) == ["a", "b", "c"]
    assert hosts_in(AddressBook(tmp_path, Machine("edited"))) == ["edited", "b", "c"]
    daemon.learn(at((2, 0, 1), "d", "b"))  # After a restore.
    assert hosts_in(command) == ["d", "b"]


@pytest.mark.parametrize("damage", ["removed", "cut short", "a wrong digit"])
def test_a_running_daemon_writes_damaged_addresses_again(tmp_path, damage):
    (tmp_path / MACHINE_FILE).touch()
    daemon, file = AddressBook(tmp_path, Machine("a")), tmp_path / ADDRESSES_FILE
    daemon.learn(at((1, 3, 1), "a", "b", "c"))
    text = file.read_text()
    file.unlink()
    if damage != "removed":
        file.write_text(text[:20] if damage == "cut short" else text.replace("9820", "9821", 1))
    assert AddressBook(tmp_path, Machine("a")).read().seats == (Seat("nn1", host="a", port=9820),)
    daemon.learn(at((1, 3, 1), "a", "b", "c"))
    assert AddressBook(tmp_path, Machine("a")).read() == at((1, 3, 1), "a", "b", "c")
