"""Whatever serves is watched between refreshes."""

import numpy as np

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.dann.graph import INPUT, Graph
from streamda.dann.runtime import OnnxNetwork
from tests.adaptation.cameras import accuracy, offset, restarted

ROWS = 1536  # after so many, a stream is refreshed only every few hundred rows


def decisions(adapter):
    return adapter.status().decisions[-1].number


def assert_watched(adapter, rows):
    """Rows whose answers adapting changes must bring a new decision sooner than others do."""
    while decisions(restarted(adapter).partial_fit(rows[:128])) > decisions(adapter):
        adapter.partial_fit(rows[:64])  # until no refresh is about to fall due anyway
        rows = rows[64:]
    changed = adapter.predict(rows) != adapter.model.predict(rows)
    suspect = restarted(adapter).partial_fit(np.r_[rows[changed][:64], rows[:64]])
    assert np.count_nonzero(changed) >= 64
    assert decisions(suspect) > decisions(adapter)
    assert suspect.status().drift_events == 0, "the drift detector noticed, not the guard"


def test_an_alignment_is_watched(world, model, rng):
    rows = world.draw(ROWS + 8000, rng)[0] + offset(world, 0.7)
    assert_watched(Adapter(model).partial_fit(rows[:ROWS]), rows[ROWS:])


def test_labels_are_watched_where_the_alignment_was_refused(rng):
    world = World(separation=2)
    rows, labels = world.draw(1500, rng)
    model = SourceModel.fit(rows, labels)
    rows, labels = world.draw(ROWS + 12_000, rng, [1, 0, 0, 0, 0])
    adapter = Adapter(model).partial_fit(rows[:ROWS])
    adapter.label({item.ref: labels[int(item.ref)] for item in adapter.review(40)})
    assert_watched(adapter, rows[ROWS:])


def test_a_tuned_network_is_watched():
    world, rng = World(separation=2), np.random.default_rng(5)
    model = SourceModel.fit(*world.draw(15, rng))
    rows, labels = world.draw(ROWS + 8000, rng)
    better, graph = SourceModel.fit(rows[-3000:], labels[-3000:]).predictor, Graph(model.width)
    logits = graph.affine(INPUT, 9 * better.weights, 9 * better.logits(0 * rows[:1])[0])
    adapter = Adapter(model).partial_fit(rows[: ROWS - 64])
    adapter.offer(OnnxNetwork(graph.finish(logits, "logits", 5)), adapter.status().scene)
    adapter.partial_fit(rows[ROWS - 64 : ROWS], labels[ROWS - 64 : ROWS])
    assert_watched(adapter, rows[ROWS:])
    assert adapter.status().serving == "tuned"


def test_two_labels_do_not_free_a_tuned_network_from_the_allowance(rng):
    world = World()
    model, (rows, labels) = SourceModel.fit(*world.draw(800, rng)), world.draw(1500, rng)
    rows += 0.9 * rng.normal(size=rows.shape).astype(np.float32)
    adapter = Adapter(model).partial_fit(rows[:700])
    before, graph = accuracy(adapter, rows, labels), Graph(model.width)
    always_0 = graph.affine(INPUT, np.zeros((model.width, 5)), np.array([200.0, 0, 0, 0, 0]))
    adapter.offer(OnnxNetwork(graph.finish(always_0, "logits", 5)), adapter.status().scene)
    missed = 700 + np.flatnonzero((labels[700:] == 0) & (adapter.predict(rows[700:]) != 0))[:2]
    adapter.partial_fit(rows[missed], labels[missed])
    for message in np.split(world.draw(200, rng)[0], 25):
        assert accuracy(adapter.partial_fit(message), rows, labels) > before - 0.2
    assert any("a tuned model was refused" in each.reason for each in adapter.status().decisions)
