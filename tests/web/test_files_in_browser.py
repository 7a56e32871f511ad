"""The Files view in headless Chromium: what it keeps, what it moves, and what it advises."""

import re
import shlex
from urllib.parse import urlencode

import pytest

from dfslab.faults.by_hand import rot_chunk
from dfslab.web.auth.link import login_link
from dfswire.text import MIB
from tests.support.classroom import running_classroom
from tests.support.files import put, read

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full


def open_files(page, home, **choices):
    page.goto(login_link(home))
    expect(page.locator("main > *")).to_be_visible()
    page.evaluate("query => { location.hash = `files?${query}` }", urlencode(choices))


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def download(page, just_after_the_check=None):
    """The page first checks that the file can be read, and then asks for a code."""
    if harm := just_after_the_check:
        page.route("**/api/download-code?*", lambda route: (harm(), route.continue_()), times=1)
    page.get_by_role("button", name="Download", exact=True).click()


def follow_advice(page, dfs):
    """Runs the one command that the banner names."""
    expect(page.locator(".banner")).to_contain_text("has lost the cluster")
    [command] = re.findall("“dfs (.*?)”", page.locator(".banner").inner_text())
    return dfs.start(*shlex.split(command), "--no-browser").communicate()[1].decode()


def test_the_page_follows_a_file_that_changes(page, shared_cluster, fs, folder):
    path = put(fs, f"{folder}/file", b"old " * 256 * 65, chunk_size=1024, replication=1)
    open_files(page, shared_cluster.home, folder=folder, file=path)
    for step, first in ("Next", 65), ("Previous", 1), ("Next", 65):
        link(page, f"{step} chunks").click()
        expect(page.get_by_role("heading", name=f"The story of chunk {first}")).to_be_visible()
    preview = page.locator(".preview")
    for data, mode, shown in (b"new", "wb", "new"), (b"wen", "wb", "wen"), (b"d", "ab", "wend"):
        put(fs, path, data, mode)
        expect(preview).to_have_text(shown)
    expect(page.get_by_role("heading", name="The story of chunk 1")).to_be_visible()
    fs.remove(path)
    expect(page.locator(".problem")).to_contain_text("no such file")
    put(fs, path, b"anew")
    expect(preview).to_have_text("anew")

    def as_bob(route):
        route.fulfill(json=route.fetch().json() | {"account": "bob"})

    with page.expect_request("**/api/preview?*"):  # Another login gets nothing that was kept.
        page.route("**/api/frame?*", as_bob, times=1)


def test_an_upload_goes_on_past_a_file_that_exists(page, shared_cluster, fs, folder):
    put(fs, f"{folder}/b", b"old")
    open_files(page, shared_cluster.home, folder=folder)
    expect(page.locator(".entries a")).to_have_count(1)
    held = []
    page.route(re.compile(r"api/content\?path=.*%2Fc&"), lambda route: held.append(route))
    chosen = [{"name": name, "mimeType": "", "buffer": b"new"} for name in "abcd"]
    page.get_by_label("Upload").set_input_files(chosen)
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("Uploading c, 3 of 4…0 B of 3 B")
    while not held:
        page.evaluate("0")
    held[0].continue_()
    expect(alert).to_contain_text("Uploaded 3 of 4 files. Not uploaded: b: this already exists")
    assert [read(fs, f"{folder}/{name}") for name in "abcd"] == [b"new", b"old", b"new", b"new"]


def test_failed_downloads_and_then_a_lost_dashboard(page, new_cluster):
    cluster = new_cluster(racks=2, nodes_per_rack=1, replication=1, namenodes=1)
    fs, alert, begun = cluster.fs, page.get_by_role("alert"), []
    page.on("download", lambda each: begun.append(each))
    put(fs, "/rotten", bytes(3 * MIB), chunk_size=MIB)
    open_files(page, cluster.home, file="/rotten")
    expect(page.locator(".preview")).to_be_visible()
    download(page, just_after_the_check=lambda: rot_chunk(cluster, fs, "/rotten", 3, 1, True))
    expect(alert).to_contain_text("rotten was not downloaded: ")
    assert begun[0].suggested_filename == "rotten" and begun[0].failure()
    page.get_by_role("button", name="Dismiss").click()

    put(fs, "/gone", b"text")
    link(page, "gone 4 B").click()
    expect(page.locator(".preview")).to_have_text("text")
    download(page, just_after_the_check=lambda: fs.remove("/gone"))
    expect(alert).to_contain_text("gone was not downloaded: no such file")
    assert begun[1].failure() and begun[1].suggested_filename != "gone"

    put(fs, "/gone", b"back")
    expect(page.locator(".preview")).to_have_text("back")
    victim = fs.chunks("/gone")[0].holders[0].node
    cluster.kill(victim.rack)
    expect(page.locator(".protection")).to_contain_text("No good copy is in reach")
    expect(page.locator(".problem")).to_have_text("/gone: no good copy of chunk 1 is in reach")
    download(page)
    expect(alert).to_have_text("gone was not downloaded: no good copy of chunk 1 is in reach")
    assert len(begun) == 2

    cluster.kill("web")
    expect(page.locator("main.old .entries")).to_contain_text("rotten")
    follow_advice(page, cluster.dfs)
    expect(page.locator(".banner")).to_contain_text("Some data cannot be read")
    cluster.pause("web")
    assert "/login?code=" in cluster.dfs("web", "--no-browser").out
    assert not cluster.process(victim.name)


