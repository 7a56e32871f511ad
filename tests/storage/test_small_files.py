"""Small files that are written together are as safe as those written one by one."""

import pytest

from dfslab.faults.damage import cut_power
from dfswire.errors import AlreadyExists
from dfswire.messages.files import Batch
from dfswire.text import KIB
from mrclient.files.copy.small_files import upload_group, upload_many
from mrclient.files.copy.upload import local_source, plan_upload
from tests.storage.rig import content, holders

pytestmark = pytest.mark.full


@pytest.fixture
def local(tmp_path):
    (folder := tmp_path / "small").mkdir()
    for number in range(60):
        (folder / f"{number:02}").write_bytes(content(number * 50, seed=number))
    return folder


def prepare(rig, local, **options):
    return plan_upload(rig.fs, [local_source(str(local))], "/small", **options)


def stored(rig):
    return {entry.name: rig.read(entry.path) for entry in rig.fs.scandir("/small")}


def originals(local):
    return {file.name: file.read_bytes() for file in local.iterdir()}


def test_they_outlast_a_power_cut(rig, local):
    files = prepare(rig, local, chunk_size=KIB)
    batches = []
    rig.intercept(Batch, before=batches.append)
    upload_many(rig.fs, files)
    assert 0 < len(batches) < 40
    cut_power(rig.cluster, *rig.home.daemons())
    assert [len(nodes) for nodes in rig.on_disk().values()] == [3] * sum(
        -(-len(data) // KIB) for data in originals(local).values()
    )
    rig.cluster.up()
    assert stored(rig) == originals(local)


@pytest.mark.parametrize("action", ["kill", "pause"])
def test_they_go_round_a_node_that_is_lost(rig, local, action):
    files = prepare(rig, local)
    getattr(rig.cluster, action)("r2n1")
    upload_many(rig.fs, files)
    assert stored(rig) == originals(local)
    chunks = [chunk for entry in rig.fs.scandir("/small") for chunk in rig.fs.chunks(entry.path)]
    assert all(len(set(holders(chunk)) - {"r2n1"}) == 3 for chunk in chunks)


@pytest.mark.parametrize("batches_before", range(4))
def test_they_survive_a_restart_of_the_namenode_at_any_step(rig, local, batches_before):
    group, asked = prepare(rig, local)[:16], []

    def restart_once(request):
        if len(asked) == batches_before:
            rig.cluster.kill("namenode")
            rig.cluster.start("namenode")
        asked.append(request)

    rig.intercept(Batch, before=restart_once)
    upload_group(rig.fs, group, lambda size: None)
    assert len(asked) == 4
    assert len(stored(rig)) > 1 and stored(rig).items() <= originals(local).items()


def test_one_that_grows_after_the_copy_is_planned_arrives_whole(rig, local):
    files = prepare(rig, local)
    for name in ("00", "07"):
        (local / name).write_bytes(content(300 * KIB))
    upload_many(rig.fs, files)
    assert stored(rig) == originals(local)


def test_a_clash_stops_the_copy_and_leaves_no_write_open(rig, local):
    files = prepare(rig, local)
    rival = rig.put("/small/03", 10)
    with pytest.raises(AlreadyExists, match="/small/03"):
        upload_group(rig.fs, files[:16], lambda size: None)
    assert stored(rig) == {"03": rival} and not rig.report().open_writes


def test_a_large_folder_is_finished_bit_by_bit(rig, local):
    """So a put that is cut short keeps most of its work, and no node gets all the syncs at once."""
    for number in range(1000):
        (local / f"empty-{number}").touch()
    open_writes = []
    rig.intercept(Batch, after=lambda reply: open_writes.append(rig.report().open_writes))
    upload_many(rig.fs, prepare(rig, local))
    assert 1 < max(open_writes) <= 512 and len(rig.fs.listdir("/small")) == 1060
