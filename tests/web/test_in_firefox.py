"""The dashboard and a replay in stock Firefox. Each test leaves screenshots in its `tmp_path`."""

import pytest

from dfslab.web.auth.link import login_link
from tests.support.browsers import installed
from tests.support.clusters import wait_until
from tests.support.firefox import running_firefox
from tests.support.jobs import WORD_COUNT, write_job

pytestmark = pytest.mark.full

MAIN, HEADLINE = "//main", "//*[contains(@class, 'banner')]//*[@role='status']"
TIME = "//input[@aria-label='Time']"
END_KEY = "\ue010"
TEXT = "one line of text\n" * 240


@pytest.fixture(scope="module")
def shared_firefox(tmp_path_factory):
    with running_firefox(installed("firefox-esr"), tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture
def firefox(shared_firefox):
    yield shared_firefox
    errors = shared_firefox.take_errors()
    shared_firefox.goto("about:blank")
    shared_firefox.take_errors()  # Those of a page whose cluster has gone.
    assert errors == []


def button(words):
    return f"//button[normalize-space()='{words}']"


def see_views(firefox, folder, **text_in):
    for view, text in text_in.items():
        firefox.click(f"//nav[@aria-label='Views']/a[contains(., '{view}')]")
        firefox.await_text("//nav[@aria-label='Views']/a[@aria-current]", view)
        firefox.await_text(MAIN, text)
        firefox.screenshot(folder / f"{view}.png")


def test_a_script_error_is_noticed(firefox, tmp_path):
    (page := tmp_path / "faulty.html").write_text("""<!doctype html><meta charset=utf-8>
        <script type=module>thrown()</script>
        <script type=module>Promise.reject(new Error("rejected"))</script>""")
    firefox.goto(page.as_uri())
    errors = []

    def are_all_told():
        errors.extend(firefox.take_errors())
        return "thrown" in str(errors) and "rejected" in str(errors)

    wait_until(are_all_told)


def test_the_live_page(firefox, shared_cluster, dfs, fs, folder, tmp_path):
    firefox.goto(login_link(shared_cluster.home))
    firefox.await_text(MAIN, "r1n1")
    firefox.goto(f"{shared_cluster.home.url_of('web')}/#files?folder={folder}")
    firefox.await_text("//nav[@aria-label='Folder']", folder[1:])
    (notes := tmp_path / "notes.txt").write_text(TEXT)
    firefox.type("//label[contains(., 'Upload')]//input", str(notes))
    firefox.click("//main//a[contains(., 'notes.txt')]")
    firefox.click(button("Download"))
    saved = firefox.downloads / "notes.txt"
    wait_until(lambda: saved.exists() and saved.read_text() == TEXT)

    dfs("run", write_job(tmp_path, WORD_COUNT), f"dfs://{folder}/notes.txt")
    see_views(
        firefox, tmp_path, Files="one line of text", Cluster="r3n2", Events="is written",
        Jobs="succeeded",
    )  # fmt: skip


def test_a_replay(firefox, rack_loss, tmp_path):
    firefox.goto(rack_loss.as_uri())
    firefox.click(button("Play"))
    firefox.click(button("Pause"))
    firefox.type(TIME, END_KEY)
    firefox.await_text(HEADLINE, "safe")
    see_views(firefox, tmp_path, Cluster="dead", Files="data", Jobs="succeeded", Events="copied")
