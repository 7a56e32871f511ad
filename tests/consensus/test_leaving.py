"""Fewer NameNodes are wanted. In these groups, no member has one of the names that stay."""

from namenode.consensus.roster import next_change


def test_a_silent_member_leaves_before_one_that_the_majority_needs(group_of):
    group = group_of([], [], [])
    leader = group.elect("a", "b")
    group.heartbeat("a", "b")
    assert next_change(leader).roster.voters == ["a", "b"]
