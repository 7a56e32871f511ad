import pytest

from tests.support.files import contents_of, put


@pytest.fixture
def make(fs, folder):
    """Writes a file in the test's DFS folder, and returns its path."""
    return lambda name, content=b"", **options: put(fs, f"{folder}/{name}", content, **options)


@pytest.fixture
def contents(fs, folder):
    return lambda: contents_of(fs, folder)
