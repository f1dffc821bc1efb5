"""An episode is one window of a camera's rows, and the later rows that its fit must answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from harness.suites import Domain
from streamda.adaptation.evidence import Evidence
from streamda.adaptation.gate import RANK
from streamda.adaptation.memory.memory import are_distinct, signatures
from streamda.adaptation.methods.learned import describe
from streamda.adaptation.methods.network import Inputs
from streamda.arrays import Indices, Matrix
from streamda.model.head import RECIPES, Head, fit_recipe, principal_axes
from streamda.model.reference import Reference
from streamda.model.scores import class_means, contrasts
from streamda.model.source import even_sample
from streamda.subspace.incremental import IncrementalPCA
from training.sites import Site, log_uniform

WINDOWS = np.array([16, 24, 36, 54, 80, 120, 180, 270, 400, 512])  # rows
# An episode's queries: the rows that come next, rows of the camera's classes in equal numbers, and
# rows of any class, so that a fit does not forget the classes that it has not seen yet.
NEXT, BALANCED, ANY = 64, 48, 16
EPISODES_A_SITE = 12


class Episode(NamedTuple):
    inputs: Inputs  # with sparse links
    truth: Indices  # of the window's rows; the number of classes stands for "unknown"
    query_points: Matrix
    query_logits: Matrix  # the source model's, as classes × rows
    query_truth: Indices


class Source(NamedTuple):
    head: Head
    reference: Reference
    accuracy: float

    def standardise(self, rows: Matrix) -> Matrix:
        return (rows - self.head.centre) / self.head.scale


def episodes(site: Site, rng: np.random.Generator) -> Iterator[Episode]:
    if np.bincount(site.source.labels, minlength=site.classes).min() < 4:
        return
    source = _quick_source(site, rng)
    for _ in range(EPISODES_A_SITE):
        if found := _episode(site, source, site.cameras[rng.integers(len(site.cameras))], rng):
            yield found


def _quick_source(site: Site, rng: np.random.Generator) -> Source:
    """Like `SourceModel.fit`, with one held-out stretch in place of cross-validation."""
    _, features, labels = site.source
    late = np.zeros(len(labels), bool)
    for label in range(site.classes):
        members = np.flatnonzero(labels == label)
        late[members[-max(len(members) // 5, 1) :]] = True
    size = min(int(site.classes * log_uniform(rng, 12, 400)), 800)
    chosen = np.flatnonzero(~late)[even_sample(labels[~late], size)]

    def scored(head: Head) -> tuple[float, Head]:
        right = head.logits(features[late]).argmax(1) == labels[late]
        return float(np.mean(np.bincount(labels[late], right) / np.bincount(labels[late]))), head

    accuracy, head = scored(fit_recipe(features[chosen], labels[chosen], RECIPES[0]))
    if (accuracy < 0.9 and features.shape[1] < 300) or rng.random() < 0.1:
        other = scored(fit_recipe(features[chosen], labels[chosen], RECIPES[rng.integers(1, 3)]))
        if other[0] > accuracy + 0.05 or rng.random() < 0.25:
            accuracy, head = other
    rows, labels = (features[chosen] - head.centre) / head.scale, labels[chosen]
    means, axes = class_means(rows, labels), principal_axes(rows, 96)[0]
    return Source(head, Reference(head.weights, head.bias, means, axes, rows, labels), accuracy)


def stream_order(
    site: Site, labels: Indices, allowed: Indices, rng: np.random.Generator
) -> Indices:
    """Which of the allowed rows a camera sends, and in which order."""
    if site.recorded and rng.random() < 0.5:
        return allowed[0 if rng.random() < 0.5 else rng.integers(len(allowed)) :]
    count, kind = labels.max() + 1, rng.random()
    some = rng.permutation(count) < max(round(rng.uniform(0.1, 0.55) * site.classes), 1)
    if kind < 0.35:
        shares = np.ones(count)
    elif kind < 0.5:
        shares = rng.dirichlet(np.full(count, log_uniform(rng, 0.3, 4)))
        shares /= shares.max()
    elif kind < 0.8:
        shares = np.where(some, 1, rng.choice([0, 0, 0, 0.02]))
    else:
        shares = np.where(some, log_uniform(rng, 0.03, 0.15), 1)
    order = rng.permutation(allowed[rng.random(len(allowed)) < shares[labels[allowed]]])
    if rng.random() < 0.15:  # each class comes in unbroken runs
        order = np.sort(order) if site.recorded else order
        order = order[np.argsort(labels[order], kind="stable")]
        run = int(log_uniform(rng, 4, 150))
        runs = np.arange(len(order)) // run + labels[order]
        order = order[np.argsort(rng.random(runs.max(initial=0) + 1)[runs], kind="stable")]
    return order


def _episode(
    site: Site, source: Source, camera: Domain, rng: np.random.Generator
) -> Episode | None:
    is_open = rng.random() < 0.2
    new_classes = is_open and rng.random() < 0.55
    limit = site.classes + new_classes * max(int(site.classes * log_uniform(rng, 0.15, 1.5)), 1)
    allowed = np.flatnonzero(camera.labels < limit)
    if len(allowed) < 32 or len(order := stream_order(site, camera.labels, allowed, rng)) < 28:
        return None
    truth, rows = np.minimum(camera.labels, site.classes), _faulty(source, camera, rng)

    head = order[: min(len(order) - max(len(order) // 5, 10), 700)]
    marks = signatures(rows[head])
    distinct = np.flatnonzero(are_distinct(marks, marks[:0], source.reference.copy_distance))
    sizes = WINDOWS[len(distinct) >= WINDOWS]
    if not len(sizes):
        return None
    chances = np.sqrt(sizes.clip(max=120))
    size = int(rng.choice(sizes, p=chances / chances.sum()))
    window, end = head[distinct[:size]], distinct[size - 1] + 1
    in_runs = np.mean(truth[order[1:]] == truth[order[:-1]]) > 0.6
    later = order[end : end + max(end // 2, 24)] if in_runs else order[end:]
    unseen = np.setdiff1d(allowed, order[:end])
    queries = np.concatenate(
        [
            np.resize(rng.permutation(later), NEXT),
            _balanced(unseen[np.isin(truth[unseen], truth[order])], truth, BALANCED, rng),
            _balanced(unseen, truth, ANY, rng),
        ]
    )

    pca, reference = IncrementalPCA(RANK), source.reference
    pca.update(rows[window])
    labels = _feedback(reference.logits(rows[window]), truth[window], rng)
    evidence = Evidence(reference, rows[window], labels, pca, is_open)
    inputs, length = describe(evidence, source.accuracy)
    return Episode(
        inputs._replace(links=sparse.coo_array(inputs.links)),
        truth[window],
        (rows[queries] - evidence.mean) @ evidence.basis / length,
        contrasts(reference.logits(rows[queries])).T / reference.spread,
        truth[queries],
    )


def _faulty(source: Source, camera: Domain, rng: np.random.Generator) -> Matrix:
    """A camera's standardised rows, now and then with a further offset and a loss of contrast."""
    rows = source.standardise(camera.features)
    if rng.random() < 0.15:
        offset = rng.standard_normal(8, np.float32) @ (rng.choice(rows, 8) - rows.mean(0))
        rows = rng.uniform(0.6, 1) * rows + log_uniform(rng, 0.1, 0.6) * offset
    return rows


def _balanced(rows: Indices, truth: Indices, count: int, rng: np.random.Generator) -> Indices:
    lots = rng.random(len(rows)) * np.bincount(truth[rows])[truth[rows]]
    return np.resize(rows[np.argsort(lots)], count)


def _feedback(logits: Matrix, truth: Indices, rng: np.random.Generator) -> Indices:
    """Labels for a quarter of the windows: of random rows, of doubtful ones, or of errors alone."""
    labels = np.full(len(truth), -1)
    if rng.random() < 0.75:
        return labels
    second, best = np.sort(logits)[:, -2:].T
    margins = np.argsort(np.argsort(best - second)) / len(truth)
    leanings = 0 * margins, margins, 2.0 * (logits.argmax(1) == truth)
    lots = rng.random(len(truth)) + leanings[rng.choice(3, p=[0.5, 0.38, 0.12])]
    chosen = np.argsort(lots)[: int(log_uniform(rng, 3, 80))]
    mistaken = rng.random(len(chosen)) < rng.choice([0, 0, 0, 0.1, 0.3])
    labels[chosen] = np.where(
        mistaken, rng.integers(logits.shape[1], size=len(chosen)), truth[chosen]
    )
    return labels
