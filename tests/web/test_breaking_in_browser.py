"""A real cluster, broken from the page by keyboard. The picture must tell the truth throughout."""

import re

import pytest

from dfslab.web.auth.link import login_link
from tests.support.files import put
from tests.support.jobs import write_job
from tests.web.flaws import FLAWS

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

NO_ACTIVE = "No active NameNode answers at this moment."


def test_break_one_thing_after_another(page, new_cluster, tmp_path):
    cluster = new_cluster(racks=2, nodes_per_rack=2, replication=2)
    put(cluster.fs, "/in", b"a b\n")
    cluster.dfs("run", write_job(tmp_path, "def mapper(self, _, line):\n    yield line, 1"), "/in")
    page.set_viewport_size({"width": 1024, "height": 768})
    page.goto(login_link(cluster.home))
    banner, headline = page.locator(".banner"), page.locator(".banner strong")

    def press(label):
        page.get_by_label(label, exact=True).last.press("Enter")

    expect(headline).to_have_text("The data is safe")
    page.locator(".entries a", has_text="in").first.click()
    for key, drawn in ("2", ".grid .chip"), ("3", "a.attempt"), ("4", ".events li"), ("1", ".node"):
        page.keyboard.press(key)
        expect(page.locator(drawn).first).to_be_visible()
        assert page.evaluate(FLAWS) == []

    # The focus goes into the inspector, outlives a button that is gone, and comes back.
    name = page.locator(".room").get_by_role("link", name="r1n1")
    name.press("Enter")
    expect(page.get_by_role("link", name="Close")).to_be_focused()
    inspector = page.locator(".inspector")
    inspector.get_by_label("Restart r1n1").focus()
    cluster.kill("r1n1")  # As a restart does, but for long enough to be seen.
    expect(inspector.get_by_label("Start r1n1", exact=True)).to_be_visible()
    expect(inspector.get_by_label("Restart r1n1")).to_be_focused()
    inspector.get_by_label("Start r1n1", exact=True).press("Enter")
    expect(inspector.get_by_label("Kill r1n1")).to_be_focused()
    page.get_by_role("link", name="Close").press("Enter")
    expect(name).to_be_focused()

    press("Kill r2")
    expect(banner).to_contain_text("Every copy is on one rack")
    expect(banner).to_have_class(re.compile("warn"))
    expect(page.locator("[data-rack=r2] .count")).to_have_text([re.compile("^had")] * 2)
    page.locator(".room").get_by_role("link", name="r2n1").press("Enter")
    press("Wipe the disk r2n1")
    expect(page.locator("[data-node=r2n1] .holdings")).to_have_text("0 pieceswiped")
    nodes = cluster.dfs.json("cluster", "status")["nodes"]
    counts = {node["name"]: node["replicas"] for node in nodes}
    assert counts["r2n1"] == 0
    expect(page.locator("[data-node=r2n2] .count")).to_contain_text(f"had {counts['r2n2']} piece")
    press("Start r2")
    expect(headline).to_have_text("The data is safe")

    press("Kill scheduler")
    expect(headline).to_have_text("No job can run")
    press("Start scheduler")
    expect(headline).to_have_text("The data is safe")

    members = page.locator("[data-namenode]")
    active = members.filter(has_text="active")
    old, term = active.get_attribute("data-namenode"), term_of(active)
    press(f"Pause {old}")
    expect(headline).to_have_text("No NameNode to spare")
    assert term_of(active) > term
    press(f"Kill {active.get_attribute('data-namenode')}")
    expect(headline).to_have_text("The NameNodes have no majority")
    expect(members.filter(has_text="pre-vote")).to_contain_text(re.compile(r"term \d+, edit \d+"))
    expect(page.locator(".picker .problem")).to_have_text(NO_ACTIVE)
    press(f"Resume {old}")
    expect(active).to_have_count(1)
    press("Kill namenode")
    expect(headline).to_have_text("The NameNode is lost")
    press("Start namenode")
    expect(active).to_have_count(1)

    cluster.down()
    expect(headline).to_have_text("The dashboard has lost the cluster")
    cluster.up()
    expect(headline).to_have_text("The data is safe")
    expect(page.locator(".entries")).to_contain_text("in")


def term_of(member):
    return int(re.search(r"term (\d+)", member.inner_text())[1])
