"""The Cluster view as a projector shows it, measured in Chromium. The frames are made up."""

from random import Random
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from dfslab.web import INDEX, STATIC
from dfslab.web.views.frames import Frame, NodeFrame, OwnFrame
from dfslab.web.views.namenodes import Claim, NameNodeFrame
from dfslab.web.views.narration import Line
from dfslab.web.views.verdict import Verdict
from dfswire.messages.files import Amount, QuotaReport
from dfswire.messages.nodes import DiskState
from dfswire.messages.workers import ANOTHERS_TASK, Share, SlotReport
from dfswire.text import GIB, MIB
from tests.web.flaws import FLAWS

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full

SHAPES = {
    "3x2": [2] * 3, "3x3": [3] * 3, "4x2": [2] * 4, "2x15": [15] * 2, "3x10": [10] * 3,
    "5x6": [6] * 5, "10x3": [3] * 10, "1x30": [30], "30x1": [1] * 30, "uneven": [1, 14, 2, 9, 4],
}  # fmt: skip
SCREENS = {
    "/coded-64": [(1920, 1080, 7), (1024, 768, 7)],
    "/64": [(1024, 768, 7), (1920, 1080, 7)],
    "": [(1920, 1080, 0), (1024, 768, 0)],
}
"""For each chosen file. The third figure is the rem that a replay's footer takes."""
BANNER = Verdict(
    "warn",
    "Healing the data",
    "Too few copies or racks for 27 of 128 chunks. Dead: r1n2. No scheduler is active, so jobs "
    "wait. Not standing by: nn2, nn3. One more NameNode lost stops the cluster.",
)


class MadeUp:
    """Answers the page in place of `web`, with the longest words that it is likely to meet."""

    def __init__(self, page):
        self.page, self.own = page, None
        self.build([2] * 3)
        page.route("**/*", self._answer)
        page.goto("http://127.0.0.1:9000/")

    def build(self, sizes, namenodes=3):
        places = [(rack, n + 1) for rack, size in enumerate(sizes, 1) for n in range(size)]
        self.nodes = [self._node(index, *place) for index, place in enumerate(places)]
        self.namenodes = [
            NameNodeFrame("nn1", "running", "active", Claim("leader", 12, 10_482, 10_482, 3)),
            NameNodeFrame("nn2", "running", None, Claim("candidate", 13, 10_480, 10_479, 3)),
            *(NameNodeFrame(f"nn{n + 1}", "paused", None) for n in range(2, namenodes)),
        ]
        names, random = [node.name for node in self.nodes], Random(1)
        pairs = [random.sample(names, 2) for _ in range(14)] + [["client", names[-1]]]
        self.lines = [
            Line(0, "CopyOrdered", "plain", f"a chunk goes from {a} to {b}", nodes=(b,), source=a)
            for a, b in pairs
        ]
        holders = [random.sample(names, 9 if len(names) >= 9 else 6) for _ in range(64)]
        self.files = {
            "/12": [self._chunk(each[:3]) for each in holders[:12]],
            "/64": [self._chunk(each[:3]) for each in holders],
            "/coded-8": [self._chunk(each, is_coded=True) for each in holders[:8]],
            "/coded-64": [self._chunk(each, is_coded=True) for each in holders],
        }

    def choose(self, file, node=""):
        self.page.evaluate("to => { location.hash = to }", f"cluster?file={file}&node={node}")
        pieces = sum(len(c["holders"]) + len(c["fragments"]) for c in self.files.get(file, ()))
        self.await_count(".room .chip", pieces)

    def await_count(self, selector, count):
        is_so = "([selector, count]) => document.querySelectorAll(selector).length === count"
        self.page.wait_for_function(is_so, arg=[selector, count])

    def show_on(self, width, height, footer_rem):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.evaluate(
            """async (rem) => {
                document.getElementById("app").style.paddingBottom = rem ? `${rem + 1.2}rem` : "";
                dispatchEvent(new Event("resize"));
                await new Promise(requestAnimationFrame);
            }""",
            footer_rem,
        )

    def _node(self, index, rack, number):
        states = {1: ("stopped", "dead"), 2: ("paused", "stale"), 4: ("running", "retiring")}
        process, state = states.get(index, ("running", "live"))
        disk = DiskState(900 * GIB, int(875.5 * GIB), int((383.5 - 9 * index) * MIB), 64 - index)
        slots = SlotReport(1, [("reduce 12",), (ANOTHERS_TASK,), ()][index % 3])
        disk = None if index == 5 else disk
        silent_s = 9 * (state == "stale")
        return NodeFrame(f"r{rack}n{number}", f"r{rack}", process, state, silent_s, disk, slots)

    def _chunk(self, names, is_coded=False):
        states = {node.name: node.state for node in self.nodes if node.state in ("dead", "stale")}
        holders = {name: states.get(name, "good") for name in names}
        k = len(names) * 2 // 3
        labels = [f"D{n + 1}" if n < k else f"P{n - k + 1}" for n in range(len(names))]
        parts = [
            {"node": name, "label": label, "state": holders[name]}
            for name, label in zip(names, labels, strict=True)
        ]
        whole = {"holders": holders, "fragments": []}
        return {"size": MIB} | ({"holders": {}, "fragments": parts} if is_coded else whole)

    def _answer(self, route):
        url = urlsplit(route.request.url)
        if not url.path.startswith("/api/"):
            file = INDEX if url.path == "/" else STATIC / url.path.removeprefix("/static/")
            return route.fulfill(path=file)
        answer = self._api(url.path.removeprefix("/api/"), dict(parse_qsl(url.query)))
        return route.fulfill(body=msgspec.json.encode(answer), content_type="application/json")

    def _api(self, name, asked):
        def status(path):
            size = len(self.files[path]) * MIB
            return {"path": path, "size": size, "is_folder": False, "mode": 0o644, "owner": "ada"}

        if name == "folder":
            return {"entries": list(map(status, self.files))}
        if name == "file":
            return {
                "status": status(asked["path"]),
                "chunks": self.files[asked["path"]],
                "first": 0,
            }
        if name == "story":
            return {"lines": self.lines}
        schedulers = ["stopped", "running"]
        frame = Frame(
            0, BANNER, "running", "running", 128, self.nodes, self.namenodes, schedulers, True,
            self.own,
        )  # fmt: skip
        cursor = {"feed": str(id(self.lines))}
        lines = [] if asked.get("feed") == cursor["feed"] else self.lines
        account = "ada" if self.own else ""
        return {"frame": frame, "lines": lines, "cursor": cursor, "account": account}


