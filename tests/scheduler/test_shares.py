"""Several users on one scheduler's core: who gets a slot, who loses one, and what each is told."""

import math
from collections import Counter

import pytest

from dfswire.events import AttemptPreempted, Withheld
from dfswire.messages.tasks import TaskLimits
from dfswire.messages.workers import ANOTHERS_TASK
from tests.scheduler.conftest import World, user

ONE_TRY = TaskLimits(attempts=1, backups=False)

IN_LINE = "and its user is number %d in line"


class Class(World):
    """A world with so many slots, in which each job's tasks end by themselves."""

    def __init__(self, slots=6):
        super().__init__()
        self.task_s = {}
        for worker in list(self.workers.values())[slots:]:
            worker.slots = 0
        self.beat_all()

    def start(self, job, uid, maps=1, task_s=math.inf, reducers=0, holders=""):
        self.task_s[job] = task_s
        limits = {"map_limits": ONE_TRY, "reduce_limits": ONE_TRY}
        self.submit([holders] * maps, reducers, job, uid=uid, **limits)

    def run(self, seconds):
        for _ in range(round(seconds / self.core.tick_s)):
            self.wait(self.core.tick_s)
            for worker in self.core.live_workers():
                for attempt in list(worker.attempts.values()):
                    if self.clock.wall_s() - attempt.started >= self.task_s[attempt.task.job]:
                        self.finish(worker.name)
        assert all(report.state == "succeeded" for report in self.ended.values())

    def slots(self):
        return Counter(task.job for task in self.running().values())

    def waiting_for(self, job):
        return self.core.progress(self.core.jobs[job]).waiting_for

    def preempted(self):
        return Counter(event.job for event in self.events(AttemptPreempted))


def test_users_who_wait_learn_their_places_in_the_line():
    room = Class(slots=1)
    for uid, job in enumerate(("ada", "bob", "cy"), 1):
        room.start(job, uid)
    assert [room.waiting_for(job).rpartition(", ")[2] for job in ("ada", "bob", "cy")] == [
        "",
        IN_LINE % 1,
        IN_LINE % 2,
    ]
    room.finish("r1n1")
    assert room.waiting_for("cy").endswith(IN_LINE % 1)


def test_slots_go_by_user_and_then_by_job_within_5_s():
    room = Class()
    for number in range(3):
        room.start(f"ada{number}", 1, maps=9)
    room.start("bob0", 2, maps=9)
    room.start("bob1", 2, maps=9)
    assert room.waiting_for("bob0") == f"a slot: other users have them all, {IN_LINE % 1}"
    assert room.waiting_for("ada1") == "a slot: its user's other jobs have them all"
    room.run(5)
    assert room.slots() == {"ada0": 3, "bob0": 2, "bob1": 1}
    both = "a slot: its user's other jobs and other users have them all"
    assert room.waiting_for("ada1") == f"{both}, {IN_LINE % 2}"
    assert room.waiting_for("bob0") == ""
    room.run(60)
    assert room.preempted() == {"ada0": 3}


def test_the_newest_attempt_of_whoever_has_most_goes_and_loses_no_try():
    room = Class()
    room.start("most", 1, maps=4)
    room.run(1)
    room.finish(room.node_running("map", 0))
    room.start("newest of most", 1, task_s=20)
    room.run(1)
    room.start("fewer", 2, maps=2)
    room.start("small", 3, task_s=1)
    room.run(5)
    assert room.preempted() == {"newest of most": 1} and "small" in room.ended
    room.run(21)
    first, second = room.ended["newest of most"].attempts
    assert (first.state, second.state, second.node) == ("killed", "succeeded", first.node)
    assert "its user had 4 slots, and another was waiting with 0" in first.reason


