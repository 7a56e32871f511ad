"""The Jobs view in Chromium: through the loss of its scheduler, in failure, and on a projector."""

import re
from contextlib import ExitStack

import pytest

from dfslab.web.auth.link import login_link
from mrclient.jobs.program import program_of
from mrclient.submit.cluster import ClusterJob
from mrclient.submit.inputs import Input
from tests.support.jobs import load_script, write_job

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.full


def open_jobs(page, home):
    page.goto(login_link(home))
    page.get_by_role("link", name="Jobs", exact=True).click()


def test_a_job_keeps_its_bars_and_waits_while_it_has_no_scheduler(page, new_cluster, tmp_path):
    cluster, gate = new_cluster(racks=2, nodes_per_rack=1, replication=2), tmp_path / "gate"
    cluster.dfs("put", "-", "/in", stdin=b"a b\n")
    open_jobs(page, cluster.home)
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
        first = page.locator("a.attempt.running").first.get_attribute("href")
        cluster.kill("scheduler")
        expect(page.locator(".entries")).to_contain_text("Waiting for a scheduler")
        expect(page.locator("p.wait")).to_have_text("Waiting for a scheduler.")
        expect(page.locator(".jobs .badge")).to_have_text(["!waiting"] * 2)
        expect(page.locator(".phase").first).to_contain_text("of 1")
        expect(page.locator("a.attempt.lost").first).to_have_attribute("href", first)
        cluster.start("scheduler")
        gate.touch()
        assert job.wait() == 0
    expect(page.locator(".jobs .badge")).to_have_text(["✓succeeded"] * 2)
    expect(page.locator("a.attempt.lost").first).to_have_attribute("href", first)
    for kind in "map", "reduce":
        expect(page.locator(f"a.attempt.{kind}.succeeded")).to_have_count(1)
    expect(page.get_by_role("row", name="mine: lines")).to_contain_text("1")
    expect(page.locator(".shuffle")).to_contain_text("from r")
    expect(page.locator(".lane.heading", has_text="failover")).to_contain_text("sched")


def test_a_failure_has_the_line_that_dfs_run_prints_and_the_record_as_it_is(
    page, shared_cluster, dfs, tmp_path
):
    """The input is local, so it is gone from the cluster once the job has ended."""
    record = "  bad\tone   two"
    (tmp_path / "input.txt").write_text("good\n" * 900 + record + "\n")
    open_jobs(page, shared_cluster.home)
    fails = """
        def mapper(self, _, line):
            if line != "good":
                print("<script>alert(1)</script>", file=sys.stderr)
                yield 1 / 0
    """
    script = write_job(tmp_path, fails)
    printed = dfs("run", script, "input.txt", "--maps", 3, status=1).err
    assert "while reading input.txt:901\n" in printed
    expect(page.locator(".whereabouts")).to_have_text("While reading input.txt:901")
    assert page.locator(".record").inner_text() == record
    expect(page.locator(".traceback")).to_contain_text("ZeroDivisionError")
    page.locator("a.attempt.failed").first.press("Enter")
    expect(page.locator(".log")).to_contain_text("<script>alert(1)</script>")


def test_a_student_sees_their_place_in_line_and_no_one_elses_job(page, classroom, tmp_path):
    ada, bob = classroom.add_user(), classroom.add_user()
    script = write_job(tmp_path, "def mapper(self, _, line):\n    time.sleep(600)")
    (words := tmp_path / "words").write_text("a\nb\n")
    open_jobs(page, bob.fs.caller.home)
    with ExitStack() as stack:
        jobs = []
        # Four users take turns at two slots.
        for who in classroom, ada, bob, classroom.add_user():
            program = program_of(load_script(script, []))
            jobs.append(stack.enter_context(ClusterJob(who.fs, program, None)))
            jobs[-1].submit([Input(str(words), is_local=True)])
        in_line = re.compile("other users have them all, and its user is number [12] in line")
        expect(page.locator(".entries li")).to_have_text([in_line])
        shown = page.locator("#app").inner_text()
        assert [job.id in shown for job in jobs] == [False, False, True, False]
        assert ada.name not in shown


