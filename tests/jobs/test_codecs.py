"""The fast codecs give what the general one gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrclient.engine.shuffle.records import by_key
from mrclient.jobs.protocol import BytesProtocol, TextProtocol
from mrclient.jobs.running.codecs import Codec, codec_for

TEXT = st.none() | st.text("aé\t\r", max_size=3)


@pytest.mark.parametrize(("protocol", "cast"), [(TextProtocol, str), (BytesProtocol, str.encode)])
@given(texts=st.lists(st.tuples(TEXT, TEXT)), batch_size=st.integers(1, 4))
def test_same_records_and_groups(protocol, cast, texts, batch_size):
    pairs = [[None if text is None else cast(text) for text in pair] for pair in texts]

    def through(codec):
        records = sorted((record for batch in codec.encode(pairs) for record in batch), key=by_key)
        batches = [records[i : i + batch_size] for i in range(0, len(records), batch_size)]
        return records, [(raw, key, list(values)) for raw, key, values in codec.groups(batches)]

    assert through(codec_for(protocol())) == through(Codec(protocol()))


def test_a_subclass_is_asked_for_each_pair():
    class Shouting(TextProtocol):
        def write(self, key, value):
            return super().write(key, value).upper()

    assert list(codec_for(Shouting()).encode([("a", "b")])) == [[(b"A", b"\tB")]]
