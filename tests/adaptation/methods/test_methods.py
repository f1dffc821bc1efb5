"""The table of methods, and what each of them promises."""

import subprocess
import sys

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.methods.learned import WEIGHTS
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.methods.table import METHODS
from streamda.model.affine import Affine
from streamda.subspace.estimator import SubspaceAlignment
from tests.adaptation.cameras import accuracy, offset, restarted


class MeanRemoval:
    """A whole method, as its file would hold it."""

    def fit(self, source, evidence):
        return Candidate(Affine(source.weights, source.bias - evidence.mean @ source.weights))


def test_a_new_method_is_one_class_and_one_line(monkeypatch, world, model, rng):
    monkeypatch.setitem(METHODS, "mean", MeanRemoval())
    rows, labels = world.draw(1500, rng)
    rows += offset(world)
    adapter = restarted(Adapter(model, method="mean").partial_fit(rows[:500]))
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) + 0.15
    assert "where the evidence allows" in adapter.status().reason


def test_an_unknown_method_is_refused_with_the_choices(model):
    with pytest.raises(ValueError, match="'coral'; choose one of learned, sa, offset"):
        Adapter(model, method="coral")


@pytest.mark.parametrize("setting", ["closed", "open"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_undoes_an_offset_and_takes_labels(world, model, rng, method, setting):
    rows, labels = world.draw(1500, rng)
    rows += offset(world)
    adapter = Adapter(model, method=method, setting=setting).partial_fit(rows[:500])
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) + 0.1
    adapter.label({item.ref: labels[int(item.ref)] for item in adapter.review(10)})
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) + 0.1


def test_unguarded_sa_answers_as_the_batch_estimator_does(rng):
    world = World(separation=2)
    (source, labels), (rows, _) = world.draw(600, rng), world.draw(900, rng)
    rows = rows * rng.uniform(0.3, 3, world.width) + 5 * rng.normal(size=world.width)
    model = SourceModel.fit(source, labels)
    rows = model.centre + (rows - rows.mean(0)) / rows.std() + offset(world)
    adapter = Adapter(model, method="sa", guarded=False).partial_fit(rows)
    batch = SubspaceAlignment(adapter.status().dims).fit(source, labels, rows).predict(rows)
    assert accuracy(adapter, rows, batch) > 0.9 > accuracy(model, rows, batch) + 0.1


def test_the_order_of_classes_does_not_matter_to_the_network(world, rng):
    (source, labels), rows = world.draw(500, rng), world.draw(200, rng)[0] + offset(world, 0.6)
    names = np.array([3, 0, 4, 1, 2])
    plain, renamed = (
        Adapter(SourceModel.fit(source, each)).partial_fit(rows) for each in (labels, names[labels])
    )
    assert plain.status().influence > 0
    assert accuracy(renamed, rows, names[plain.predict(rows)]) > 0.98


@pytest.mark.parametrize(("width", "classes"), [(8, 3), (20, 30), (128, 110)])
def test_outside_its_range_the_default_is_the_plain_method(rng, width, classes):
    world = World(width, classes, separation=4)
    model, rows = SourceModel.fit(*world.draw(8 * classes + 200, rng)), world.draw(200, rng)[0]
    rows += 0.7 * world.means[0] - 0.7
    default, plain = (Adapter(model, method=x).partial_fit(rows) for x in ("learned", "offset"))
    assert default.status().version > 0
    assert np.array_equal(default.predict_proba(rows), plain.predict_proba(rows))


def test_the_default_method_is_small_and_runs_without_torch(model_path):
    assert WEIGHTS.stat().st_size < 10**6
    program = f"""
import sys
from streamda import Adapter, SourceModel
model = SourceModel.load({str(model_path)!r})
assert Adapter(model).partial_fit(model.restore_units(model.sample[:99])).status().dims
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
