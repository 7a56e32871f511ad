"""What a task reads beyond its own chunk crosses the network, so it must be little."""

from dfswire.replicas.checksums import SEGMENT_BYTES
from dfswire.rpc.client import Caller
from dfswire.text import MIB
from mrclient import FileSystem


def test_the_end_of_a_line_in_another_nodes_chunk_costs_one_segment(fs, folder):
    with fs.open(f"{folder}/f", "wb", chunk_size=MIB, replication=1) as file:
        file.write(b"x" * (MIB + 10) + b"\n" + bytes(MIB))
    holder = fs.chunks(f"{folder}/f")[1].holders[0].node.name
    elsewhere = next(node.name for node in fs.caller.home.settings.nodes if node.name != holder)
    with FileSystem(Caller(fs.caller.home, elsewhere)).open(f"{folder}/f", "rb") as file:
        assert len(file.readline()) == MIB + 11
        assert file.raw.tell() == MIB + SEGMENT_BYTES
        assert file.read() == bytes(MIB)
