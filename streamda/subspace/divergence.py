"""The paper's two measures of how far apart two projected domains lie."""

import numpy as np

from streamda.arrays import Matrix
from streamda.subspace.classifiers import chunks, train


def tdas(source_points: Matrix, target_points: Matrix, epsilon: float) -> float:
    """Target density around source: the mean number of target rows with Sim ≥ ε to a source row.

    Higher is closer. It grows with the number of target rows, so compare it at a fixed number.
    """
    near = sum(
        np.count_nonzero(chunk @ target_points.T >= epsilon) for chunk in chunks(source_points)
    )
    return int(near) / len(source_points)


def hdh(source_points: Matrix, target_points: Matrix, seed: int = 0) -> float:
    """HΔH: held-out accuracy of a linear SVM that tells source from target. 0.5 means alike.

    Both domains give equally many rows, so that naming the larger one earns nothing.
    """
    half = min(len(source_points), len(target_points)) // 2
    if not half:
        raise ValueError("each domain needs at least two rows: one to train on and one to hold out")
    rng = np.random.default_rng(seed)
    source, target = (rng.permutation(points) for points in (source_points, target_points))
    seen = np.vstack([source[:half], target[:half]])
    held = np.vstack([source[half : 2 * half], target[half : 2 * half]])
    centre, domains = seen.mean(0), np.repeat([0, 1], half)
    return float(np.mean(train("svm", seen - centre, domains)(held - centre) == domains))
