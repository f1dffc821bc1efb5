import numpy as np
import pytest

from streamda.dann.pseudo_labels import PseudoLabels
from streamda.model.scores import unit


def guesses(mix, separation, favour=0.0):
    """Pseudo-labels of four clumps, from a first opinion with this bias for class 0."""
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 400, p=mix)
    points = unit(separation * np.eye(4, 8)[labels] + rng.normal(size=(400, 8))).astype("f4")
    logits = points[:, :4] + np.float32([favour, 0, 0, 0])
    beliefs = PseudoLabels(points, logits, np.full(400, -1), "closed").beliefs()
    return labels, logits.argmax(1), beliefs.argmax(1)


def test_a_class_that_the_first_opinion_favours_gives_its_doubtful_rows_back():
    labels, first, found = guesses([0.25] * 4, separation=2, favour=0.3)
    assert np.mean(labels == 0) < np.mean(found == 0) < np.mean(first == 0) - 0.04
    assert np.mean(found == labels) > np.mean(first == labels)


@pytest.mark.parametrize(
    ("mix", "separation"), [([0.46, 0.18, 0.18, 0.18], 8), ([0.94, 0.02, 0.02, 0.02], 3)]
)
def test_a_class_that_really_is_large_stays_so(mix, separation):
    labels, _, found = guesses(mix, separation)
    assert np.mean(found[labels == 0] == 0) > 0.95
