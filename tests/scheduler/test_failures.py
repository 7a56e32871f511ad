"""Attempts that fail, nodes that die, stragglers, and a scheduler that restarts."""

from dfswire.events import AttemptAssigned, NodeChanged
from dfswire.messages.jobs import JobReport
from dfswire.messages.tasks import TaskLimits
from scheduler.instructions import JobCannotGoOn, JobUnwanted, KillRequested, StepPublished


def states(report: JobReport, kind):
    return [(a.task, a.state) for a in report.attempts if a.kind == kind]


def test_a_failing_task_is_tried_on_four_nodes_and_then_fails_the_job(world):
    world.submit(["r1n1"])
    for _ in range(4):
        world.fail(world.node_running("map", 0), traceback="the traceback")
    report = world.ended["job"]
    assert len({attempt.node for attempt in report.attempts}) == 4
    assert report.error.startswith("map task 0 failed 4 times")
    assert (report.state, report.failure.traceback) == ("failed", "the traceback")
    assert not world.published


def test_a_job_whose_every_task_fails_does_not_try_them_all(world):
    world.submit([" ".join(world.workers)] * 500)
    while "job" not in world.ended:
        for node in world.workers:
            if node in world.running():
                world.fail(node)
    assert len(world.ended["job"].attempts) < 30
    assert not world.running()


def test_a_dead_nodes_finished_maps_run_again(world):
    world.submit(["r1n1 r2n1", "r3n1"], map_limits=TaskLimits(backups=False))
    holder = world.node_running("map", 0)
    world.finish(holder)
    world.workers[holder].silent = True
    world.wait(10.25)
    assert world.node_running("map", 0) in {"r1n1", "r2n1"} - {holder}
    world.finish_all()
    report = world.ended["job"]
    assert states(report, "map") == [(0, "lost"), (0, "succeeded"), (1, "succeeded")]
    assert report.step_counters[0]["tasks"]["map"] == 2


def test_maps_do_not_run_again_for_reducers_that_may_have_their_output(world):
    world.submit(["r3n1"])
    world.finish("r3n1")
    world.workers["r3n1"].silent = True
    world.wait(11)
    assert not world.running("map")
    world.finish_all()
    assert states(world.ended["job"], "map") == [(0, "succeeded")]


def test_a_restarted_node_has_lost_its_attempts_and_its_map_output(world):
    world.submit(["r1n1", "r1n1"])
    world.finish("r1n1")
    world.workers["r1n1"].restart()
    world.beat("r1n1")
    world.finish_all()
    assert states(world.ended["job"], "map") == [
        (0, "lost"),
        (0, "succeeded"),
        (1, "lost"),
        (1, "succeeded"),
    ]


def lose_the_map_after_one_reducer_finished(world, digests):
    world.submit(["r3n1 r3n2"], reducers=3)
    map_attempt = world.finish(world.node_running("map", 0), [b"a", b"b", b"c"])
    world.finish(world.node_running("reduce", 0))
    world.fail(world.node_running("reduce", 1), lost_map_attempt=map_attempt)
    world.finish(world.node_running("map", 0), digests)
    world.finish_all()
    return states(world.ended["job"], "reduce")


def test_reducers_stand_if_a_rerun_map_gives_the_same_output(world):
    assert lose_the_map_after_one_reducer_finished(world, [b"a", b"b", b"c"]) == [
        (0, "succeeded"),
        (1, "lost"),
        (1, "succeeded"),
        (2, "succeeded"),
    ]


def test_classic_23_reducers_rerun_if_a_rerun_map_gives_other_output(world):
    """A mapper that draws random keys deals its records differently the second time."""
    assert lose_the_map_after_one_reducer_finished(world, [b"x", b"y", b"z"]) == [
        (0, "lost"),
        (0, "succeeded"),
        (1, "lost"),
        (1, "succeeded"),
        (2, "killed"),
        (2, "succeeded"),
    ]


def test_input_that_can_never_be_fetched_ends_the_job(world):
    world.submit(["r1n1"])
    while "job" not in world.ended:
        map_attempt = world.finish(world.node_running("map", 0))
        world.fail(world.node_running("reduce", 0), lost_map_attempt=map_attempt)
    assert "could not fetch its input" in world.ended["job"].error


def start_a_straggler(world, **options):
    world.submit(["r1n1", "r2n1 r3n1"], reducers=0, **options)
    slow = world.node_running("map", 1)
    world.wait(1)
    world.finish("r1n1")
    world.report_progress(slow, 0.1)
    world.wait(3)
    return slow


