from uuid import uuid4

import pytest

from harness.daemons import running_daemon
from streamda import Client, SourceModel
from tests.daemon.front.web import HTTP

NAMES = ["Süd 北门", "fox, red", "7"]


@pytest.fixture(scope="session")
def daemon(model_path, shifted, tmp_path_factory):
    """It serves `source`, whose classes are numbers, and `named one`, whose classes are text."""
    named = SourceModel.fit(shifted.rows[:300, :8], [NAMES[x % 3] for x in shifted.labels[:300]])
    named.save(path := tmp_path_factory.mktemp("http") / "named.sda")
    with running_daemon(model_path, f"named one={path}", *HTTP) as daemon:
        daemon.named = named
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.endpoint, timeout=60) as client:
        yield client


@pytest.fixture
def name():
    return uuid4().hex
