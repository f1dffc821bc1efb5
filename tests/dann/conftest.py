import numpy as np
import pytest

from streamda import Adapter
from streamda.dann.job import Job, TuningSettings
from streamda.dann.runtime import OnnxNetwork
from streamda.dann.trainer import run
from tests.dann.cameras import shifted


@pytest.fixture(scope="session")
def job(world, model):
    pytest.importorskip("torch", reason="needs the train extra")
    rows, _ = shifted(world, 400, np.random.default_rng(2))
    return Job(Adapter(model).partial_fit(rows).tuning_input(), TuningSettings(steps=5))


@pytest.fixture(scope="session")
def network(job):
    return OnnxNetwork(run(job))
