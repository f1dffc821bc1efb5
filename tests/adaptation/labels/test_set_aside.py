"""Labels that an operator has put out of use."""

import numpy as np
import pytest

from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, offset


@pytest.fixture(scope="module")
def newer(world):
    return SourceModel.fit(*world.draw(800, np.random.default_rng(5)))


@pytest.fixture
def camera(world, rng):
    rows, labels = world.draw(1000, rng)
    return rows + offset(world), labels


@pytest.fixture
def rolled_back(model, camera):
    """Twenty good labels, and then a sheet of wrong ones that an operator has rolled back."""
    rows, labels = camera
    adapter = Adapter(model).partial_fit(rows[:500])
    adapter.teach(rows[:20], labels[:20])
    adapter.teach(rows[400:500], (labels[400:500] + 1) % 5)
    assert accuracy(adapter, *camera) < 0.5
    adapter.rollback()
    return adapter


def test_what_was_rolled_back_stays_out_of_use_under_a_new_model(rolled_back, newer, camera):
    assert accuracy(rolled_back.carried_to(newer), *camera) > 0.85


def test_what_was_rolled_back_stays_out_of_use_until_it_is_given_again(rolled_back, camera):
    rolled_back.resume()
    assert accuracy(rolled_back.partial_fit(camera[0][500:]), *camera) > 0.85
    assert [each.in_use for each in rolled_back.labels()] == [True] * 20 + [False] * 100
    rolled_back.teach(*rolled_back.labelled())
    assert rolled_back.status().labels_set_aside == 0


@pytest.mark.parametrize("then", ["freeze", "rollback"])
def test_labels_given_to_a_frozen_stream_wait_for_a_resume_whatever_else_comes(
    model, newer, camera, then
):
    adapter = Adapter(model).partial_fit(camera[0][:500])
    adapter.freeze()
    adapter.teach(camera[0][400:500], (camera[1][400:500] + 1) % 5)
    getattr(adapter, then)()
    assert accuracy(adapter.carried_to(newer), *camera) > 0.85


def test_a_row_that_is_sent_again_does_not_overrule_a_person(model, camera):
    adapter = Adapter(model).partial_fit(camera[0][:3], [0, 0, 0])
    adapter.label({"0": 1, "1": None})
    adapter.partial_fit(camera[0][:3], [2, 2, 2])
    assert [(each.label, each.origin) for each in adapter.labels()] == [(1, "taught"), (2, "sent")]


def test_labels_follow_their_extractor_and_can_be_withdrawn_under_any_model(world, model, rng):
    ours, theirs = (SourceModel.fit(*world.draw(100, rng), extractor=x) for x in ("ours", "theirs"))
    adapter = Adapter(model)
    adapter.teach(*world.draw(2, rng))
    adapter = adapter.carried_to(ours).carried_to(theirs)
    assert [each.in_use for each in adapter.labels()] == [False, False]
    adapter.label({adapter.labels()[0].id: None})
    assert [each.in_use for each in adapter.carried_to(ours).labels()] == [True]


def test_labels_out_of_use_never_block_new_ones(model, world, rng):
    adapter = Adapter(model)
    adapter.freeze()
    adapter.teach(*world.draw(4096, rng))
    adapter.reset()
    assert adapter.teach(*world.draw(10, rng)).accepted == 10
    assert adapter.status().labels == 4106