def test_the_timeline_of_30_nodes_is_legible_on_a_projector(page, shared_cluster):
    """A real page, with made-up answers: 30 nodes would take more processes than a test can."""
    nodes = [f"r{rack}n{number}" for rack in (1, 2, 3) for number in range(1, 11)]

    def attempt(node, task, started, took_s, state="succeeded", step=0):
        return {
            "attempt": f"{node}-{task}", "step": step, "kind": "map", "task": 1000 + task,
            "node": node, "state": state, "locality": "node", "speculative": state == "killed",
            "started": started, "ended": started + took_s,
        }  # fmt: skip

    turns = (0, 9), (9, 0.1, "failed"), (9.1, 1.5, "killed"), (10.6, 9), (20, 0.2, "lost", 1)
    attempts = [attempt(node, task, *turn) for node in nodes for task, turn in enumerate(turns)]
    attempts.append(attempt("r1n1", 9, 20.3, 19.7, step=2))
    report = {"job": "j", "name": "Job", "state": "succeeded", "started": 0, "ended": 40}
    job = {
        "report": {**report, "attempts": attempts, "step_counters": []},
        "absences": [{"node": "r2n5", "state": "dead", "began": 19, "ended": None}],
        "takeovers": [],
        "shuffle": [(f"r{a}", f"r{b}", 888_888) for a in (1, 2, 3) for b in (1, 2, 3)],
    }

    def with_30_nodes(route):
        update = route.fetch().json()
        like = update["frame"]["nodes"][0]
        update["frame"]["nodes"] = [{**like, "name": name, "rack": name[:2]} for name in nodes]
        route.fulfill(json=update)

    page.set_viewport_size({"width": 1024, "height": 768})
    page.route("**/api/frame?*", with_30_nodes)
    page.route("**/api/jobs?*", lambda route: route.fulfill(json=[report]))
    page.route("**/api/job?*", lambda route: route.fulfill(json=job))
    open_jobs(page, shared_cluster.home)
    expect(page.locator("a.attempt")).to_have_count(len(attempts))
    expect(page.locator(".heading .label")).to_have_text(["Step 1", "Step 2", "Step 3"])
    expect(page.locator("[data-lane=r2n5] .absence.dead")).to_have_text("✕dead")
    expect(page.locator(".timeline .key")).to_be_in_viewport(ratio=1)
    faults = page.evaluate("""() => {
        const box = (element) => element.getBoundingClientRect();
        const all = (selector) => [...document.querySelectorAll(selector)];
        const isCovered = (bar) => [0.1, 0.5, 0.9].some((part) => {
            const { left, width, top, height } = box(bar);
            const there = document.elementFromPoint(left + part * width, top + height / 2);
            return there.closest(".attempt") !== bar;
        });
        const overlap = (a, b) => a.right > b.left && b.right > a.left && a.top === b.top;
        const labels = all(".heading .label").map(box);
        const isSmall = (element) => parseFloat(getComputedStyle(element).fontSize) < 12;
        const isHidden = (word) => {
            const { left, width, top, height } = box(word);
            return document.elementFromPoint(left + width / 2, top + height / 2) !== word;
        };
        return {
            hidden: all(".bars .absence > span").filter(isHidden).length,
            cut: all(".shuffle").filter((each) => each.scrollWidth > each.clientWidth).length,
            covered: all(".lane:not([data-lane=r2n5]) a.succeeded").filter(isCovered).length,
            crowded: labels.filter((a) => labels.some((b) => a != b && overlap(a, b))).length,
            small: all(".jobs *").filter(isSmall).length,
        };
    }""")
    assert faults == {"hidden": 0, "cut": 0, "covered": 0, "crowded": 0, "small": 0}
    page.unroute_all(behavior="ignoreErrors")
