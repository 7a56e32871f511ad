"""The Events view in Chromium, held against `dfs explain`."""

import re
from contextlib import contextmanager

import pytest

from dfslab.local.cluster import temporary_cluster
from dfslab.local.folder import new_settings
from dfslab.web.auth.link import login_link
from dfslab.web.views.stories import PAGE_LINES
from mrclient import connect
from tests.support.clusters import QUICK, Command, wait_until
from tests.support.files import put
from tests.support.jobs import WORD_COUNT, write_job

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

CHUNKS = 90


@pytest.fixture(scope="module")
def healed(tmp_path_factory):
    """A cluster that has run a job, and has made good the death of r1n1."""
    settings = new_settings(racks=2, nodes_per_rack=2, timers=QUICK, chunk_size=1024)
    with temporary_cluster(settings) as cluster, connect(cluster.home.folder) as fs:
        cluster.dfs = Command(cluster.home.folder, folder := tmp_path_factory.mktemp("events"))
        cluster.dfs("run", write_job(folder, WORD_COUNT), stdin=b"a b\n")
        put(fs, "/f", bytes(1024 * CHUNKS))
        cluster.kill("r1n1")

        def has_healed():
            holders = [[holder.state for holder in chunk.holders] for chunk in fs.chunks("/f")]
            return any("dead" in each for each in holders) and all(
                each.count("good") == 3 for each in holders
            )

        wait_until(has_healed)
        yield cluster


@pytest.fixture
def events(page, healed):
    page.goto(login_link(healed.home))
    page.get_by_role("link", name="Events", exact=True).click()
    return page


def all_lines(page):
    """Oldest first, from each page in turn."""
    lines = []
    while True:
        expect(page.locator("nav.pages")).to_contain_text("newest first")
        shown = page.locator(".narration .words").all_text_contents()
        assert len(shown) <= PAGE_LINES
        lines += shown
        if not (earlier := page.locator("nav.pages a", has_text="Earlier")).count():
            return lines[::-1]
        with redrawn(page):
            earlier.click()


@contextmanager
def redrawn(page):
    """Waits until the page is drawn for a new address, and the list that was there has gone."""
    tab = page.get_by_role("link", name="Events", exact=True)
    before = tab.get_attribute("href")
    yield
    expect(tab).not_to_have_attribute("href", before)


def pick(page, label, value):
    with redrawn(page):
        page.get_by_label(label, exact=True).select_option(value)


def show_all(page):
    with redrawn(page):
        page.get_by_role("link", name="Show all").click()


def texts(entries):
    return [entry["text"] for entry in entries]


def test_each_list_is_what_explain_tells_also_after_web_restarts(events, healed):
    active = healed.active()
    of_file, of_node, of_namenode, of_job = healed.dfs.json("explain", "/f", "r1n1", active, "last")
    pick(events, "File", "/f")
    lines = all_lines(events)
    explained = [text for part in (of_file, *of_file["chunks"]) for text in texts(part["events"])]
    assert len(lines) > 2 * PAGE_LINES and sorted(lines) == sorted(set(explained))
    death = lines.index("r1n1 is dead: no heartbeat for 2 s")
    copies = [line for line in lines if "was copied to" in line]
    assert copies and lines.index(copies[0]) > death

    healed.kill("web")
    healed.start("web")
    for label, value, story in ("Node", "r1n1", of_node), ("NameNode", active, of_namenode):
        show_all(events)
        pick(events, label, value)
        assert all_lines(events) == texts(story["events"])
    assert set(copies) < set(texts(of_node["events"]))

    show_all(events)
    pick(events, "Job", of_job["job"])
    lines = all_lines(events)
    for each in of_job["attempts"]:
        assert f"{each['attempt']} starts on {each['node']}: {each['why_here']}" in lines
        assert f"{each['attempt']} succeeded on {each['node']}" in lines


def test_a_chunk_is_picked_from_a_line_and_back_restores_the_filters(events):
    def expect_chosen(**values):
        for label, value in values.items():
            expect(events.get_by_label(label, exact=True)).to_have_value(value)

    pick(events, "File", "/f")
    pick(events, "Chunk", str(1024 * (CHUNKS - 1)))
    names = events.locator(".narration a")
    expect(names.first).to_be_visible()
    assert set(names.all_text_contents()) == {f"chunk {CHUNKS} of /f"}
    show_all(events)
    expect_chosen(File="")
    events.go_back()
    expect_chosen(File="/f", Chunk=str(1024 * (CHUNKS - 1)))
    events.go_back()
    expect_chosen(File="/f", Chunk="")
    events.go_back()
    expect_chosen(File="")
    events.go_forward()
    expect_chosen(File="/f", Chunk="")

    pick(events, "Node", "r1n1")
    number = int((name := names.first.text_content()).split()[1])
    events.get_by_role("link", name=name, exact=True).first.click()
    expect_chosen(File="/f", Chunk=str(1024 * (number - 1)), Node="")
    expect(events.locator(".narration")).to_contain_text("r1n1 is dead")
    events.get_by_role("link", name="Files", exact=True).click()
    expect(events.locator(".grid th.chosen a")).to_have_accessible_name(f"Chunk {number}")


def test_a_replay_keeps_cause_with_effect_too(page, rack_loss):
    page.goto(rack_loss.as_uri())
    page.get_by_label("Time", exact=True).press("End")
    dead = page.locator(".node.bad").first.get_attribute("data-node")
    page.get_by_role("link", name="Events", exact=True).click()
    show_all(page)
    pick(page, "Node", dead)
    with redrawn(page):
        page.locator(".narration li", has_text="was copied to").get_by_role("link").first.click()
    story = re.compile(f"was copied to.*{dead} is dead.*a fire destroys")
    expect(page.locator(".narration")).to_contain_text(story)
    assert len(set(page.locator(".narration .id").all_text_contents())) == 1
    page.get_by_label("Time", exact=True).press("Home")
    expect(page.get_by_text("was copied to")).to_have_count(0)
