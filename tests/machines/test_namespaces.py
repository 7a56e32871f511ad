"""A first machine, two racks of two nodes and a client, each with a network stack of its own."""

from collections import Counter
from random import Random

import pytest

from tests.support.clusters import wait_until
from tests.support.jobs import WORD_COUNT, pairs, write_job


@pytest.mark.full
def test_put_run_lose_a_rack_read_and_heal(lab):
    master, client = lab.new_host(), lab.new_host()
    invitation = master.become_master("--listen", "0.0.0.0")
    master("cluster", "up")
    racks = {rack: [lab.new_host(), lab.new_host()] for rack in ("r1", "r2")}
    for rack, hosts in racks.items():
        for host in hosts:
            host("cluster", "join", invitation, "--rack", rack, "--slots", 1)
    client("cluster", "join", invitation)

    def holders():
        [file] = client.json("fsck", "/words")["files"]
        return [sorted(replica["node"] for replica in c["replicas"]) for c in file["chunks"]]

    def is_spread():
        return all(len(nodes) == 3 and nodes[0] < "r2" < nodes[-1] for nodes in holders())

    random = Random(1)
    text = "".join(f"w{random.randrange(20)}\n" for _ in range(100_000))
    client("put", "--chunk-size", "32K", "-", "/words", stdin=text.encode())
    wait_until(is_spread)
    job = client("run", write_job(client.cwd, WORD_COUNT), "/words", "--reducers", 3)
    assert dict(pairs(job.out)) == Counter(text.split())

    lab.cut_off(*racks["r2"])
    assert client("cat", "/words").out == text
    wait_until(lambda: client.states()["r2n1"] == client.states()["r2n2"] == "dead")
    wait_until(lambda: all(nodes == ["r1n1", "r1n2"] for nodes in holders()))
    lab.reconnect()
    wait_until(is_spread)

    # Its lease of an address has run out, and it comes back with another.
    wanderer = racks["r1"][0]
    wanderer("cluster", "down")
    replicas = set(wanderer.home.glob("nodes/*/replicas/*"))
    lab.move(wanderer, "192.0.2.99")
    wanderer("cluster", "up")
    [node] = [n for n in client.json("cluster", "status")["nodes"] if n["name"] == "r1n1"]
    assert (node["url"], node["state"]) == ("https://192.0.2.99:9823", "live")
    assert replicas & set(wanderer.home.glob("nodes/*/replicas/*"))
    assert client.json("fsck", "--verify", "/")["healthy"]

    # Its NameNode has moved with it, and is needed now. The first machine refuses no connection:
    # it is just silent.
    wait_until(lambda: client.roles().get("192.0.2.99"))
    lab.cut_off(master)
    client("put", "-", "/more", stdin=b"a a")
    assert pairs(client("run", write_job(client.cwd, WORD_COUNT), "/more").out) == [("a", 2)]
