"""A student's browser on one machine, and the cluster on three others, all under TLS."""

import base64
import hashlib
import shlex
from random import Random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from dfswire.text import MIB
from tests.support import browsers

expect = pytest.importorskip("playwright.sync_api").expect


def chromium_on(host):
    """A program that starts Chromium with that machine's network."""
    command = shlex.join([*host.prefix, browsers.installed("chromium")])
    (program := host.cwd / "chromium").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o700)
    return program


def trusting(certificates):
    """The option with which Chromium accepts a chain that has one of these keys, and no other."""
    keys = (
        each.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        for each in x509.load_pem_x509_certificates(certificates.read_bytes())
    )
    hashes = (base64.b64encode(hashlib.sha256(key).digest()).decode() for key in keys)
    return f"--ignore-certificate-errors-spki-list={','.join(hashes)}"


@pytest.mark.full
def test_a_student_logs_in_uploads_and_downloads(lab):
    master, laptop = lab.new_host(), lab.new_host()
    program = chromium_on(laptop)
    invitation = master.become_master()
    master("cluster", "up")
    for rack in ("r1", "r2"):
        lab.new_host()("cluster", "join", invitation, "--rack", rack, "--slots", 1)
    master("user", "add", "ada")
    laptop("cluster", "join", master.cwd / "ada.join")
    link = laptop("web", "--no-browser").out.strip()
    assert link.startswith(f"https://{master.address}:")

    data, trust = Random(1).randbytes(3 * MIB), trusting(master.home / "web/certificate.pem")
    with (
        browsers.running_chromium(program, trust) as browser,
        browsers.watched_page(browser) as page,
    ):
        page.goto(link)
        expect(page.get_by_role("banner")).to_contain_text("Logged in as ada")
        expect(page.get_by_role("main")).to_contain_text("r2n1")
        browsers.open_view(page, "Files")
        browsers.choose_upload(page, "homework", data)
        browsers.open_file(page, "homework")
        assert browsers.download(page) == data

    assert laptop("cat", "/user/ada/homework").data == data
    [[chunk]] = [file["chunks"] for file in laptop.json("fsck", "homework")["files"]]
    assert sorted(replica["node"] for replica in chunk["replicas"]) == ["r1n1", "r2n1"]
