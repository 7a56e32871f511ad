"""Replays in headless Chromium, stepped through as a class would."""

import re
from itertools import pairwise

import pytest

from dfslab.sim.scenario import Scenario
from dfslab.web.replay.simulation import simulate_onto
from tests.support.browsers import headline, open_view

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

LONG = "<b>Long</b> words are never cut off, however many of them a teacher may write. " * 4
DRILL = f"""
title = "One node dies"
lesson = "{LONG * 3}"

[cluster]
racks = 2
nodes_per_rack = 2
timers = {{heartbeat_s = 0.2, stale_s = 1, dead_s = 2}}

[[step]]
say = "Here is a file."
put = "/data"
size = "64K"

[[step]]
show = "/data"

[[step]]
say = "{LONG}"
kill = "r1n1"

[[step]]
expect.intact = "/data"

[[step]]
expect.dead = "r1n1"
"""


def button(page, name):
    return page.locator("footer.replay").get_by_role("button", name=re.compile(name))


def open_replay(page, file, address=""):
    requested = []
    page.set_viewport_size({"width": 1024, "height": 768})
    page.on("request", lambda request: requested.append(request.url))
    page.goto(file.as_uri() + address)
    expect(page.get_by_label("Time", exact=True)).to_be_visible()
    assert [url for url in requested if not url.startswith("data:")] == [file.as_uri()]


def expect_step(page, number):
    expect(page.locator(".elapsed")).to_contain_text(f"Step {number} of")
    assert re.search(rf"\bstep={number}\b", page.url)


def test_steps_are_reached_by_button_key_mark_slider_and_address(page, rack_loss):
    open_replay(page, rack_loss, "#?step=2")
    expect(page.locator(".caption")).to_contain_text("a fire destroys rack")
    expect(page.locator(".node .chip").first).to_be_visible()
    expect(page.locator(".switches")).to_have_count(0)
    button(page, "^Next").click()
    expect_step(page, 3)
    page.keyboard.press("ArrowLeft")
    expect_step(page, 2)
    button(page, "^Previous").click()
    expect_step(page, 1)
    button(page, "No violation").press("Enter")
    expect(page.locator(".caption.good")).to_contain_text("No violation")
    expect(headline(page)).to_have_text("The data is safe")
    expect(page.locator(".node.bad")).to_have_count(2)

    # A view of one's own outlasts a reload and the slider, but not Next.
    open_view(page, "Jobs")
    page.reload()
    expect(page.locator(".caption")).to_contain_text("No violation")
    expect(page.locator("a.attempt").first).to_be_visible()
    page.get_by_label("Time", exact=True).press("Home")
    expect(page.locator(".empty")).to_contain_text("No job")
    expect_step(page, 1)
    page.keyboard.press("ArrowRight")
    expect_step(page, 2)
    expect(page.locator(".node")).to_have_count(6)


def test_play_dwells_on_each_caption_and_shows_what_is_between(page, rack_loss):
    page.clock.install()
    open_replay(page, rack_loss)
    page.evaluate("""() => {
        const text = (selector) => document.querySelector(selector).textContent;
        window.seen = [];
        new MutationObserver(() => seen.push([Date.now(), text(".caption"), text("footer time")]))
            .observe(document.querySelector("footer.replay"), {subtree: true, characterData: true});
    }""")
    button(page, "^Play").click()
    page.clock.run_for(90_000)
    expect(page.locator(".caption")).to_contain_text("No violation")
    expect(button(page, "^Play")).to_be_visible()
    seen = page.evaluate("seen")
    captions = list(dict.fromkeys(caption for _, caption, _ in seen))
    assert len(captions) == page.locator(".mark").count() < len({time for *_, time in seen}) / 2
    for caption in captions[:-1]:
        first = next(n for n, each in enumerate(seen) if each[1] == caption)
        moved_ms = next(at_ms for at_ms, *shown in seen[first:] if shown != seen[first][1:])
        assert moved_ms - seen[first][0] > 300 * len(caption.split())


def test_a_simulation_that_loses_data_shows_the_loss(page, tmp_path):
    scenario = Scenario(1, chunks=100, faults="rack-loss", racks=2, without="rack-awareness")
    outcome = simulate_onto(tmp_path / "r.html", scenario)
    open_replay(page, tmp_path / "r.html")
    page.get_by_label("Time", exact=True).press("End")
    expect(page.locator(".banner.bad strong")).to_have_text("Data lost")
    expect(page.locator(".caption.bad")).to_contain_text(outcome.violation.text)
    open_view(page, "Files")
    expect(page.locator(".grid tfoot td", has_text="0").first).to_be_visible()


def test_a_drill_is_watched_live_and_then_replayed(page, dfs, tmp_path):
    (tmp_path / "drill.toml").write_text(DRILL)
    with dfs.start("drill", "run", "drill.toml", "--web", "--html", "replay.html") as drill:
        try:
            link = next(line for line in drill.stdout if b"/login?code=" in line)
            page.goto(link.decode().strip())
            expect(headline(page)).to_have_text("Ready for data")
            drill.stdin.write(b"\n")
            drill.stdin.flush()
            expect(page.locator("[data-node=r1n1]")).to_contain_text("dead")
        finally:
            printed, errors = drill.communicate()
    assert drill.returncode == 0, errors
    page.goto("about:blank")
    open_replay(page, tmp_path / "replay.html")
    caption, victim = page.locator(".caption"), page.locator(".node[data-node=r1n1]")

    def go_to(words):
        button(page, words).click()
        expect(caption).to_contain_text(words)
        assert caption.evaluate("e => e.scrollHeight <= e.clientHeight + 1")
        expect(page.locator("footer.replay")).to_be_in_viewport(ratio=0.99)
        return page.locator("footer.replay").bounding_box()["height"]

    # These all fall within a moment, and each has a picture and a mark of its own.
    height = go_to("Here is a file.")
    expect(page.locator(".node .chip")).to_have_count(3)
    go_to("where the chunks of")
    expect(page.locator(".grid .chip")).to_have_count(3)
    page.keyboard.press("ArrowRight")
    expect(caption).to_contain_text(LONG.strip())
    expect(victim).not_to_have_class(re.compile("halted"))
    assert page.locator("footer.replay").bounding_box()["height"] == pytest.approx(height, abs=1)
    go_to("kill -9 r1n1")
    expect(victim).to_have_class(re.compile("halted"))
    marks = [mark.bounding_box() for mark in page.locator(".mark").all()]
    assert all(right["x"] - left["x"] >= left["width"] - 1 > 20 for left, right in pairwise(marks))

    go_to("has given up r1n1")
    expect(victim).to_contain_text("dead")
    page.keyboard.press("4")
    page.get_by_role("link", name="Show all").click()
    page.get_by_label("Node", exact=True).select_option("r1n1")
    expect(page.locator(".events .narration")).to_contain_text(re.compile("r1n1 is dead.*kill -9"))
    expect(page.locator(".events .narration")).not_to_contain_text("reads back")
    go_to("The lesson:")
    button(page, "^Next").click()
    expect(caption).to_have_text(" ".join(printed.decode().partition("Verdict:")[1:]))
    expect(button(page, "^Next")).to_be_disabled()
