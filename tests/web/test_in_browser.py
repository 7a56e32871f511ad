"""The dashboard in headless Chromium, used as a class would use it."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from dfslab.web.auth.link import login_link
from dfswire.messages.accounts import RemoveAccount
from tests.support.files import put
from tests.support.jobs import write_job

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

SCRIPT_NAME = "<script>alert(1)<\\script><img src=x onerror=alert(2)>.html"
SCRIPT = "<script>alert(3)</script>"


def headline(page):
    return page.locator(".banner strong")


def open_view(page, name):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


def upload(page, name, data):
    open_view(page, "Files")
    page.get_by_label("Upload").set_input_files({"name": name, "mimeType": "", "buffer": data})
    page.locator(".entries a", has_text=name).click()


def test_put_a_file_kill_a_rack_and_see_it_heal(page, new_cluster):
    cluster = new_cluster(chunk_size=1024)
    page.goto(login_link(cluster.home))
    expect(headline(page)).to_have_text("Ready for data")
    upload(page, "notes.txt", b"one line of text\n" * 240)
    expect(page.locator(".grid .chip")).to_have_count(4 * 3)
    expect(page.locator(".preview")).to_contain_text("one line of text")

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
    expect(headline(page)).to_have_text("The data is safe")
    expect(page.locator(".banner")).to_contain_text(f"Dead: rack {rack}.")
    page.wait_for_function("() => window.sawRepair")
    expect(page.get_by_label(f"Start {rack}", exact=True)).to_be_focused()

    page.keyboard.press("2")
    expect(page.locator(".narration")).to_contain_text("was copied to")
    page.keyboard.press("4")
    expect(page.locator(".events .narration")).to_contain_text("was copied to")
    expect(page.locator(".events .narration")).to_contain_text("is dead")
    page.get_by_role("link", name="Show all").click()
    page.get_by_label("Node", exact=True).select_option(f"{rack}n1")
    expect(page.locator(".events .narration")).not_to_contain_text(f"{rack}n2 is dead")
    expect(page.locator(".events .narration")).to_contain_text(f"{rack}n1 is dead")


def test_a_snapshot_can_be_browsed_but_takes_no_upload(page, shared_cluster, fs, folder):
    put(fs, f"{folder}/kept.txt", b"as it was")
    fs.create_snapshot(folder, "monday")
    fs.remove(f"{folder}/kept.txt")
    page.goto(login_link(shared_cluster.home))
    open_view(page, "Files")
    page.evaluate("folder => location.hash = `files?folder=${folder}`", folder)
    expect(page.get_by_label("Upload")).to_have_count(1)
    for name in ".snapshot", "monday", "kept.txt":
        page.locator(".entries a", has_text=name).click()
    expect(page.locator(".preview")).to_contain_text("as it was")
    expect(page.get_by_label("Upload")).to_have_count(0)
    fs.delete_snapshot(folder, "monday")


def test_follow_a_job_and_then_one_that_fails(page, new_cluster, tmp_path):
    cluster, gate = new_cluster(racks=2, nodes_per_rack=1, replication=2), tmp_path / "gate"
    cluster.dfs("put", "-", "/in", stdin=b"a b\n")
    page.goto(login_link(cluster.home))
    open_view(page, "Jobs")
    expect(page.locator(".empty")).to_contain_text("No job has run yet")
    waits = f"""
        def mapper(self, _, line):
            while not os.path.exists({str(gate)!r}):
                time.sleep(0.02)
            self.increment_counter("mine", "lines")
            yield line, 1

        def reducer(self, line, counts):
            yield line, sum(counts)
    """
    with ExitStack() as stack:
        job = stack.enter_context(cluster.dfs.start("run", write_job(tmp_path, waits), "/in"))
        stack.callback(gate.touch)
        expect(page.locator("a.attempt.map.running").first).to_be_visible()
        gate.touch()
        assert job.wait() == 0
    expect(page.locator("a.attempt.reduce.succeeded")).to_have_count(1)
    expect(page.get_by_role("row", name="mine: lines")).to_contain_text("1")
    expect(page.locator(".shuffle")).to_contain_text("from r")

    fails = f"def mapper(self, _, line):\n    print({SCRIPT!r}, file=sys.stderr)\n    yield 1 / 0"
    cluster.dfs("run", write_job(tmp_path, fails), "/in", status=1)
    expect(page.locator(".traceback")).to_contain_text("ZeroDivisionError")
    page.locator("a.attempt.failed").first.press("Enter")
    expect(page.locator(".log")).to_contain_text(SCRIPT)


def test_a_name_and_a_file_like_a_script_stay_text(page, new_cluster):
    """By way of a prefix, as under a proxy."""
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    prefixed = f"{cluster.home.find('web').url}/user/ada"
    page.goto(cluster.dfs("web", "--no-browser", "--proxy", prefixed).out.strip())
    upload(page, SCRIPT_NAME, SCRIPT.encode())
    expect(page.get_by_role("heading", name=SCRIPT_NAME)).to_be_visible()
    expect(page.locator(".preview")).to_have_text(SCRIPT)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == SCRIPT
    for view in ("Cluster", "Events"):
        open_view(page, view)
        expect(page.locator(".narration")).to_contain_text(f"/{SCRIPT_NAME} is written")
        expect(page.locator("#app script, #app img")).to_have_count(0)


def test_lose_and_regain_the_namenode_and_then_everything(page, new_cluster):
    cluster = new_cluster(racks=1, nodes_per_rack=1, replication=1)
    cluster.dfs("put", "-", "/file", stdin=b"text")
    page.goto(login_link(cluster.home))
    active = page.locator("[data-namenode]", has_text="active")
    old = active.get_attribute("data-namenode")
    page.get_by_label(f"Kill {old}").click()
    expect(active).not_to_have_attribute("data-namenode", old)
    page.get_by_label("Kill namenode").click()
    expect(headline(page)).to_have_text("The NameNode is lost")
    page.get_by_label("Start namenode").click()
    expect(headline(page)).to_have_text("The data is safe")
    cluster.down()
    expect(headline(page)).to_have_text("The dashboard has lost the cluster")
    cluster.up()
    expect(headline(page)).to_have_text("The data is safe")
    expect(page.locator(".entries")).to_contain_text("file")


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


def test_a_coded_file_shows_its_fragments_and_what_a_dead_rack_does(page, new_cluster):
    cluster = new_cluster()
    page.goto(login_link(cluster.home))
    upload(page, "cold", bytes(2**20))
    expect(page.locator(".grid .chip")).to_have_count(3)
    cluster.fs.set_coding("/cold", wait=True)
    expect(page.locator(".grid .chip.data")).to_have_count(4)
    expect(page.locator(".grid .chip.parity")).to_have_count(2)
    cluster.kill("r2")
    expect(page.locator(".banner")).to_contain_text("Degraded: 1 of 1 chunk")
    expect(page.locator(".grid tfoot td")).to_have_text("4/6")
    open_view(page, "Cluster")
    expect(page.locator(".room .chip.dead")).to_have_count(2)
