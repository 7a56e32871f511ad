"""The dashboard in headless Chromium, used as a class would use it."""

import re
from urllib.parse import urlsplit

import pytest

from dfslab.web.auth.link import login_link
from dfswire.messages.accounts import RemoveAccount
from dfswire.text import MIB
from tests.support.browsers import choose_upload, download, headline, open_file, open_view
from tests.support.files import put

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

SCRIPT_NAME = "<script>alert(1)<\\script><img src=x onerror=alert(2)>.html"
SCRIPT = "<script>alert(3)</script>"


def upload(page, name, data):
    open_view(page, "Files")
    choose_upload(page, name, data)
    open_file(page, name)


def test_a_dead_rack_heals_for_replicas_and_degrades_fragments(page, new_cluster):
    cluster = new_cluster(chunk_size=1024, namenodes=1)
    page.goto(login_link(cluster.home))
    expect(headline(page)).to_have_text("Ready for data")
    upload(page, "notes.txt", b"one line of text\n" * 240)
    expect(page.locator(".grid .chip")).to_have_count(4 * 3)
    expect(page.locator(".preview")).to_contain_text("one line of text")

    put(cluster.fs, "/cold", bytes(MIB), chunk_size=MIB)
    open_file(page, "cold")
    expect(page.locator(".grid .chip")).to_have_count(3)
    cluster.fs.set_coding("/cold", wait=True)
    expect(page.locator(".grid .chip.data")).to_have_count(4)
    expect(page.locator(".grid .chip.parity")).to_have_count(2)

    open_file(page, "notes.txt")
    page.get_by_role("link", name="Show on the cluster").click()
    expect(page.locator(".node .chip.good")).to_have_count(4 * 3)
    rack = cluster.fs.chunks("/notes.txt")[0].holders[0].node.rack
    # Moves show only briefly, so the page itself keeps watch for one.
    page.evaluate("""() => new MutationObserver(() => {
        window.sawRepair ||= /cop(y|ies)/.test(document.querySelector(".room + .key")?.textContent)
            && document.querySelector(".traffic .flow") !== null;
    }).observe(document.body, {subtree: true, childList: true, characterData: true})""")
    page.get_by_label(f"Kill {rack}", exact=True).press("Enter")
    expect(page.locator(f"[data-rack={rack}] .node.bad")).to_have_count(2)
    expect(page.locator(f".rack:not([data-rack={rack}]) .chip.good")).to_have_count(4 * 3)
    page.wait_for_function("() => window.sawRepair")
    expect(page.get_by_label(f"Start {rack}", exact=True)).to_be_focused()

    expect(page.locator(".banner")).to_contain_text("Degraded: 1 of 5 chunks")
    open_file(page, "cold")
    expect(page.locator(".room .chip.dead")).to_have_count(2)
    expect(page.locator(".picker .key .chip small")).to_have_text(["D0", "P4"])
    page.keyboard.press("2")
    expect(page.locator(".grid tfoot td")).to_have_text("4/6")
    cluster.fs.remove("/cold", skip_trash=True)
    expect(headline(page)).to_have_text("The data is safe")
    expect(page.locator(".banner")).to_contain_text(f"Dead: rack {rack}.")

    open_file(page, "notes.txt")
    expect(page.locator(".narration")).to_contain_text("was copied to")
    page.keyboard.press("4")
    expect(page.locator(".events .narration")).to_contain_text("was copied to")
    expect(page.locator(".events .narration")).to_contain_text("is dead")
    page.get_by_role("link", name="Show all").click()
    page.get_by_label("Node", exact=True).select_option(f"{rack}n1")
    expect(page.locator(".events .narration")).not_to_contain_text(f"{rack}n2 is dead")
    expect(page.locator(".events .narration")).to_contain_text(f"{rack}n1 is dead")


def test_a_name_and_a_file_like_a_script_stay_text(page, new_cluster):
    """By way of a prefix, as under a proxy."""
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1, namenodes=1)
    prefixed = f"{cluster.home.find('web').url}/user/ada"
    page.goto(cluster.dfs("web", "--no-browser", "--proxy", prefixed).out.strip())
    upload(page, SCRIPT_NAME, SCRIPT.encode())
    expect(page.get_by_role("heading", name=SCRIPT_NAME)).to_be_visible()
    expect(page.locator(".preview")).to_have_text(SCRIPT)
    assert download(page).decode() == SCRIPT
    for view in ("Cluster", "Events"):
        open_view(page, view)
        expect(page.locator(".narration")).to_contain_text(f"/{SCRIPT_NAME} is written")
        expect(page.locator("#app script, #app img")).to_have_count(0)


def test_a_student_sees_their_own_and_another_port_gets_nothing(page, classroom):
    ada, bob = classroom.add_user(), classroom.add_user()
    page.goto(login_link(ada.fs.caller.home))
    expect(page.locator(".subject")).to_have_text(f"Logged in as {ada.name}")
    upload(page, "homework.txt", b"my answers")
    expect(page.locator(".entries")).to_contain_text(f"rw-r--r-- {ada.name}")
    assert ada.fs.listdir() == ["homework.txt"]
    page.evaluate("home => { location.hash = `files?folder=${home}` }", bob.fs.resolve("."))
    expect(page.locator(".problem")).to_contain_text(f"belongs to {bob.name} and has mode 700")
    open_view(page, "Cluster")
    expect(page.locator(".node")).to_have_count(2)
    expect(page.locator(".switches")).to_have_count(0)
    used = ada.fs.quota(".").used
    expect(page.locator(".own")).to_contain_text(f"Space{used.bytes} B")
    expect(page.locator(".own")).to_contain_text(re.compile(r"Slots0 of \d+Queueno task waits"))
    expect(page.locator("[data-namenode=nn1]")).to_contain_text("activeterm")

    # Bob's page, on another port of the host, finds nothing, and sends her to his own login link.
    assert page.context.cookies() == []
    bobs, tab = f"https://{urlsplit(page.url).hostname}:1/", page.context.new_page()
    tab.route(bobs, lambda route: route.fulfill(content_type="text/html", body="bob's"))
    tab.goto(bobs)
    assert tab.evaluate("localStorage.length") == 0
    with tab.expect_event("dialog") as asked:
        tab.evaluate("link => { location = link }", login_link(bob.fs.caller.home))
    assert f"Log in as {bob.name} instead?" in asked.value.message
    asked.value.dismiss()
    expect(tab.locator(".subject")).to_have_text(f"Logged in as {ada.name}")
    tab.close()

    classroom.fs.ask(RemoveAccount("user", ada.name))
    expect(headline(page)).to_have_text("Not logged in")
    expect(page.locator(".node")).to_have_count(0)
