"""The link between racks has one budget, however many use it."""

from dfslab.faults import network
from dfslab.faults.network import FaultyNetwork
from dfslab.faults.state import Switchboard
from dfslab.local.folder import node_layout


def test_senders_queue_for_the_link_and_only_between_racks(tmp_path, monkeypatch):
    waits_s = []
    monkeypatch.setattr(network.time, "monotonic", lambda: 100.0)
    monkeypatch.setattr(network.time, "sleep", waits_s.append)
    Switchboard(tmp_path).limit_uplink(node_layout(3, 2), bytes_per_s=1000)
    for link in [("r1n1", "r2n1"), ("r1n1", "r1n2"), ("client", "r1n1"), ("r3n1", "r1n2")]:
        FaultyNetwork(Switchboard(tmp_path)).cross(link, 500, timeout_s=1)
    assert waits_s == [0.5, 1.0]
    assert network.Uplink(tmp_path).carried_bytes() == 1000
