import pytest

from evenfeed.datamodules import load_graph
from tests.patients.graphs import write_hpo


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return write_hpo(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def small_graph(release):
    return load_graph(release)


@pytest.fixture(scope="session")
def hpo_graph():
    return load_graph()
