"""Encoded keys sort as Python sorts the keys, and are equal only for the same key."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrclient.tables.job.shuffle import encode_key

NUMBERS = st.one_of(
    st.integers(), st.floats(allow_nan=False), st.booleans(), st.integers(2**53 - 2, 2**53 + 2)
)
TEXTS = st.text("a\0\1\xff\ud800\U0001f600", max_size=3)
COMPARABLE = [
    NUMBERS,
    st.decimals(allow_nan=False) | st.integers(-5, 5),
    TEXTS,
    st.binary(max_size=3),
    st.dates(),
    st.datetimes(),
    st.times(),
    st.timedeltas(),
    st.tuples(TEXTS, NUMBERS),
    st.lists(st.sampled_from([1, 1.0, True, -1, 2]), max_size=3).map(tuple),
]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.one_of([st.tuples(kind, kind) for kind in COMPARABLE]))
def test_bytes_sort_as_keys_do(keys):
    low, high = sorted(keys)
    assert low == high or encode_key(low) < encode_key(high)


def test_the_order_across_types():
    keys = [None, -inf, -(10**5000), -1.5, False, 0, True, 1, 1.0, Decimal(1), 10**400, inf, nan]
    keys += ["", "1", b"1", date(2020, 1, 1), datetime(2020, 1, 1), timedelta(0), (), (None,), (1,)]
    encoded = list(map(encode_key, keys))
    assert encoded == sorted(set(encoded))


@pytest.mark.parametrize(
    "one, other",
    [
        (0.0, -0.0),
        (nan, -float("nan")),
        (Decimal("1.50"), Decimal("1.5")),
        (np.int8(3), 3),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.datetime64("2020-01-02"), date(2020, 1, 2)),
        (np.datetime64("2020-01-02T03", "ns"), datetime(2020, 1, 2, 3)),
        (np.timedelta64(1000, "ns"), timedelta(microseconds=1)),
        (
            datetime(2020, 1, 1, 0, tzinfo=UTC),
            datetime(2020, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))),
        ),
    ],
)
def test_two_spellings_of_one_key(one, other):
    assert encode_key(one) == encode_key(other)


@pytest.mark.parametrize("key", [[1], {1}, np.zeros(2), (1, object())])
def test_what_has_no_order_is_refused(key):
    with pytest.raises(TypeError, match="a key must be"):
        encode_key(key)
