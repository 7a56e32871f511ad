"""Expectations about daemons and links."""

import time

from dfslab.drills.format.model import Step
from dfslab.drills.stage import Finding, NotYet, Stage, cast
from dfslab.faults.network import Uplink
from dfslab.local.status import node_state
from dfswire.events import NodeChanged, SafeModeChanged
from dfswire.messages.admin import GetReport
from dfswire.text import format_size, parse_size


def dead(stage: Stage, step: Step) -> Finding:
    nodes = _require_state(stage, step, "dead")
    stage.narrator.catch_up()
    changes = stage.narrator.seen(NodeChanged, stage.struck_at)
    deaths = (at for at, change in changes if change.node in nodes and change.state == "dead")
    text = f"the NameNode has given up {', '.join(nodes)}"
    if all(stage.state_of(node) == "running" for node in nodes):
        text += ", which is in fact still running"
    return Finding(text, detected=min(deaths, default=None))


def alive(stage: Stage, step: Step) -> Finding:
    return Finding(f"the NameNode counts on {', '.join(_require_state(stage, step, 'live'))}")


def full(stage: Stage, step: Step) -> Finding:
    nodes = ", ".join(_require_state(stage, step, "full"))
    return Finding(f"the NameNode knows that there is no room on {nodes}", detected=time.time())


def _require_state(stage: Stage, step: Step, wanted: str) -> list[str]:
    names = cast(stage, step.subject)
    for node in stage.inspector.ask(GetReport()).nodes:
        state = "starting" if node.liveness == "live" and not node.reported else node_state(node)
        if node.name in names and state != wanted:
            raise NotYet(f"the NameNode thinks that {node.name} is {state}")
    return names


def recovered(stage: Stage, step: Step) -> Finding:
    changes = stage.narrator.seen(SafeModeChanged, stage.struck_at)
    if not changes or changes[-1][1].on:
        raise NotYet("the NameNode has not been through safe mode")
    return Finding("the NameNode has been through safe mode, and left it", healed=changes[-1][0])


def crossed(stage: Stage, step: Step) -> Finding:
    carried = Uplink(stage.home.folder).carried_bytes()
    text = f"{format_size(carried)} has crossed the limited link"
    if carried < parse_size(step.subject):
        raise NotYet(f"only {text}")
    return Finding(text)
