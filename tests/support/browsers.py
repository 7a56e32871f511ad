"""Headless Chromium under Playwright, and what the tests of the dashboard all do in it."""

import shutil
from contextlib import contextmanager

import pytest

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def installed(program):
    """Its path. Without it, the test skips."""
    return shutil.which(program) or pytest.skip(f"needs {program} on PATH")


@contextmanager
def running_chromium(program, *options):
    """Meanwhile Playwright keeps an event loop running in this thread, so no other can run."""
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(
            executable_path=program, args=[*QUIET_CHROMIUM, *options]
        ) as chromium,
    ):
        yield chromium


@contextmanager
def watched_page(browser, **options):
    """The test fails if the page throws, opens a dialog, or breaks its own security policy."""
    mishaps = []
    with browser.new_context(viewport={"width": 1400, "height": 900}, **options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and mishaps.append(said))
        yield page
    assert mishaps == []


def headline(page):
    return page.locator(".banner strong")


def open_view(page, name):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


def choose_upload(page, name, data):
    page.get_by_label("Upload").set_input_files({"name": name, "mimeType": "", "buffer": data})


def open_file(page, name):
    page.locator(".entries a", has_text=name).click()


def download(page):
    """The bytes of the file that is open."""
    with page.expect_download() as begun:
        page.get_by_role("button", name="Download").click()
    return begun.value.path().read_bytes()
