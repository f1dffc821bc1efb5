"""A trained network's way into service, and what keeps a bad one out."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.dann.graph import INPUT, Graph
from streamda.dann.job import Job
from streamda.dann.runtime import OnnxNetwork
from streamda.dann.trainer import run
from tests.dann.cameras import clumps

pytest.importorskip("torch", reason="needs the train extra")


def constant(model, logits):
    graph = Graph(model.width)
    result = graph.affine(INPUT, np.zeros((model.width, len(logits))), np.array(logits))
    return OnnxNetwork(graph.finish(result, "logits", len(logits)))


def judge(adapter, network, rng):
    adapter.offer(network, adapter.status().scene)
    assert adapter.partial_fit(clumps(1, rng)[0]).status().in_shadow
    assert not adapter.partial_fit(clumps(127, rng)[0]).status().in_shadow


@pytest.fixture(scope="module")
def model():
    return SourceModel.fit(*clumps(1000, np.random.default_rng(1)))


@pytest.fixture(scope="module")
def good(model):
    rows, _ = clumps(600, np.random.default_rng(2))
    return rows, OnnxNetwork(run(Job(Adapter(model).partial_fit(rows).tuning_input())))


@pytest.fixture
def tuned(model, good):
    rows, network = good
    adapter = Adapter(model).partial_fit(rows)
    judge(adapter, network, np.random.default_rng(3))
    assert adapter.status().serving == "tuned"
    return adapter


def test_a_promoted_network_improves_what_is_served(tuned):
    rows, labels = clumps(3000, np.random.default_rng(4))
    aligned = tuned.tuning_input().aligned.logits(rows).argmax(1)
    assert np.mean(tuned.predict(rows) == labels) > np.mean(aligned == labels) + 0.03


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("logits", [[9, 0, 0, 0], [np.nan] * 4], ids=["collapsed", "diverged"])
def test_a_bad_network_is_refused_and_the_old_one_keeps_serving(model, tuned, good, logits):
    judge(tuned, constant(model, logits), np.random.default_rng(4))
    status = tuned.status()
    assert (status.promotions, status.refusals) == (1, 1)
    assert tuned.predictor.network is good[1]


def test_a_refused_network_changes_no_answer(model, good):
    offered, plain = (Adapter(model).partial_fit(good[0]) for _ in range(2))
    offered.offer(constant(model, [9, 0, 0, 0]), offered.status().scene)
    rows, _ = clumps(500, np.random.default_rng(4))
    answers = (adapter.partial_fit(rows).predict_proba(rows) for adapter in (offered, plain))
    assert np.array_equal(*answers)


def test_a_network_is_retired_when_labels_contradict_it(tuned):
    rows, _ = clumps(400, np.random.default_rng(4))
    status = tuned.partial_fit(rows, tuned.tuning_input().aligned.logits(rows).argmax(1)).status()
    assert status.serving != "tuned"
    assert any("retired" in decision.reason for decision in status.decisions)


def test_a_network_that_cuts_a_cameras_only_class_in_pieces_is_refused(world, rng):
    model = SourceModel.fit(*world.draw(600, rng))
    rows, _ = world.draw(800, rng, mix=np.eye(world.classes)[0])
    adapter, graph = Adapter(model).partial_fit(rows[:600]), Graph(model.width)
    centred = graph.apply("Sub", INPUT, rows.mean(0))
    logits = graph.apply("MatMul", centred, 100 * model.predictor.weights * [1, 1, 0, 0, 0])
    adapter.offer(
        OnnxNetwork(graph.finish(logits, "logits", world.classes)), adapter.status().scene
    )
    status = adapter.partial_fit(rows[600:]).status()
    assert (status.promotions, status.refusals) == (0, 1)
    assert any("not clearly more consistent" in decision.reason for decision in status.decisions)


def test_a_tidy_network_that_overrules_an_unmoved_camera_is_refused(model, good):
    adapter = Adapter(model).partial_fit(good[0])
    # The good network with its classes renamed is as tidy, and as varied, but always wrong.
    renamed = SimpleNamespace(logits=lambda rows: 100 * np.roll(good[1].logits(rows), 1, axis=1))
    judge(adapter, renamed, np.random.default_rng(3))
    assert adapter.status().promotions == 0
    assert any("refused: it would change" in x.reason for x in adapter.status().decisions)


def test_no_network_is_trusted_where_look_alike_rows_differ_in_class(rng):
    def faces(rows):  # the light decides what a row looks like, and a faint column its class
        labels = rng.integers(8, size=rows)
        light = rng.normal(size=(rows, 4)) @ np.random.default_rng(0).normal(size=(4, 100))
        faint = 0.2 * np.eye(8)[labels] + 0.02 * rng.normal(size=(rows, 8))
        return np.c_[light + 0.05 * rng.normal(size=light.shape), faint], labels

    adapter = Adapter(SourceModel.fit(*faces(800))).partial_fit(faces(300)[0])
    by_light = SimpleNamespace(logits=lambda rows: rows[:, :8])
    adapter.offer(by_light, adapter.status().scene)
    status = adapter.partial_fit(faces(128)[0]).status()
    assert any("cannot be judged without labels" in each.reason for each in status.decisions)


def test_a_network_that_claims_the_unknown_class_is_refused(rng):
    world = World(separation=5)
    model = SourceModel.fit(*world.draw(600, rng, mix=[0.25, 0.25, 0.25, 0.25, 0]))
    adapter = Adapter(model, setting="open").partial_fit(world.draw(500, rng)[0])
    rival = adapter.predictor
    greedy = SimpleNamespace(logits=lambda rows: rival.logits(rows) - [0, 0, 0, 0, 1000])
    adapter.offer(greedy, adapter.status().scene)
    status = adapter.partial_fit(world.draw(256, rng)[0]).status()
    assert status.promotions == 0
    assert any("to or from unknown" in each.reason for each in status.decisions)


def test_a_tuning_never_starts_from_the_last_tuned_network(tuned):
    assert tuned.tuning_input().aligned.network is None


def test_a_tuned_network_does_not_outlive_its_scene(model, tuned, good):
    scene, rng = tuned.status().scene, np.random.default_rng(5)
    moved = rng.normal(size=model.width)
    assert tuned.partial_fit(clumps(256, rng)[0] + moved).predictor.network is None
    tuned.offer(good[1], scene)  # a job that was running when the camera moved
    assert tuned.status().scene > scene
    assert not tuned.status().in_shadow
