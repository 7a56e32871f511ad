"""Replays in headless Chromium, stepped through as a class would."""

import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

DRILL = """
title = "One node dies"

[cluster]
racks = 2
nodes_per_rack = 2
timers = {heartbeat_s = 0.2, stale_s = 1, dead_s = 2}

[[step]]
put = "/data"
size = "64K"

[[step]]
kill = "r1n1"

[[step]]
expect.dead = "r1n1"
"""


def headline(page):
    return page.locator(".banner strong")


def open_view(page, name):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


def open_replay(page, file):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(file.as_uri())
    expect(page.get_by_label("Time")).to_be_visible()
    assert [url for url in requested if not url.startswith("data:")] == [file.as_uri()]


def test_a_replay_of_a_simulation(page, dfs, tmp_path):
    dfs("sim", "--faults", "rack-loss", "--html", "replay.html")
    open_replay(page, tmp_path / "replay.html")
    expect(page.locator(".node")).to_have_count(6)
    expect(page.locator(".node.bad, .switches")).to_have_count(0)
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".elapsed")).not_to_have_text(re.compile("^0 s"))
    page.get_by_label("Time").press("End")
    expect(page.locator(".node.bad")).to_have_count(2)
    expect(headline(page)).to_have_text("The data is safe")
    open_view(page, "Jobs")
    expect(page.locator("a.attempt").first).to_be_visible()
    page.get_by_label("Time").press("Home")
    expect(page.locator("a.attempt")).to_have_count(0)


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
            _, errors = drill.communicate()
    assert drill.returncode == 0, errors
    page.goto("about:blank")
    open_replay(page, tmp_path / "replay.html")
    page.get_by_label("Time").press("End")
    expect(page.locator("[data-node=r1n1]")).to_contain_text("dead")
    page.locator(".entries a").first.click()
    expect(page.locator(".node .chip").first).to_be_visible()
    expect(page.locator(".mark.bad")).to_have_count(1)
