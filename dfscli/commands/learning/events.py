"""`dfs events`, and how one event is printed."""

import json
import sys
import time
from typing import Any

import click
import msgspec

from dfscli.printing import show
from dfswire.events import LoggedEvent
from dfswire.events.narration import narrate
from dfswire.messages.chunks import chunk_name
from mrclient.explaining.following import EventFollower
from mrclient.files.filesystem import connect

FOLLOW_EVERY_S = 0.2


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing events as they happen.")
@click.option("-n", "--last", type=click.IntRange(0, 1000), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def events(follow: bool, last: int, as_json: bool) -> None:
    """Print the latest decisions of the NameNode and the scheduler."""
    follower = EventFollower(connect().caller)
    entries = follower.poll()
    del entries[: max(0, len(entries) - last)]
    while True:
        for entry in entries:
            show(json.dumps(event_json(entry)) if as_json else event_line(entry))
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(FOLLOW_EVERY_S)
        entries = follower.poll()


def event_line(entry: LoggedEvent, chunk: str = "") -> str:
    moment = time.localtime(entry.time)
    day = "" if moment[:3] == time.localtime()[:3] else "%Y-%m-%d "
    return f"{time.strftime(day + '%H:%M:%S', moment)}  {narrate(entry.event, chunk)}"


def event_json(entry: LoggedEvent) -> dict[str, Any]:
    fields = msgspec.to_builtins(entry.event)
    if "chunk" in fields:
        fields["chunk"] = chunk_name(fields["chunk"])
    return {"time": entry.time, **fields, "text": narrate(entry.event)}
