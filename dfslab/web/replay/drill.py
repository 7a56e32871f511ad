"""Recording a drill: a thread watches its cluster, and the drill's own words become remarks."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dfslab.drills.narrator import Line
from dfslab.drills.runner import DrillObserver
from dfslab.local.cluster import LocalCluster
from dfslab.web.replay.recorder import EVERY_S, Recorder, save_replay
from dfslab.web.views.frames import Tone
from dfslab.web.views.source import LiveSource
from dfswire.rpc.client import Caller

_TONES: dict[str, Tone] = {
    "say": "plain", "action": "plain", "prediction": "plain",
    "fault": "bad", "failed": "bad", "held": "good",
}  # fmt: skip


class _Scribe(DrillObserver):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def narrated(self, line: Line) -> None:
        if line.kind in _TONES:  # The rest is the cluster's own, which the recorder reads itself.
            self._recorder.remark(line.time, _TONES[line.kind], line.text)


@contextmanager
def recording_drill(cluster: LocalCluster, title: str, page: Path) -> Iterator[DrillObserver]:
    """A drill that is interrupted leaves a replay too, of as far as it got."""
    with closing(Caller(cluster.home)) as caller:
        recorder, is_over = Recorder(LiveSource(caller)), threading.Event()

        def watch() -> None:
            while not is_over.wait(EVERY_S):
                recorder.look()

        recorder.look()
        watcher = threading.Thread(target=watch, name="recorder", daemon=True)
        watcher.start()
        try:
            yield _Scribe(recorder)
        finally:
            is_over.set()
            watcher.join()
            recorder.look(is_last=True)
            save_replay(recorder.recording(title), page)
