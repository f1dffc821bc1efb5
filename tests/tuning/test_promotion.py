"""A trained network's way into service, and what keeps a bad one out."""

import numpy as np
import pytest

from streamda import Adapter
from streamda.tuning.graph import INPUT, Graph
from streamda.tuning.job import Job, run
from streamda.tuning.runtime import OnnxNetwork
from tests.tuning.cameras import shifted

pytest.importorskip("torch", reason="needs the train extra")


def constant(model, logits):
    graph = Graph(model.width)
    result = graph.affine(INPUT, np.zeros((model.width, len(logits))), np.array(logits))
    return OnnxNetwork(graph.finish(result, "logits", len(logits)))


def judge(adapter, network, world, rng):
    adapter.offer(network, adapter.status().scene)
    for _ in range(40):
        adapter.partial_fit(shifted(world, 64, rng)[0])
        if not adapter.status().in_shadow:
            return
    raise AssertionError("the candidate was never judged")


@pytest.fixture(scope="module")
def good(world, model):
    rows, _ = shifted(world, 600, np.random.default_rng(2))
    return rows, OnnxNetwork(run(Job(Adapter(model).partial_fit(rows).tuning_input())))


@pytest.fixture
def tuned(world, model, good):
    rows, network = good
    adapter = Adapter(model).partial_fit(rows)
    judge(adapter, network, world, np.random.default_rng(3))
    assert adapter.status().serving == "tuned"
    return adapter


@pytest.mark.parametrize("logits", [[9, 0, 0, 0, 0], [np.nan] * 5], ids=["collapsed", "diverged"])
def test_a_bad_network_is_refused_and_the_old_one_keeps_serving(world, model, tuned, good, logits):
    judge(tuned, constant(model, logits), world, np.random.default_rng(4))
    status = tuned.status()
    assert (status.promotions, status.refusals) == (1, 1)
    assert tuned.predictor.network is good[1]


def test_a_tuning_never_starts_from_the_last_tuned_network(tuned):
    assert tuned.tuning_input().aligned.network is None


def test_a_tuned_network_does_not_outlive_its_scene(world, tuned, good):
    scene, rng = tuned.status().scene, np.random.default_rng(5)
    moved = rng.normal(scale=0.6, size=world.width)
    tuned.partial_fit(shifted(world, 512, rng)[0] + moved)
    tuned.offer(good[1], scene)  # a job that was running when the camera moved
    tuned.partial_fit(shifted(world, 512, rng)[0] + moved)
    assert tuned.status().scene > scene
    assert tuned.predictor.network is None
