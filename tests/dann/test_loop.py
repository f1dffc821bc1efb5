from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from streamda.dann.job import Examples, TuningSettings  # noqa: E402
from streamda.dann.loop import train  # noqa: E402

SETTINGS = TuningSettings(steps=30, batch=32, adversarial=0.5)
SOURCE_ONLY = replace(SETTINGS, adversarial=0, threshold=1)


def domains(target_classes=(0, 1, 2), shift=0.0):
    """Three classes in the source, along an axis each, and a camera that is shifted."""
    rng = np.random.default_rng(0)
    truth = np.r_[rng.integers(0, 3, 300), rng.choice(target_classes, 300)]
    rows = 3 * np.eye(6)[truth] + rng.normal(0, 0.4, (600, 6))
    rows[300:, [0, 5]] += shift
    is_target = np.repeat([0, 1], 300)
    return Examples(rows.astype(np.float32), np.where(is_target, -1, truth), is_target), truth[300:]


def answers(examples, settings, outputs=3, seed=0):
    torch.manual_seed(0)
    features = torch.nn.Sequential(torch.nn.Linear(6, 32), torch.nn.ReLU())
    network = torch.nn.Sequential(features, torch.nn.Linear(32, outputs))
    network = train(network, examples, settings, seed)
    return network(torch.tensor(examples.inputs[300:])).detach().numpy()


def test_the_adversary_and_the_rounds_recover_a_camera_that_the_source_alone_misses():
    examples, truth = domains(shift=3.0)
    assert np.mean(answers(examples, SOURCE_ONLY).argmax(1) == truth) < 0.8
    assert np.mean(answers(examples, SETTINGS).argmax(1) == truth) > 0.9


def test_a_few_true_labels_of_a_camera_are_learned_and_never_replaced_by_guesses():
    examples, truth = domains(target_classes=(0, 3))
    examples.inputs[300:][truth == 3, 1] += 3  # these look like class 1, but are of class 2
    examples.labels[300 + np.flatnonzero(truth == 3)[:30]] = 2
    told = answers(examples, SETTINGS)[truth == 3].argmax(1)
    assert np.mean(told == 2) > 0.9


def test_the_partial_setting_keeps_a_camera_out_of_the_classes_that_it_lacks():
    examples, truth = domains(target_classes=(0,), shift=1.0)
    partial, settings = examples._replace(setting="partial"), replace(SETTINGS, adversarial=3)
    assert np.mean(answers(partial, settings).argmax(1) == truth) > 0.95


def test_the_open_setting_answers_unknown_for_a_class_that_the_source_lacks():
    examples, truth = domains(target_classes=(0, 1, 2, 3))
    found = answers(examples._replace(setting="open"), SETTINGS, outputs=4).argmax(1)
    assert np.mean(found[truth == 3] == 3) > 0.8
    assert np.mean(found[truth < 3] == truth[truth < 3]) > 0.9


def test_a_seed_repeats_a_training_and_another_seed_does_not():
    examples, short = domains()[0], replace(SETTINGS, steps=2)
    assert np.array_equal(answers(examples, short), answers(examples, short))
    assert not np.array_equal(answers(examples, short), answers(examples, short, seed=1))


def test_training_that_diverges_is_refused():
    examples = domains()[0]
    examples.inputs[:] = np.inf
    with pytest.raises(ValueError, match="diverged"):
        answers(examples, replace(SETTINGS, steps=1))
