"""Fits one candidate to a stream's labels, by correcting the models that it can build on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.method import Candidate, Method, candidate_of
from streamda.adaptation.outputs import with_outputs
from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Indices, Matrix
from streamda.model.affine import Affine
from streamda.model.predictor import softmax
from streamda.model.source import SourceModel

METHOD_FOLDS = 3  # The method is fitted this many more times, each without some of the labels.
VARIANCES = (0, 2, 10, 50)  # A correction is tried with each of these prior variances.
FACTORS = (0.5, 1, 2, 4)  # The logits are tried at each of these scales.
MISTAKEN = (0.05, 0.2, 0.4, 0.7)  # These shares of the labels may be random.
# Labels say little of the classes that they do not cover. So a correction pays, in nats of
# held-out likelihood, for the share of source rows that it newly gets wrong, the more if the stream
# may move on to such classes. The price has a limit, since a camera may really differ that much.
FORGETTING_PRICE, HIGHEST_PRICE = 250.0, 22.0
SOURCE_ROWS, BLUR = 384, 0.4
PRIOR = 3.0  # The method's fit gains this many nats, and a start from the source model loses them.
STEPS = 30
BIAS = 0.05  # The bias's share of the prior variance. More would favour the labelled classes.
DOUBTED = 0.005  # A label counts half if the fit gives it this probability.
LEAST_TRUST = 0.15  # No label counts less than this, so that several can mend a sure error.


class Proposal(NamedTuple):
    model: Affine
    held_out: Matrix  # each labelled row's logits, from a fit that had not seen its label
    influence: float  # the method's share of the model


def propose(
    source: SourceModel,
    settings: AdapterSettings,
    evidence: Evidence,
    method: Method | None,
    served: Affine,
    influence: float,
) -> Proposal:
    """Correct several models to the labels, and average them by how well they predict others.

    They start from what serves without labels, from the source model, and from the method's fit to
    the labels. `influence` is the method's share of what serves.
    """
    rows, labels = evidence.rows[evidence.labelled], evidence.labels[evidence.labelled]
    unadapted = with_outputs(source, settings, evidence, Candidate(source.affine), 0)
    starts = [Proposal(served, served.logits(rows), influence)]
    starts.append(Proposal(unadapted, unadapted.logits(rows), 0.0))
    if method and (guided := _guided(source, settings, evidence, method)):
        starts.append(guided)

    corrector, remembered = Corrector(evidence), _recall_of_source(source, evidence, served)
    blended, total, at_first = starts[0], -np.inf, remembered(served)
    for place, start in enumerate(starts):
        # Labels set the confidence first, or a correction would be rewarded for merely raising it.
        factor = max(
            FACTORS, key=lambda x: _likelihood(x * start.held_out, labels) - abs(np.log(x))
        )
        for variance in VARIANCES:
            model, held_out = corrector.correct(
                start.model.scaled(factor), factor * start.held_out, variance
            )
            price = np.clip(
                FORGETTING_PRICE * (evidence.exposure + 0.1) * (at_first - remembered(model)),
                0,
                HIGHEST_PRICE,
            )
            merit = _likelihood(held_out, labels) - price - (0, PRIOR, -PRIOR)[place]
            share = float(np.exp(merit - (total := np.logaddexp(total, merit))))
            blended = Proposal(
                blended.model.blend(model, share),
                blended.held_out + share * (held_out - blended.held_out),
                blended.influence + share * (start.influence - blended.influence),
            )
    return blended


def _recall_of_source(
    source: SourceModel, evidence: Evidence, served: Affine
) -> Callable[[Affine], float]:
    """Return a function that scores a model on source rows, moved by the offset that suits it."""
    classes, answers = len(source.classes), served.answers(evidence.rows)
    counts = np.bincount(answers, minlength=classes)[:classes].astype(np.float32)
    offset = evidence.mean - counts @ source.class_means / max(counts.sum(), 1)
    rows, labels = source.sample[:SOURCE_ROWS], source.sample_labels[:SOURCE_ROWS]
    # A camera sees classes less clearly than the source, and nearer to those that it sees often.
    rows = rows + BLUR * (evidence.mean - offset - rows)

    def accuracy(model: Affine) -> float:
        logits, shift = model.logits(rows)[:, :classes], offset @ model.weights[:, :classes]
        return max(float(np.mean((logits + x * shift).argmax(1) == labels)) for x in (0, 0.5, 1))

    return accuracy


def _guided(
    source: SourceModel, settings: AdapterSettings, evidence: Evidence, method: Method
) -> Proposal | None:
    """Return the method's fit to all labels, with held-out logits from its fits to some of them."""
    places = np.flatnonzero(evidence.labelled)
    if len(places) < METHOD_FOLDS:
        return None
    folds, models, partial = folds_in_time(len(places), METHOD_FOLDS), [], evidence
    for fold in range(METHOD_FOLDS + 1):  # The last fit hides no label.
        labels = evidence.labels.copy()
        labels[places[folds == fold]] = -1
        partial = partial.with_labels(labels)  # It keeps what the last fit computed of the rows.
        if not (candidate := candidate_of(method, source, partial)):
            return None
        models.append(with_outputs(source, settings, evidence, candidate, 1))
    logits = np.array([each.logits(evidence.rows[places]) for each in models])
    return Proposal(models[-1], logits[folds, np.arange(len(places))], 1.0)