def test_a_reducer_is_preempted_like_a_map_and_no_map_runs_again():
    room = Class(slots=2)
    room.start("long", 1, reducers=2, task_s=10)
    room.run(11)
    room.start("small", 2, task_s=1)
    room.run(20)
    assert Counter((a.kind, a.state) for a in room.ended["long"].attempts) == {
        ("map", "succeeded"): 1, ("reduce", "killed"): 1, ("reduce", "succeeded"): 2,
    }  # fmt: skip


def test_a_backup_gives_way_before_the_attempt_that_it_backs_up():
    room = Class(slots=2)
    room.task_s["slow"] = math.inf
    room.submit(["", ""], 0, "slow", uid=1)
    room.run(1)
    room.finish(room.node_running("map", 0))
    room.run(4)
    assert room.slots() == {"slow": 2}
    room.start("small", 2)
    room.run(5)
    attempts = room.core.jobs["slow"].report().attempts
    assert [(a.speculative, a.state) for a in attempts[1:]] == [
        (False, "running"),
        (True, "killed"),
    ]


def test_a_preempted_attempts_open_write_does_not_fail_the_job_for_its_quota():
    room = Class(slots=1)
    for worker in room.workers.values():
        worker.silent = not worker.slots  # Or a retry would wait for one of them.
    room.start("long", 1)
    room.start("small", 2, task_s=1)
    room.run(6)
    assert room.preempted() == {"long": 1} and "small" in room.ended
    room.fail("r1n1", is_over_quota=True)
    room.run(room.settings.timers.lease_s + 5)
    room.fail("r1n1", is_over_quota=True)  # This one too began while the write was open.
    room.wait(5)
    assert room.slots() == {"long": 1}
    room.fail("r1n1", is_over_quota=True)
    assert "does not fit in the quota" in room.ended["long"].error


def test_a_backup_that_does_not_fit_in_the_quota_beside_its_twin_fails_no_job(world):
    world.submit(["r1n1", "r1n2"], 0, uid=1)
    world.wait(1)
    world.finish("r1n1")
    world.wait(4)
    [backup] = set(world.running()) - {"r1n2"}
    world.fail(backup, is_over_quota=True)
    world.finish("r1n2")
    assert world.ended["job"].state == "succeeded"


def test_a_wait_for_locality_ends_in_time_and_preempts_no_one_while_a_slot_is_free():
    room = Class()
    room.start("there", 1, maps=2, holders="r1n1 r1n2")
    room.start("small", 2, holders="r1n1")
    assert room.waiting_for("small") == "a slot near its input"
    room.run(5)
    assert room.slots()["small"] == 1 and not room.preempted()


def test_a_task_is_not_sent_back_to_the_free_node_that_it_failed_on():
    room = Class(slots=3)
    room.start("long", 1, maps=2)
    room.task_s["retried"] = math.inf
    room.submit([""], 0, "retried", uid=2)
    [broken] = [node for node, task in room.running().items() if task.job == "retried"]
    room.fail(broken)
    assert room.waiting_for("retried") == "a slot where its task has not failed"
    room.run(5)
    assert room.slots()["retried"] == 1 and room.running()[broken].job == "long"


@pytest.mark.parametrize("slots", [2, 6])
def test_sixty_small_jobs_pass_a_long_one_which_still_finishes(slots):
    room = Class(slots)
    room.start("long", 99, maps=slots, task_s=45)
    room.run(1)
    for uid in range(1, 61):
        room.start(f"small{uid}", uid, task_s=0.25, reducers=1)
    room.run(3 + 60 * 2 * 0.25 / (slots - 1))
    assert len(room.ended) == 60 and room.preempted() == {"long": slots - 1}
    room.run(50)
    assert "long" in room.ended


@pytest.mark.parametrize("slots", [1, 2, 6])
def test_a_new_job_starts_within_5_s_when_every_slot_is_anothers_only_one(slots):
    room = Class(slots)
    for uid in range(1, slots + 3):
        room.start(f"endless{uid}", uid)
    for round_ in range(4):
        room.run(17)
        room.start(f"small{round_}", 50, task_s=0.5, reducers=1)
        room.run(5)
        assert room.core.jobs.get(f"small{round_}") is None or room.slots()[f"small{round_}"]