@pytest.fixture
def made_up(page):
    page.emulate_media(reduced_motion="reduce")
    yield MadeUp(page)
    page.unroute_all(behavior="ignoreErrors")


def test_up_to_30_nodes_and_64_chunks_fit_a_projector(page, made_up):
    flaws = []
    for number, (shape, sizes) in enumerate(SHAPES.items()):
        made_up.build(sizes, namenodes=5 if number % 2 else 3)
        made_up.await_count(".rack", len(sizes))
        made_up.await_count(".node", sum(sizes))
        for file, screens in SCREENS.items():
            made_up.choose(file, node="r1n1" if number % 2 else "")
            for screen in screens:
                made_up.show_on(*screen)
                if found := page.evaluate(FLAWS):
                    flaws.append(f"{shape} {screen} {file}: {found[:4]}")
    assert not flaws, "\n".join(flaws)


def test_a_small_cluster_keeps_its_buttons_and_a_fragment_its_label(page, made_up):
    made_up.show_on(1024, 768, 0)
    made_up.choose("/coded-8")
    expect(page.get_by_label("Kill r1n1")).to_be_visible()
    expect(page.locator(".room .chip.data small:visible")).to_have_count(8 * 4)
    expect(page.locator(".room .chip.parity small:visible")).to_have_count(8 * 2)
    expect(page.locator("[data-namenode=nn2]")).to_contain_text("candidateterm 13, edit 10,480")

    page.get_by_label("Kill r1n1").focus()
    made_up.choose("/coded-64")  # Its chips take the buttons' room.
    expect(page.get_by_role("link", name="r1n1", exact=True)).to_be_focused()


def test_a_student_sees_their_quota_and_their_place(page, made_up):
    quota = QuotaReport(GIB, 1000, Amount(768 * MIB, 12))
    made_up.own = OwnFrame(quota, Share(held=1, slots=30, place=2, waiting_users=5))
    made_up.show_on(1024, 768, 0)
    expect(page.locator(".gauge")).to_have_text(
        ["Space768 MiB of 1 GiB", "Names12 of 1,000", "Slots1 of 30", "Queueplace 2 of 5 users"]
    )
    made_up.choose("/coded-64")
    page.get_by_role("link", name="r1n1", exact=True).click()
    expect(page.locator(".inspector .chip")).to_have_count(64)
    assert page.evaluate(FLAWS) == []
