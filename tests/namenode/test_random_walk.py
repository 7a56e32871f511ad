import pytest

from tests.namenode.walk import Walk


@pytest.mark.parametrize("seed", range(12))
def test_nothing_is_lost_on_the_way_and_all_is_healed_at_the_end(seed):
    Walk(seed).run(steps=3000)
