from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from dfslab.faults import FAULTY_SEAMS
from tests.storage.rig import CHUNK_BYTES, Rig
from tests.support.clusters import QUICK


@pytest.fixture
def new_rig(new_cluster):
    """Takes the cluster's settings, and any timers that are to differ from the quick ones."""
    with ExitStack() as stack:

        def make(
            racks=3,
            nodes_per_rack=2,
            chunk_size=CHUNK_BYTES,
            seams=FAULTY_SEAMS,
            namenodes=3,
            **timers,
        ):
            layout = {"racks": racks, "nodes_per_rack": nodes_per_rack, "chunk_size": chunk_size}
            rig = Rig(new_cluster(replace(QUICK, **timers), seams, namenodes=namenodes, **layout))
            stack.enter_context(rig.fs)
            return rig

        yield make


@pytest.fixture
def rig(new_rig):
    return new_rig()