def _likelihood(logits: Matrix, labels: Indices) -> float:
    """Return the labels' log-likelihood, given the share of wrong labels that fits them best.

    A model thus gains nothing merely by being less sure.
    """
    own, mistaken = softmax(logits)[np.arange(len(labels)), labels], np.c_[[*MISTAKEN]]
    return float(np.log((1 - mistaken) * own + mistaken / logits.shape[1]).sum(1).max())


def folds_in_time(count: int, folds: int) -> Indices:
    """Return each row's fold. Neighbours in time share one, so no near-copy judges a frame."""
    return np.arange(count) * min(folds, count) // count


class Corrector:
    """Logistic regressions to add to a model, with a prior that is centred on that model.

    They see a window's rows in the stream's basis, from the window's middle, and with the
    directions turned down in which the rows of one class differ anyway.
    """

    def __init__(self, evidence: Evidence) -> None:
        rows, self._labels = evidence.rows[evidence.labelled], evidence.labels[evidence.labelled]
        sizes, directions = np.linalg.eigh(evidence.class_covariance)
        damped = sizes.clip(0) + sizes.mean() + 1e-9
        view = evidence.basis @ directions / np.sqrt(damped)

        # With means in place of medians, a few outliers would make all other rows look alike.
        points = evidence.rows @ view
        middle = np.median(points, 0)
        size = np.sqrt(np.median(np.square(points - middle).sum(1))) + 1e-3
        near = np.linalg.norm(rows @ view - middle, axis=1) < 2 * size
        if 2 * size**2 < np.sum(sizes / damped) and len(set(self._labels[near])) < 2:
            # The window shows one picture, so its rows are told from the source's instead.
            middle, size = np.zeros_like(middle), np.linalg.norm(middle) + size
        weights = np.pad(view / size, ((0, 0), (0, 1)))
        features = Affine(weights, np.append(-middle / size, np.float32(BIAS**0.5)))
        # A fit lies in the span of its rows, which is small while labels are few.
        used = np.linalg.svd(features.logits(rows), full_matrices=False)[2].T
        self._features = Affine(features.weights @ used, features.bias @ used)
        self._design = self._features.logits(rows)

        # There are ten folds while labels are few, and fewer as each fit costs more.
        self._folds = folds_in_time(len(rows), min(max(320 // len(rows), 2), 10))
        fits = np.arange(self._folds[-1] + 2)  # The last fit leaves out no fold.
        self._seen = self._design.T * (self._folds != fits[:, None])[:, None]
        self._curvatures = np.linalg.eigh(self._seen @ self._design / 2)

    def correct(self, model: Affine, logits: Matrix, variance: float) -> tuple[Affine, Matrix]:
        """Return the corrected model, and each labelled row's logits from the fit without its fold.

        `logits` are the model's on the labelled rows, held out if it has used their labels.
        `variance` is the prior's, of the change in a typical row's logits. Each step minimises
        Böhning's quadratic bound on the loss, so no step size is needed and none can overshoot.
        """
        if not variance:
            return model, logits
        design, (sizes, directions) = self._design, self._curvatures
        inverses = directions / (sizes.clip(0)[:, None] + 1 / variance) @ directions.swapaxes(1, 2)
        targets = self._labels[:, None] == np.arange(logits.shape[1])
        changes = np.zeros((len(inverses), design.shape[1], logits.shape[1]), np.float32)
        for _ in range(STEPS):
            probabilities = softmax(logits + design @ changes)
            own = probabilities[:, targets][..., None]
            errors = np.maximum(own / (own + DOUBTED), LEAST_TRUST) * (targets - probabilities)
            changes += inverses @ (self._seen @ errors - changes / variance)
        weights, bias = (each @ changes[-1] for each in self._features)
        held_out = (logits + design @ changes)[self._folds, np.arange(len(design))]
        return Affine(model.weights + weights, model.bias + bias), held_out
