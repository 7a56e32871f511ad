"""Who plays a role just now."""

from collections import Counter

from dfslab.drills.acting.stage import Failed, Stage, required
from dfslab.drills.script import roles
from dfslab.drills.script.roles import EVERY_NODE, WRITER, Role, parse_role
from dfslab.drills.workload.job import running_attempts
from dfswire.messages.chunks import LocatedChunk
from dfswire.rpc.network import CLIENT
from dfswire.topology import Peer


def cast(stage: Stage, target: str) -> list[str]:
    return _cast(stage, parse_role(target))


def good_holders(stage: Stage, chunk: LocatedChunk) -> list[Peer]:
    nodes = (holder.node for holder in chunk.holders if holder.state == "good")
    return [node for node in nodes if stage.state_of(node.name) == "running"]


def _cast(stage: Stage, role: Role) -> list[str]:
    match role:
        case roles.Named(name) if name in (WRITER, CLIENT):
            return [name]
        case roles.Named(name):
            if name == EVERY_NODE:
                return stage.nodes
            return stage.aliases.get(name) or stage.cluster.select(name)
        case roles.RackOf(member):
            members = _cast(stage, member)
            racks = (node.rack for node in stage.home.settings.nodes if node.name in members)
            return stage.cluster.select(*racks)
        case roles.HolderOf(path, number):
            holders = good_holders(stage, stage.inspector.chunks(path)[number - 1])
            if not holders:
                raise Failed(f"no running node holds chunk {number} of {path}")
            copies = Counter(node.rack for node in holders)
            return [max(holders, key=lambda node: copies[node.rack]).name]
        case roles.InPipeline(place):
            return [_in_pipeline(stage, place)]
        case roles.Running(kind):
            attempts = running_attempts(required(stage.job).report(stage.inspector))
            if not (nodes := [attempt.node for attempt in attempts if attempt.kind == kind]):
                raise Failed(f"no {kind} is running")
            return nodes[:1]


def _in_pipeline(stage: Stage, place: str) -> str:
    write = required(stage.write)
    if not write.is_halted:
        raise Failed(f"the write of {write.path} has gone on, so it has no pipeline now")
    if place == "middle" and len(write.pipeline) < 3:
        raise Failed(f"the pipeline {' -> '.join(write.pipeline)} has no middle")
    return write.pipeline[{"start": 0, "middle": len(write.pipeline) // 2, "end": -1}[place]]
