from dataclasses import replace

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.guard.trials import MOST_SHARE
from streamda.dann.job import Job
from streamda.dann.runtime import OnnxNetwork
from streamda.dann.trainer import run
from tests.dann.cameras import clumps

torch = pytest.importorskip("torch", reason="needs the train extra")


def changed(job, **settings):
    return replace(job, settings=replace(job.settings, **settings))


def raw_rows(job):
    return job.input.target_rows * job.input.scale + job.input.centre


def tuned_and_aligned(adapter, rows):
    """What a tuning with the default settings calls the rows, and what it started from."""
    given = adapter.tuning_input()
    tuned = replace(given.aligned, network=OnnxNetwork(run(Job(given))), share=MOST_SHARE)
    return tuned.logits(rows).argmax(1), given.aligned.logits(rows).argmax(1)


def test_the_same_seed_gives_the_same_network_whatever_ran_before(job):
    short, untouched = changed(job, rounds=1), torch.get_rng_state()
    networks = [run(replace(short, seed=turn % 2)) for turn in range(4)]
    assert networks[:2] == networks[2:]
    assert len(set(networks)) == 2
    assert torch.equal(torch.get_rng_state(), untouched)


def test_a_tuning_learns_a_boundary_that_no_affine_model_has():
    rng = np.random.default_rng(4)
    adapter = Adapter(SourceModel.fit(*clumps(1000, rng))).partial_fit(clumps(600, rng)[0])
    rows, labels = clumps(2000, rng)
    tuned, aligned = tuned_and_aligned(adapter, rows)
    assert np.mean(tuned == labels) > np.mean(aligned == labels) + 0.03


@pytest.mark.parametrize(
    "change",
    [{"threshold": 0.5}, {"rounds": 1, "steps": 25}, {"adversarial": 0}],
)
def test_each_part_of_the_loss_reaches_the_network(job, network, change):
    without = OnnxNetwork(run(changed(job, **change)))
    assert np.abs(without.logits(raw_rows(job)) - network.logits(raw_rows(job))).max() > 1e-3


def test_labelled_feedback_outweighs_the_networks_own_guesses(job):
    guesses = job.input.aligned.logits(raw_rows(job)).argmax(1)
    told = np.where(guesses == 0, 1, -1)
    network = OnnxNetwork(run(Job(replace(job.input, target_labels=told))))
    answers = network.logits(raw_rows(job)).argmax(1)
    assert np.mean(answers[told == 1] == 1) > 0.8


def test_the_partial_setting_stops_answering_with_absent_classes():
    world, rng = World(separation=1.5), np.random.default_rng(5)
    model = SourceModel.fit(*world.draw(1000, rng))
    rows, labels = world.draw(3000, rng, mix=[0.5, 0.5, 0, 0, 0])
    adapter = Adapter(model, setting="partial").partial_fit(rows[:400])
    tuned, aligned = tuned_and_aligned(adapter, rows[400:])
    assert np.mean(tuned > 1) < 0.75 * np.mean(aligned > 1)
    assert np.mean(tuned == labels[400:]) > np.mean(aligned == labels[400:])


def test_the_open_setting_calls_a_new_class_unknown():
    world, rng = World(separation=5), np.random.default_rng(6)
    model = SourceModel.fit(*world.draw(600, rng, mix=[0.25, 0.25, 0.25, 0.25, 0]))
    rows, labels = world.draw(1000, rng)
    adapter = Adapter(model, setting="open").partial_fit(rows[:500])
    tuned, _ = tuned_and_aligned(adapter, rows[500:])
    recalls = [np.mean(tuned[labels[500:] == label] == label) for label in range(5)]
    assert min(recalls) > 0.8


def test_a_tuning_that_diverges_gives_an_error_and_no_network(job):
    with pytest.raises(ValueError, match="diverged"):
        run(changed(job, adversarial=1e39))


@pytest.mark.parametrize(("width", "level"), [(8, 0), (300, 0), (48, 30_000)])
def test_narrow_wide_and_offset_features_can_be_tuned(width, level):
    world, rng = World(width, classes=2, separation=6), np.random.default_rng(7)
    features, labels = world.draw(600, rng)
    features += level
    adapter = Adapter(SourceModel.fit(features[:200], labels[:200])).partial_fit(features[200:400])
    tuned, aligned = tuned_and_aligned(adapter, features[400:])
    assert np.mean(tuned == labels[400:]) >= np.mean(aligned == labels[400:]) - 0.03


def test_a_gpu_that_torch_sees_but_cannot_use_falls_back_to_the_cpu(job, network, monkeypatch):
    def on_cpu_only(network, device):
        if device == "cuda":
            raise RuntimeError("no kernel image is available for execution on the device")
        return network

    answers = iter([True])  # to the trainer; torch itself asks again
    monkeypatch.setattr("torch.cuda.is_available", lambda: next(answers, False))
    monkeypatch.setattr("torch.nn.Module.to", on_cpu_only)
    with pytest.warns(UserWarning, match="training on the CPU.*no kernel image"):
        assert type(network)(run(job)).onnx == network.onnx
