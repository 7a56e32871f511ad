"""A placement policy: every replica on a rack of its own, where HDFS puts two on one.

    dfs sim --placement examples/policies/three_racks.py

A chunk then survives the loss of any two racks. See what that costs in bytes between racks.
"""

from namenode.chunks.placement import Choice


class ThreeRacks:
    def choose(self, candidates, holders, writer, random):
        own = [node for node in candidates if node.name == writer]
        if own and not holders:
            return Choice(own[0], "it is the writer's own node")
        used = {node.rack for node in holders}
        if apart := [node for node in candidates if node.rack not in used]:
            return Choice(random.choice(apart), "its rack has no copy yet")
        return Choice(random.choice(candidates), "every rack has a copy already")
