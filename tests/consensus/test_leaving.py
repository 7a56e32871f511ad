"""Fewer NameNodes are wanted."""

from namenode.consensus.roster import next_change


def test_a_silent_member_leaves_before_one_that_the_majority_needs(group_of, monkeypatch):
    monkeypatch.setattr("namenode.consensus.roster.namenode_names", lambda count: ["a"])
    group = group_of([], [], [])
    leader = group.elect("a", "b")
    group.heartbeat("a", "b")
    assert next_change(leader).roster.voters == ["a", "b"]
