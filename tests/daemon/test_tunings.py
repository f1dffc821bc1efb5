"""The order of tunings, with a trainer whose jobs end when a test says so."""

from concurrent.futures import Future

import numpy as np
import pytest

from streamda.adaptation.settings import AdapterSettings
from streamda.daemon.counters import Tally
from streamda.daemon.learner.stream import Pupil
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Parcel
from streamda.daemon.settings import Settings
from streamda.tuning.graph import INPUT, Graph
from streamda.tuning.trainer import TrainerError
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
def tunings(trainer):
    return Tunings(trainer, "on", Settings(tune_every=PERIOD), wake=lambda: None)


@pytest.fixture
def stream(model, world, tunings):
    def stream(name, waited, rows=600):
        pupil = Pupil(name, Tally(1).stream(0), model, AdapterSettings(), tunings.outcomes)
        shift = 0.8 * (world.means[0] - world.means[1]).astype(np.float32)
        features = world.draw(rows, np.random.default_rng(0))[0] + shift
        pupil.learn(Parcel(name, features.tobytes(), None, {}))
        pupil.tuned_at -= waited
        return pupil

    return stream


@pytest.fixture
def network(model):
    graph = Graph(model.width)
    logits = graph.affine(INPUT, model.predictor.weights, model.predictor.bias)
    return graph.finish(logits, "logits", len(model.classes))


def test_requests_go_first_and_then_whoever_is_due_and_has_waited_longest(tunings, trainer, stream):
    pupils = [
        stream("due", PERIOD + 1),
        stream("overdue", 2 * PERIOD),
        stream("recent", 1),
        stream("few rows", 3 * PERIOD, rows=20),
        stream("asked for", 0),
    ]
    tunings.request(pupils[-1])
    order = []
    for _ in pupils:
        tunings.advance(pupils)
        if training := [each.name for each in pupils if tunings.describe(each) == "training"]:
            order += training
            trainer.job.set_exception(TrainerError("no memory"))
    assert order == ["asked for", "overdue", "due"]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [(TimeoutError("late"), "timeout"), (TrainerError("killed"), "failed"), (b"junk", "failed")],
)
def test_a_job_that_fails_is_counted_and_shown_and_leaves_the_model(
    tunings, trainer, stream, result, outcome
):
    pupil = stream("gate", PERIOD)
    serving = pupil.adapter.predictor
    tunings.advance([pupil])
    (trainer.job.set_result if result == b"junk" else trainer.job.set_exception)(result)
    tunings.advance([pupil])
    assert +tunings.outcomes == {outcome: 1}
    assert tunings.describe(pupil).startswith("the last tuning failed")
    assert pupil.adapter.predictor is serving
    assert pupil.error is None


@pytest.mark.parametrize("abandoned", [False, True])
def test_a_network_goes_to_the_guard_unless_its_stream_was_reset_meanwhile(
    tunings, trainer, stream, network, abandoned
):
    pupil = stream("gate", PERIOD)
    tunings.advance([pupil])
    if abandoned:
        tunings.abandon(pupil)
    trainer.job.set_result(network)
    tunings.advance([pupil])
    assert pupil.status.in_shadow != abandoned
    assert pupil.status.serving == "aligned"


def test_a_request_that_cannot_be_met_says_why(tunings, stream):
    with pytest.raises(Refusal, match="enough rows"):
        tunings.request(stream("new", 0, rows=8))
    pupil = stream("frozen", 0)
    pupil.adapter.freeze()
    pupil.take_note()
    with pytest.raises(Refusal, match="resume it first"):
        tunings.request(pupil)
