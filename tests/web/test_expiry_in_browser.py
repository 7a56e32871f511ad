"""A login that runs out while its page is open."""

import time

import pytest

from dfslab.web.auth.link import login_link
from dfslab.web.auth.logins import KEY_LIFE_S, PageKey
from dfswire.access.credentials import hash_of
from dfswire.messages.accounts import GetKeyring
from tests.support.browsers import choose_upload, open_file, open_view
from tests.support.clusters import wait_until
from tests.support.files import put

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

RUN_OUT = "Your login has run out. Run `dfs web` for a new link."


def age_the_login(page, classroom, user, left_s):
    """Give the page the key that it would hold if it had logged in nearly a week ago."""
    keyring = classroom.fs.ask(GetKeyring(b""))
    who = keyring.accounts[hash_of(user.token)]
    key = PageKey.issue(keyring, who, time.time() - KEY_LIFE_S + left_s)
    page.evaluate(
        """key => {
            const item = `minidfs-login ${location.pathname}`;
            localStorage[item] = JSON.stringify({ ...JSON.parse(localStorage[item]), key });
        }""",
        str(key),
    )
    return int(key.expiry)


def test_the_page_says_so_shows_nothing_and_uploads_nothing(page, classroom):
    ada = classroom.add_user()
    put(ada.fs, "diary.txt", b"my own words")
    page.goto(login_link(ada.fs.caller.home))
    open_view(page, "Files")
    open_file(page, "diary.txt")
    expect(page.locator(".preview")).to_contain_text("my own words")
    age_the_login(page, classroom, ada, left_s=600)
    choose_upload(page, "in-time.txt", b"text")
    expect(page.locator(".entries")).to_contain_text("in-time.txt")

    # The page's polls are held up, so that it still offers an upload when the login has run out.
    held = []
    with page.expect_request("**/api/frame?*"):
        page.route("**/api/frame?*", lambda route: held.append(route))
    expiry = age_the_login(page, classroom, ada, left_s=1)
    wait_until(lambda: time.time() > expiry)
    choose_upload(page, "too-late.txt", b"text")
    expect(page.get_by_role("alert")).to_contain_text(RUN_OUT)
    assert ada.fs.listdir() == ["diary.txt", "in-time.txt"]
    page.unroute("**/api/frame?*")

    expect(page.locator(".banner")).to_contain_text(RUN_OUT)
    for view in ("Files", "Cluster", "Jobs", "Events"):
        open_view(page, view)
        expect(page.get_by_role("link", name=view)).to_have_attribute("aria-current", "page")
        expect(page.get_by_role("main")).to_be_empty()
    expect(page.get_by_role("banner")).not_to_contain_text(ada.name)

    page.goto(ada.dfs("web", "--no-browser").out.strip())
    expect(page.get_by_role("banner")).to_contain_text(f"Logged in as {ada.name}")
    open_view(page, "Files")
    expect(page.locator(".entries")).to_contain_text("diary.txt")
