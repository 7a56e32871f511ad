"""`LiveSource` must not wait for a NameNode that is frozen. Its caller is made up."""

import threading
from types import SimpleNamespace

import pytest

from dfslab.web.views import source
from dfswire.errors import NotRunning, Standby, Unreachable
from dfswire.messages.admin import GetReport
from dfswire.messages.namenodes import GetNameNodeState
from tests.support.clusters import wait_until


class Source(source.LiveSource):
    def __init__(self, processes, answer):
        def ask(daemon, request, **_):
            self.asked.append(daemon)
            return answer(daemon)

        home = SimpleNamespace(
            names_for=lambda name: [*processes] if name == "namenode" else [name]
        )
        super().__init__(SimpleNamespace(home=home, ask=ask))
        self.process, self.asked = processes.get, []


def test_a_paused_namenode_is_never_asked():
    def answer(daemon):
        if daemon != "nn3":
            raise Standby(daemon)
        return "the report"

    cluster = Source({"nn1": "paused", "nn2": "running", "nn3": "running"}, answer)
    assert cluster.ask("namenode", GetReport()) == "the report"
    with pytest.raises(NotRunning):
        cluster.ask("nn1", GetNameNodeState())
    assert cluster.asked == ["nn2", "nn3"]


def test_one_that_is_frozen_elsewhere_is_waited_for_once(monkeypatch):
    monkeypatch.setattr(source, "GLANCE_S", 0.05)
    thawed = threading.Event()
    cluster = Source({"nn2": "elsewhere"}, lambda _: thawed.wait(60) and "its state")

    def state():
        try:
            return cluster.ask("nn2", GetNameNodeState())
        except Unreachable:
            return None

    assert state() is None
    monkeypatch.setattr(source, "GLANCE_S", 60)
    assert [state(), state()] == [None, None]
    thawed.set()
    assert wait_until(state) == "its state" and cluster.asked == ["nn2", "nn2"]
