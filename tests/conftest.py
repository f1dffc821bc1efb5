import os
from pathlib import Path

import numpy as np
import pytest

from tests.synthetic import World

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="session")
def model(world):
    from streamda import SourceModel

    return SourceModel.fit(*world.draw(1500, np.random.default_rng(1)))


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "source.sda"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("STREAMDA_TEST_DATA")
    if not folder:
        pytest.skip("needs the public data sets: name their folder in STREAMDA_TEST_DATA")
    return Path(folder).resolve()