@pytest.mark.parametrize(("slots", "users", "task_s"), [(1, 2, 90), (2, 3, 90), (2, 12, 8)])
def test_long_tasks_of_more_users_than_slots_all_finish_and_little_is_wasted(slots, users, task_s):
    room = Class(slots)
    for uid in range(1, users + 1):
        room.start(f"long{uid}", uid, task_s=task_s)
    room.run(2 * task_s * math.ceil(users / slots))
    assert len(room.ended) == users and max(room.preempted().values()) <= 3


def test_a_long_task_finishes_among_endless_ones_and_a_stream_of_new_jobs():
    room = Class(slots=2)
    room.start("endless", 1)
    room.start("long", 2, task_s=30)
    for number in range(40):
        room.start(f"small{number}", 3 + number % 5, task_s=3)
        room.run(6)
    assert "long" in room.ended and len(room.ended) >= 40


def test_one_persons_small_job_gets_the_next_slot_and_preempts_nothing():
    room = Class(slots=1)
    room.start("long", 0, maps=5, task_s=20)
    room.run(1)
    room.start("small", 0, task_s=1, reducers=1)
    assert room.core.waiting_jobs(user(0)) == {
        "small": "a slot: its user's other jobs have them all"
    }
    room.run(22)
    assert "small" in room.ended and not room.preempted()


def test_a_node_that_cannot_confine_runs_only_the_administrators_tasks():
    room = Class()
    for worker in room.workers.values():
        worker.cannot_confine = "bwrap is missing"
    room.beat_all()
    room.start("hers", 1, maps=3)
    room.start("admins", 0, maps=6)
    room.run(6)
    assert room.slots() == {"admins": 6}
    assert room.waiting_for("hers").endswith("r1n1 cannot: bwrap is missing")
    assert room.core.slots()["r1n1"].cannot_confine == "bwrap is missing"
    room.workers["r2n1"].cannot_confine = ""
    room.run(6)
    assert room.slots()["hers"] == 1 and room.running()["r2n1"].job == "hers"


def test_events_slots_and_waits_tell_nothing_of_anothers_job():
    room = Class(slots=2)
    room.start("secret", 1, maps=2)
    room.start("secret too", 1)
    room.start("mine", 2)
    room.run(5)
    core, bob = room.core, user(2)
    page, whole = core.events.page_after(0, bob), core.events.page_after(0)
    told = repr([page, core.slots(bob), core.waiting_jobs(bob), core.report(core.jobs["mine"])])
    assert "secret" not in told and "user1" not in told
    assert [entry.number for entry in page] == [entry.number for entry in whole]
    for seen, real in zip(page, whole, strict=True):
        assert seen.event == (real.event if real.event.job == "mine" else Withheld())
    running = [task for report in core.slots(bob).values() for task in report.running]
    assert sorted(running) == [ANOTHERS_TASK, "map 0"]


def test_a_failing_job_does_not_cut_anothers_turn_short_to_try_its_node():
    room = Class(slots=2)
    room.start("sound", 1, task_s=8)
    room.task_s["buggy"] = math.inf
    room.submit([""], 0, "buggy", uid=2)
    room.fail("r1n2")
    room.run(9)
    assert "sound" in room.ended and room.slots() == {"buggy": 1} and not room.preempted()


def test_each_user_is_told_their_own_share_and_place_in_line():
    room = Class(slots=2)
    room.start("ada", 1, maps=3)
    room.start("bob", 2)
    room.start("cy", 3)
    shares = [room.core.share(user(uid)) for uid in (1, 2, 3, 4)]
    assert [(each.held, each.place) for each in shares] == [(2, 3), (0, 1), (0, 2), (0, None)]
    assert {(each.slots, each.waiting_users) for each in shares} == {(2, 3)}
