import fsspec
import pytest


@pytest.fixture(autouse=True)
def _urls_lead_to_the_shared_cluster(
    _keep_away_from_the_users_cluster, shared_cluster, monkeypatch
):
    monkeypatch.setenv("DFS_HOME", str(shared_cluster.home.folder))


@pytest.fixture
def spec():
    """The file system as fsspec finds it, by its entry point."""
    return fsspec.filesystem("dfs")


@pytest.fixture
def url(folder):
    return f"dfs://{folder}"
