"""The real mrjob, kept out of the test environment so that nothing imports it by accident."""

import sys

import pytest

from tests.support.peers import install_aside

REQUIREMENTS = [
    "mrjob==0.7.4",
    # It imports modules that later Pythons dropped: distutils and pkg_resources, then pipes.
    "setuptools<80; python_version >= '3.12'",
    "standard-pipes; python_version >= '3.13'",
]


@pytest.fixture(scope="session")
def real_mrjob():
    """A folder for PYTHONPATH. Import this fixture into a conftest, and mark the test `full`."""
    # A .pth file is not read from PYTHONPATH, and setuptools lends distutils through one.
    startup = "import setuptools\n" if sys.version_info >= (3, 12) else None
    return install_aside("mrjob-0.7.4", REQUIREMENTS, startup)