def test_a_student_is_refused_a_download_and_told_who_starts_the_dashboard(page, tmp_path):
    with running_classroom(tmp_path, racks=()) as room:
        ada = room.add_user()
        put(room.fs, "/tmp/marks", b"")
        open_files(page, ada.fs.caller.home, folder=ada.fs.resolve("."), file="/tmp/marks")
        expect(page.locator(".folder-quota")).to_contain_text("0 B of 10 GiB")
        download(page, lambda: room.fs.set_attributes("/tmp/marks", mode=0o600))
        expect(page.get_by_role("alert")).to_contain_text("not downloaded: permission denied")

        room.cluster.kill("scheduler", "web")
        refusal = follow_advice(page, ada.dfs)
        assert f"starts it with `dfs web` on {room.cluster.home.host()}" in refusal
        follow_advice(page, room.dfs)
        expect(page.locator("main.old")).to_have_count(0)
        assert not room.cluster.process("scheduler")


def test_search_pages_and_the_keyboard(page, shared_cluster, fs, folder):
    for number in range(101):
        fs.mkdir(f"{folder}/{number:03}")
    put(fs, f"{folder}/notes", b"text")
    page.goto(login_link(shared_cluster.home))
    expect(page.locator(".entries")).to_be_visible()
    picker = page.locator(".picker :focus")
    page.keyboard.press("Tab")
    if "Light up a file" not in page.locator(":focus").inner_text():
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(picker).to_have_count(1)

    page.evaluate("folder => { location.hash = `files?folder=${folder}` }", folder)
    first, search = page.locator(".entries a").first, page.get_by_role("searchbox")
    expect(first).to_have_text("000/")
    for step, name in ("Next", "100/"), ("Previous", "000/"):
        link(page, f"{step} page").press("Enter")
        expect(first).to_have_text(name)
        expect(page.locator("aside :focus")).to_have_count(1)
    page.locator(".masthead button").press("/")
    expect(search).to_be_focused()
    page.keyboard.type("notes\n")
    expect(page.locator(".entries a")).to_have_text(["notes4 B"])
    first.press("Enter")
    expect(page.locator(".preview")).to_be_visible()
    page.keyboard.press("/")
    expect(page.locator(".stack :focus")).to_have_count(1)
    link(page, "Close").press("Enter")
    expect(page.locator(".preview")).to_have_count(0)
    expect(first).to_be_focused()
    link(page, "Previous page").click()
    expect(first).to_have_text("001/")


def test_from_a_folder_to_its_snapshot_and_back_to_today(page, shared_cluster, fs, folder):
    put(fs, f"{folder}/birds", b"wren")
    fs.create_snapshot(folder, "monday")
    put(fs, f"{folder}/birds", b"robin")
    fs.set_quota(folder, names=10)
    open_files(page, shared_cluster.home, folder=folder)
    expect(page.locator(".folder-quota")).to_contain_text("of 10 names")
    expect(page.locator(".snapshots tbody tr")).to_have_text(re.compile(r"monday\d{4}-\d\d-\d\d"))
    expect(page.get_by_label("Upload")).to_have_count(1)
    link(page, ".snapshot/").click()
    link(page, "monday/").click()
    expect(page.locator(".changes tbody td")).to_have_text(["modified", "birds", "content"])
    link(page, "birds 4 B").click()
    expect(page.locator(".preview")).to_have_text("wren")
    expect(page.locator(".origin")).to_contain_text(f"In the snapshot monday of {folder}")
    expect(page.get_by_label("Upload")).to_have_count(0)
    link(page, "Today's version").click()
    expect(page.locator(".preview")).to_have_text("robin")
    link(page, "Close").click()
    link(page, "monday").click()
    expect(page.locator(".changes")).to_be_visible()
    fs.delete_snapshot(folder, "monday")


def test_64_coded_chunks_on_30_nodes_fit_a_projector(page, shared_cluster, fs, folder):
    """The answers of a small cluster are stretched to that size on their way to the page."""
    names = [f"r{rack}n{node}" for rack in range(1, 4) for node in range(1, 11)]

    def stretch_frame(route):
        update = route.fetch().json()
        node = update["frame"]["nodes"][0]
        update["frame"]["nodes"] = [node | {"name": name, "rack": name[:2]} for name in names]
        route.fulfill(json=update)

    def stretch_file(route):
        file = route.fetch().json()
        file["protection"]["scheme"] *= 4
        file["chunks"] = [
            file["chunks"][0]
            | {"offset": place, "holders": {}, "good": "6/6", "fragments": fragments(place)}
            for place in range(64)
        ]
        route.fulfill(json=file)

    def fragments(place):
        return [
            {"node": names[(place + 5 * index) % 30], "label": f"{kind}{index}", "state": "good"}
            for index, kind in enumerate("DDDDPP")
        ]

    page.set_viewport_size({"width": 1024, "height": 768})
    page.route("**/api/frame?*", stretch_frame)
    page.route("**/api/file?*", stretch_file)
    open_files(page, shared_cluster.home, folder=folder, file=put(fs, f"{folder}/wide", b"text"))
    expect(page.locator(".grid .chip")).to_have_count(64 * 6)
    expect(page.locator(".grid tbody tr")).to_have_count(30)
    expect(page.locator(".grid")).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("Choose a chunk for its story")).to_be_in_viewport(ratio=1)
    sizes = page.locator(".grid, .grid *").evaluate_all(
        "all => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    )
    assert min(sizes) >= 12
    page.locator(".grid tbody tr").last.locator("td").last.click()
    expect(page.get_by_role("heading", name="The story of chunk 64")).to_be_in_viewport()
    page.unroute_all(behavior="ignoreErrors")
