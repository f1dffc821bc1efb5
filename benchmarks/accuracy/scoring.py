"""Plays the streams of one fleet to each method, and scores the answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.accuracy.heads import fit_with
from benchmarks.accuracy.peers import PEERS
from harness.fleets import Fleet, accuracy, probabilities, recall
from harness.suites import ALL_SUITES
from streamda import SourceModel
from streamda.adaptation.calibration import SHIPPED
from streamda.arrays import Indices, Matrix, Vector
from streamda.replay.playback import PlaybackSettings, play

SOURCE = "source"  # the method that every other is compared with
ADAPTERS = {  # keywords of `Fleet.adapter`
    "streamda": {},
    "unguarded": {"guarded": False},
    "shipped": {"method": "learned", "calibration": SHIPPED},
    "sa": {"method": "sa"},
    "offset": {"method": "offset"},
}
METHODS = (SOURCE, *PEERS, *ADAPTERS, "tuned")
TUNE_EVERY = 256  # rows

Method = Callable[[Matrix], tuple[Indices, Vector | None]]  # labels, and the confidence in each


class Result(NamedTuple):
    """One method on one stream, in percent."""

    suite: str
    source: str
    camera: str
    order: str
    seed: int
    rows: int
    method: str
    accuracy: float
    recall: float
    confidence_gap: float | None  # how far the mean confidence is from the accuracy
    score: float  # the recall where some classes are rare, as accuracy would hide their loss
    gain: float  # over the source model's score


def results(
    fleet: Fleet,
    orders: Sequence[str],
    seeds: Sequence[int],
    names: Sequence[str],
    head: str | None = None,
) -> list[Result]:
    model = fit_with(head, fleet) if head else fleet.fit()
    methods = {name: _method(name, fleet, model) for name in (SOURCE, *names)}
    found = []
    for order in orders:
        played: list[Result] = []
        for seed in seeds:
            # No seed changes a recorded stream, so it is played once and counted for each.
            if not (played and order == "natural" and ALL_SUITES[fleet.suite].recorded):
                played = _play(fleet, order, seed, methods)
            found += [result._replace(seed=seed) for result in played]
    return found


def _play(fleet: Fleet, order: str, seed: int, methods: dict[str, Method]) -> list[Result]:
    found = []
    for camera, rows, labels in fleet.cameras(order, seed):
        stream, scores = (fleet.suite, fleet.name, camera, order, seed, len(rows)), {}
        for name, method in methods.items():
            predicted, confidence = method(rows)
            measures = accuracy(predicted, labels), recall(predicted, labels)
            error = (
                None if confidence is None else abs(100 * float(confidence.mean()) - measures[0])
            )
            score = scores[name] = measures[order == "rare"]
            found.append(Result(*stream, name, *measures, error, score, score - scores[SOURCE]))
    return found


def _method(name: str, fleet: Fleet, model: SourceModel) -> Method:
    def likeliest(beliefs: Matrix) -> tuple[Indices, Vector]:
        return model.classes[beliefs.argmax(1)], beliefs.max(1)

    def tuned(rows: Matrix) -> tuple[Indices, Vector]:
        settings = PlaybackSettings(fleet.settings, tune_every=TUNE_EVERY)
        played = play(model, rows, settings)
        return model.classes[played.adapted], played.confidence

    if name == SOURCE:
        return lambda rows: likeliest(model.predict_proba(rows))
    if name in ADAPTERS:
        return lambda rows: likeliest(probabilities(fleet.adapter(model, **ADAPTERS[name]), rows))
    if name in PEERS:
        peer = PEERS[name](model, *fleet.source()[:2])
        return lambda rows: (peer(rows), None)
    return tuned
