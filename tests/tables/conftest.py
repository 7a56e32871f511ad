import pandas as pd
import pytest

from tests.support.clusters import Command


@pytest.fixture(scope="session")
def flights_csv(tmp_path_factory):
    """The whole sample, as a local file."""
    folder = tmp_path_factory.mktemp("flights")
    Command(folder / "no-cluster", folder)("sample", "flights", f"file://{folder}/flights.csv")
    return folder / "flights.csv"


@pytest.fixture(scope="session")
def flights_frame(flights_csv):
    return pd.read_csv(flights_csv)
