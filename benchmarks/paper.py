"""The Office-Caltech10 tables of Fernando et al. (2013), beside the published figures.

python -m benchmarks.paper DATA_FOLDER [--samples 20] [--gamma 1e6]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.tables import print_table
from harness.suites import domains
from streamda import Adapter, SourceModel
from streamda.arrays import Indices, Matrix
from streamda.subspace.classifiers import Classifier, choose_dims, train
from streamda.subspace.divergence import hdh, tdas
from streamda.subspace.estimator import Subspace, SubspaceAlignment, aligned_axes, max_dims

TASKS = [(source, target) for target in "ACDW" for source in "ACDW" if source != target]
DELTA = 0.1
# The paper does not give its ε. A z-scored row of 800 values has a squared length near 800.
SIM_EPSILON, COSINE_EPSILON = 80, 0.5
PUBLISHED = {
    ("NN", "none"): [21.5, 26.9, 20.8, 22.8, 24.8, 16.4, 22.4, 21.7, 40.5, 23.3, 20.0, 53.0],
    ("NN", "baseline 1"): [38.0, 29.8, 35.5, 30.9, 29.6, 31.3, 34.6, 37.4, 71.8, 35.1, 33.5, 74.0],
    ("NN", "baseline 2"): [40.5, 33.0, 38.0, 33.3, 31.2, 31.9, 34.7, 36.4, 72.9, 36.8, 34.4, 78.4],
    ("NN", "GFK"): [36.9, 32.5, 31.1, 35.6, 29.8, 27.2, 35.2, 35.2, 70.6, 34.4, 33.7, 74.9],
    ("NN", "SA"): [39.0, 38.0, 37.4, 35.3, 32.4, 32.3, 37.6, 39.6, 80.3, 38.6, 36.8, 83.6],
    ("SVM", "baseline 1"): [44.3, 36.8, 32.9, 36.8, 29.6, 24.9, 36.1, 38.9, 73.6, 42.5, 34.6, 75.4],
    ("SVM", "baseline 2"): [44.5, 38.6, 34.2, 37.3, 31.6, 28.4, 32.5, 35.3, 73.6, 37.3, 34.2, 80.5],
    ("SVM", "GFK"): [44.8, 37.9, 37.1, 38.3, 31.4, 29.1, 37.9, 36.1, 74.6, 39.8, 34.9, 79.1],
    ("SVM", "SA"): [46.1, 42.0, 39.3, 39.9, 35.0, 31.8, 38.8, 39.4, 77.9, 39.6, 38.9, 82.3],
}
PUBLISHED_TDAS = [1.25, 3.34, 2.74, 2.84, 4.26]
PUBLISHED_HDH = [98.1, 99.0, 99.0, 74.3, 53.2]
METHODS = ["none", "baseline 1", "baseline 2", "GFK", "SA"]
COLUMNS = {"sim": "NN by Sim", "cosine": "NN by cosine", "svm": "SVM"}
PUBLISHED_AFTER = {"cosine": "NN", "svm": "SVM"}


class Office(NamedTuple):
    histograms: Matrix
    subspace: Subspace
    labels: Indices
    rows_per_class: int


def load_office(data: Path) -> dict[str, Office]:
    found = {}
    for name, features, labels in domains(data, "surf"):
        histograms = normalize(features, "l1")
        sample = 8 if name.startswith("dslr") else 20
        found[name[0].upper()] = Office(histograms, Subspace.fit(histograms), labels, sample)
    return found


def geodesic_flow(source_axes: Matrix, target_axes: Matrix) -> Matrix:
    """A projection whose dot product is the geodesic flow kernel (Gong et al. 2012).

    The kernel integrates over the subspaces on the shortest path between the two; four Gauss nodes
    give that integral to four digits.
    """
    left, cosines, right = np.linalg.svd(source_axes.T @ target_axes)
    start, end = source_axes @ left, target_axes @ right.T
    away, angles = normalize(end - start * cosines, axis=0), np.arccos(cosines.clip(max=1))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    return np.hstack(
        [
            np.sqrt(weight / 2) * (start * np.cos(time * angles) + away * np.sin(time * angles))
            for time, weight in zip((nodes + 1) / 2, weights, strict=True)
        ]
    )


def projector(
    method: str, source: Office, target: Office
) -> Callable[[int], tuple[Matrix, Matrix]]:
    """For each d, all source and target rows as the method sees them."""

    @cache
    def project(dims: int) -> tuple[Matrix, Matrix]:
        source_rows, target_rows = source.subspace.rows, target.subspace.rows
        source_axes, target_axes = source.subspace.axes[:, :dims], target.subspace.axes[:, :dims]
        if method == "none":
            return source_rows, target_rows
        if method == "SA":
            return source_rows @ aligned_axes(source_axes, target_axes), target_rows @ target_axes
        if method == "GFK":
            shared = geodesic_flow(source_axes, target_axes)
        else:
            shared = source_axes if method == "baseline 1" else target_axes
        return source_rows @ shared, target_rows @ shared

    return project


def labelled_sample(source: Office, seed: int) -> Indices:
    rng = np.random.default_rng(seed)
    by_class = (np.flatnonzero(source.labels == label) for label in np.unique(source.labels))
    return np.concatenate([rng.permutation(rows)[: source.rows_per_class] for rows in by_class])


def accuracy(
    method: str, classifier: Classifier, source: Office, target: Office, gamma: float, samples: int
) -> tuple[float, float]:
    """Percent right and the chosen d, averaged over the source samples."""
    project = projector(method, source, target)
    limit = 1 if method == "none" else max_dims(source.subspace, target.subspace, gamma, DELTA)

    def run(seed: int) -> tuple[float, int]:
        sample = labelled_sample(source, seed)
        classes = source.labels[sample]
        if method == "SA":
            labels = np.full(len(source.labels), None)
            labels[sample] = classes
            model = SubspaceAlignment(classifier=classifier, gamma=gamma, delta=DELTA, seed=seed)
            model.fit(source.subspace, labels, target.subspace)
            dims, predicted = model.dims_, model.predict(target.histograms)
        else:
            dims = choose_dims(classifier, lambda d: project(d)[0][sample], classes, limit, seed)
            source_points, target_points = project(dims)
            predicted = train(classifier, source_points[sample], classes)(target_points)
        return 100 * np.mean(predicted == target.labels), dims

    percent, dims = np.mean([run(seed) for seed in range(samples)], axis=0)
    return percent, dims


def print_accuracy(
    tasks: list[tuple[Office, Office]], gamma: float, samples: int, methods: list[str]
) -> None:
    def cells(values: list[float] | Matrix) -> list[str]:
        return [*(f"{value:.1f}" for value in values), f"**{np.mean(values):.1f}**"]

    def lines() -> Iterator[list[str]]:
        for method in methods:
            for classifier, name in COLUMNS.items():
                runs = [accuracy(method, classifier, *task, gamma, samples) for task in tasks]
                percent, dims = np.transpose(runs)
                size = "all" if method == "none" else f"{dims.mean():.0f}"
                yield [method, name, *cells(percent), size]
                paper = PUBLISHED_AFTER.get(classifier)
                if (paper, method) in PUBLISHED:
                    yield [method, f"*published {paper}*", *cells(PUBLISHED[paper, method]), ""]

    print_table(["method", "classifier", *map("→".join, TASKS), "mean", "d"], lines())


def print_divergence(tasks: list[tuple[Office, Office]], gamma: float) -> None:
    measures = defaultdict(list)
    for source, target in tasks:
        dims = max_dims(source.subspace, target.subspace, gamma, DELTA)
        for method in METHODS:
            points = projector(method, source, target)(dims)
            measures["TDAS by Sim"].append(tdas(*points, epsilon=SIM_EPSILON))
            measures["TDAS by cosine"].append(tdas(*map(normalize, points), epsilon=COSINE_EPSILON))
            measures["HΔH"].append(100 * hdh(*points))
    means = {
        name: np.reshape(values, (len(tasks), -1)).mean(0) for name, values in measures.items()
    }
    means |= {"*published TDAS*": PUBLISHED_TDAS, "*published HΔH*": PUBLISHED_HDH}
    order = ["TDAS by Sim", "TDAS by cosine", "*published TDAS*", "HΔH", "*published HΔH*"]
    print_table(
        ["mean of the 12 tasks", *METHODS],
        ([name, *(f"{value:.2f}" for value in means[name])] for name in order),
    )
    raw = np.mean([hdh(source.histograms, target.histograms) for source, target in tasks])
    print(f"HΔH of the histograms before z-scoring: {100 * raw:.1f}")


def print_streamed(tasks: list[tuple[Office, Office]], samples: int) -> None:
    """`method="sa"` without the guard, beside the batch estimator. Both know only the sample."""

    def run(source: Office, target: Office, seed: int) -> tuple[float, ...]:
        sample = labelled_sample(source, seed)
        rows, labels = source.histograms[sample], source.labels[sample]
        batch = SubspaceAlignment(seed=seed).fit(rows, labels, target.subspace)
        adapter = Adapter(SourceModel.fit(rows, labels), method="sa", guarded=False)
        adapter.partial_fit(np.random.default_rng(seed).permutation(target.histograms))
        answers = (each.predict(target.histograms) for each in (batch, adapter))
        return tuple(100 * np.mean(each == target.labels) for each in answers)

    found = np.mean([[run(*task, seed) for task in tasks] for seed in range(samples)], axis=0)
    lines = zip(("batch", "streamed"), found.T, strict=True)
    rows = [[name, *(f"{x:.1f}" for x in (*scores, scores.mean()))] for name, scores in lines]
    print_table(["SA with an SVM", *map("→".join, TASKS), "mean"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=20, help="random source samples a task")
    parser.add_argument("--gamma", type=float, default=SubspaceAlignment().gamma)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--streamed", action="store_true", help='compare method="sa" instead')
    options = parser.parse_args()
    office = load_office(options.data)
    tasks = [(office[source], office[target]) for source, target in TASKS]
    if options.streamed:
        print_streamed(tasks, options.samples)
        return
    limits = [max_dims(s.subspace, t.subspace, options.gamma, DELTA) for s, t in tasks]
    print(f"γ = {options.gamma:g}: d_max is {min(limits)} to {max(limits)}\n")
    print_accuracy(tasks, options.gamma, options.samples, options.methods)
    print_divergence(tasks, options.gamma)


if __name__ == "__main__":
    main()
