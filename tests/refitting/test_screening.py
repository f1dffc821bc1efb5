import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.examples import Examples
from streamda.records.classes import ClassChange, ClassList
from streamda.refitting.screening import is_arbitrary

WITH_A_THIRD = ClassList([0, 1], (ClassChange(1, None, 2, True),))


def reviewed_camera(seed, separation, labels):
    """A model of two classes, and a shifted camera of three on which a review was answered."""
    world, rng = World(16, 3, separation, seed), np.random.default_rng(seed)
    model = SourceModel.fit(*world.draw(600, rng, [0.5, 0.5, 0]))
    rows, truth = world.draw(300, rng, [1 / 3] * 3)
    rows += np.float32(world.means[0] - world.means[1]) / 2
    adapter = Adapter(model).partial_fit(rows)
    told = [int(item.ref) for item in adapter.review(labels)]
    rest = np.setdiff1d(np.arange(300), told)
    names = [*truth[told].tolist(), *adapter.predict(rows[rest]).tolist()]
    return model, Examples(rows[np.r_[told, rest]], names, labels, None)


@pytest.mark.parametrize("labels", [20, 40])
def test_right_labels_of_an_added_class_do_not_make_a_camera_look_arbitrary(labels):
    assert not any(is_arbitrary(*reviewed_camera(x, 1.5, labels), WITH_A_THIRD) for x in range(10))


def test_shuffled_labels_are_still_found_beside_an_added_class():
    model, examples = reviewed_camera(0, 4, 100)
    shuffled = np.random.default_rng(0).permutation(examples.labels[:100]).tolist()
    spoiled = examples._replace(labels=shuffled + examples.labels[100:])

    assert is_arbitrary(model, spoiled, WITH_A_THIRD)
    assert not is_arbitrary(model, examples, WITH_A_THIRD)