def test_a_straggler_gets_a_backup_beside_the_data_and_the_loser_is_killed(world):
    slow = start_a_straggler(world)
    [backup] = {"r2n1", "r3n1"} - {slow}
    assert "10% done" in world.events(AttemptAssigned)[-1].reason
    winner = world.finish(backup)
    assert world.published[0].winners[1] == winner
    assert world.workers[slow].killed
    assert [a.speculative for a in world.ended["job"].attempts] == [False, False, True]


def test_backups_can_be_turned_off(world):
    slow = start_a_straggler(world, map_limits=TaskLimits(backups=False))
    assert list(world.running()) == [slow]


def test_an_attempt_that_is_nearly_done_gets_no_backup(world):
    world.submit(["r1n1", "r2n1"], reducers=0)
    world.wait(2)
    world.finish("r1n1")
    world.report_progress("r2n1", 0.95)
    world.wait(5)
    assert list(world.running()) == ["r2n1"]


def test_classic_20_of_twins_that_finish_together_one_counts(world):
    """Both have written their output before either hears of the other."""
    start_a_straggler(world)
    twins = [world.finish(node, beat=False) for node in ("r2n1", "r3n1")]
    world.beat_all()
    [commit] = world.published
    assert commit.winners[1] == twins[0]
    assert world.ended["job"].step_counters[0]["tasks"] == {"map": 2}


def test_classic_21_an_attempt_that_dies_before_reporting_never_counts(world):
    """Its output file is complete, but the node dies before it can say so."""
    world.submit(["r1n1 r2n1"], reducers=0)
    node = world.node_running("map", 0)
    unheard = world.finish(node, beat=False)
    world.workers[node].silent = True
    world.wait(11)
    retry = world.finish(world.node_running("map", 0))
    world.workers[node].silent = False
    world.beat(node)
    assert unheard != retry
    assert [commit.winners for commit in world.published] == [[retry]]


def test_time_that_the_scheduler_spent_paused_counts_against_no_one(world):
    world.submit(["r1n1"])
    world.clock.now_s += 3600
    world.carry_out(world.core.tick())
    assert not world.events(NodeChanged)
    assert len(world.events(AttemptAssigned)) == 1


def test_a_new_scheduler_resumes_at_the_first_unpublished_step(world):
    world.submit(["r1n1"], steps=2)
    [old_attempt] = world.workers["r1n1"].running
    world.start_scheduler(epoch=2)
    world.submit(["r1n1"], steps=2, steps_done=1)
    assert world.workers["r1n1"].killed == [old_attempt]
    world.finish_all()
    assert [(commit.epoch, commit.step) for commit in world.published] == [(2, 1)]


def test_a_killed_job_stops_its_attempts_and_publishes_nothing(world):
    world.submit(["r1n1", "r2n1"])
    world.tell(KillRequested("job"))
    assert world.ended["job"].state == "killed"
    assert not world.running() and not world.published


def test_a_job_that_the_namenode_calls_unwanted_is_killed_and_no_other(world):
    world.submit(["r1n1"], job="left")
    world.submit(["r2n1"], job="watched")
    world.tell(JobUnwanted("left"))
    assert [task.job for task in world.running().values()] == ["watched"]
    assert world.ended["left"].state == "killed" and "submitter" in world.ended["left"].error


def test_an_end_that_a_full_disk_refuses_is_recorded_once_there_is_room(world):
    world.end_refusal = "its disk is full"
    world.submit(["r1n1"])
    world.finish_all()
    world.wait(5)
    assert not world.ended
    assert "its disk is full" in world.core.progress(world.core.jobs["job"]).waiting_for
    world.end_refusal = ""
    world.wait(1)
    assert world.ended["job"].state == "succeeded" and not world.core.jobs


def test_a_kill_during_the_last_commit_comes_too_late(world):
    world.hold_commits = True
    world.submit(["r1n1"])
    world.finish_all()
    world.tell(KillRequested("job"))
    assert not world.ended
    world.tell(StepPublished("job"))
    assert world.ended["job"].state == "succeeded"


def test_a_refused_commit_fails_the_job(world):
    world.hold_commits = True
    world.submit(["r1n1"])
    world.finish_all()
    world.tell(JobCannotGoOn("job", "the output folder exists"))
    assert (world.ended["job"].state, world.ended["job"].error) == (
        "failed",
        "the output folder exists",
    )
