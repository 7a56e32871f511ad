import pytest


@pytest.fixture
def make(fs, folder):
    """Writes a file in the test's DFS folder, and returns its path."""

    def write(name, content=b"", **options):
        with fs.open(f"{folder}/{name}", "wb", **options) as file:
            file.write(content)
        return f"{folder}/{name}"

    return write


@pytest.fixture
def contents(fs, folder):
    """Gives each file in the test's DFS folder, by relative path."""

    def read(path):
        with fs.open(path, "rb") as file:
            return file.read()

    return lambda: {
        file.path.removeprefix(f"{folder}/"): read(file.path)
        for file in fs.files_at(fs.stat(folder))
    }
