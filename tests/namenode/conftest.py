import pytest

pytest.register_assert_rewrite("tests.namenode.invariants")

from tests.namenode.cluster import SteppedCluster  # noqa: E402
from tests.namenode.invariants import check_metadata  # noqa: E402


@pytest.fixture
def make_cluster():
    """Makes stepped clusters, and checks their invariants when the test is over."""
    made = []

    def make(*arguments, **options):
        made.append(SteppedCluster(*arguments, **options))
        return made[-1]

    yield make
    for cluster in made:
        check_metadata(cluster)


@pytest.fixture
def cluster(make_cluster):
    """Three racks of two nodes."""
    return make_cluster()
