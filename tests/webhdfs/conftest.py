import pytest

from tests.support.clusters import Command
from tests.support.spark import pyspark  # noqa: F401
from tests.support.webhdfs import Gateway


@pytest.fixture(scope="session")
def gateway(shared_cluster, tmp_path_factory):
    return Gateway(Command(shared_cluster.home.folder, tmp_path_factory.mktemp("gateway")))
