"""Naming a victim by the part that it plays, since placement differs from run to run."""

import re
from typing import NamedTuple

WRITER = "writer"
EVERY_NODE = "every node"
PIPELINE_PLACES = ("start", "middle", "end")


class Named(NamedTuple):
    """A daemon, a rack, the writer, the client, every node, or what an `as` has named."""

    name: str


class HolderOf(NamedTuple):
    path: str
    chunk: int


class InPipeline(NamedTuple):
    place: str


class Running(NamedTuple):
    kind: str


class RackOf(NamedTuple):
    member: "Role"


Role = Named | HolderOf | InPipeline | Running | RackOf


def parse_role(text: str) -> Role:
    if match := re.fullmatch(r"rack of (.+)", text):
        return RackOf(parse_role(match[1]))
    if match := re.fullmatch(r"holder of (?:chunk (\d{1,9}) of )?(/.*)", text):
        return HolderOf(match[2], int(match[1] or 1))
    if match := re.fullmatch(rf"({'|'.join(PIPELINE_PLACES)}) of the pipeline", text):
        return InPipeline(match[1])
    if match := re.fullmatch(r"node running a (map|reduce)", text):
        return Running(match[1])
    return Named(text)
