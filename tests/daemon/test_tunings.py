"""The order of tunings, with a trainer whose jobs end when a test says so."""

from concurrent.futures import Future

import numpy as np
import pytest

from harness.states import feed, lone_stream
from streamda import Adapter
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Batch
from streamda.daemon.settings import Settings
from streamda.dann.graph import INPUT, Graph
from streamda.dann.trainer import TrainerError
from streamda.wire.messages import Refusal

PERIOD = 1000


class HeldTrainer:
    slots = 1

    def submit(self, job):
        self.job = Future()
        return self.job


@pytest.fixture
def trainer():
    return HeldTrainer()


@pytest.fixture
def tunings(trainer, monkeypatch):
    monkeypatch.setattr("streamda.daemon.learner.tunings.open_trainer", lambda _: (trainer, "on"))
    return Tunings(Settings(tune_every=PERIOD), wake=lambda: None)


@pytest.fixture
def make_stream(model, world, tunings):
    def make(name, waited, rows=600):
        stream = lone_stream(model, name, tunings.outcomes)
        shift = 0.8 * (world.means[0] - world.means[1]).astype(np.float32)
        features = world.draw(rows, np.random.default_rng(0))[0] + shift
        feed(stream, Batch(name, features.tobytes(), None, {}))
        stream.progress.tuned_at -= waited
        return stream

    return make


@pytest.fixture
def network(model):
    graph = Graph(model.width)
    logits = graph.affine(INPUT, model.predictor.weights, model.predictor.bias)
    return graph.finish(logits, "logits", len(model.classes))


def test_requests_go_first_and_then_whoever_is_due_and_has_waited_longest(
    tunings, trainer, make_stream
):
    streams = [
        make_stream("due", PERIOD + 1),
        make_stream("overdue", 2 * PERIOD),
        make_stream("recent", 1),
        make_stream("few rows", 3 * PERIOD, rows=20),
        make_stream("asked for", 0),
    ]
    tunings.request(streams[-1])
    order = []
    for _ in streams:
        tunings.advance(streams)
        if training := [each.name for each in streams if tunings.describe(each) == "training"]:
            order += training
            trainer.job.set_exception(TrainerError("no memory"))
    assert order == ["asked for", "overdue", "due"]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [(TimeoutError("late"), "timeout"), (TrainerError("killed"), "failed"), (b"junk", "failed")],
)
def test_a_job_that_fails_is_counted_and_shown_and_leaves_the_model(
    tunings, trainer, make_stream, result, outcome
):
    stream = make_stream("gate", PERIOD)
    serving = stream.predictor
    tunings.advance([stream])
    (trainer.job.set_result if result == b"junk" else trainer.job.set_exception)(result)
    tunings.advance([stream])
    assert +tunings.outcomes == {outcome: 1}
    assert tunings.describe(stream).startswith("the last tuning failed")
    assert stream.predictor is serving
    assert stream.error is None


@pytest.mark.parametrize("abandoned", [False, True])
def test_a_network_goes_to_the_guard_unless_its_stream_was_reset_meanwhile(
    tunings, trainer, make_stream, network, abandoned
):
    stream = make_stream("gate", PERIOD)
    tunings.advance([stream])
    if abandoned:
        tunings.abandon(stream)
    trainer.job.set_result(network)
    tunings.advance([stream])
    assert stream.status.in_shadow != abandoned
    assert stream.status.serving == "aligned"


def test_a_request_that_cannot_be_met_says_why(tunings, make_stream):
    with pytest.raises(Refusal, match="enough rows"):
        tunings.request(make_stream("new", 0, rows=8))
    stream = make_stream("frozen", 0)
    stream.tell(Adapter.freeze)
    with pytest.raises(Refusal, match="resume it first"):
        tunings.request(stream)


def test_the_wait_between_fruitless_tunings_outlasts_a_restart(
    tunings, trainer, make_stream, model
):
    stream, restarted = make_stream("gate", 0), lone_stream(model)
    for _ in range(3):
        tunings.request(stream)
        tunings.advance([stream])
        trainer.job.set_exception(TrainerError("no memory"))
        tunings.advance([stream])
    restarted.restore(restarted.source, stream.state())
    assert "the last 3 tunings gained nothing" in tunings.describe(restarted)
