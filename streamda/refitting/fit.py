"""The pooled linear fit, and the source model around it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import Label
from streamda.model.affine import Affine
from streamda.model.bar import Bar
from streamda.model.head import Head, feature_scale, logistic, principal_axes
from streamda.model.scores import contrasts, spread
from streamda.model.source import AXES, SAMPLE_ROWS, SourceModel, even_sample
from streamda.refitting.pool import SOURCE, Pool, capped

# The pooled fit sees how cameras differ, so it needs less shrinkage than a first fit.
FLOOR = 0.1  # no feature's variance counts as less than this share of the mean
STRENGTH = 30.0  # scikit-learn's C
RIDGE, RIDGE_GROWTH = 0.1, 2.0  # of the mean variance in classes, and more for each feature per row
# The old classifier's weight in rows, and the most that rows only it has seen add for each class.
OLD_WEIGHT, OLD_CLASS_WEIGHT = 128.0, 32.0


class PoolHead(NamedTuple):
    """A head, and the pool's label for each of its outputs. Merged outputs have the same one."""

    head: Head
    labels: Indices

    def answers(self, pool: Pool) -> Indices:
        answers: Indices = self.labels[self.head.logits(pool.rows).argmax(1)]
        return answers


def head_of(model: SourceModel) -> Head:
    return Head(model.centre, model.scale, model.weights, model.bias)


def fit_pool(old: SourceModel, outputs: Indices, pool: Pool) -> tuple[PoolHead, Pool]:
    """Return the next head and the rows that it learned from. `outputs` are the old labels.

    The old model has answered every row of an added class with one of its own classes. So the
    answers for rows that a fit to the true labels takes for an added class are left out.
    """
    if len(added := np.setdiff1d(pool.labels, outputs)):
        from_labels = _pooled_head(old, outputs, pool.only(pool.told))
        pool = pool.only(pool.told | ~np.isin(from_labels.answers(pool), added))
    return _pooled_head(old, outputs, pool), pool


def _pooled_head(old: SourceModel, outputs: Indices, pool: Pool) -> PoolHead:
    """Average a logistic regression and whitened prototypes, and blend in the old classifier.

    All classes count alike. It is as confident as the old one: a few labels, chosen for being
    hard, could not calibrate it.
    """
    importance, (classes, labels) = capped(pool), np.unique(pool.labels, return_inverse=True)
    means = _class_means(pool.rows, labels, importance)
    centre, scale = means.mean(0), feature_scale(pool.rows, FLOOR)
    rows, means = (pool.rows - centre) / scale, (means - centre) / scale

    mass = np.bincount(labels, importance)
    balanced = STRENGTH * importance * mass.mean() / mass[labels]
    weights, bias = logistic(rows, labels, balanced, fit_intercept=False)
    prototypes = _prototypes(rows - means[labels], means, importance)
    size = spread(rows @ weights + bias)
    weights, bias = weights / size + prototypes / spread(rows @ prototypes), bias / size

    before = Affine(*head_of(old).in_units_of(Head(centre, scale, weights, bias)))
    new = np.vstack([weights, bias]) * spread(before.logits(rows)) / spread(rows @ weights + bias)
    # The old classifier has a say on the differences between the classes that have not changed.
    same = np.isin(outputs, classes) & (np.bincount(outputs)[outputs] == 1)
    if same.any():
        columns = np.searchsorted(classes, outputs[same])
        towards_old = contrasts(np.vstack([before.weights, before.bias])[:, same] - new[:, columns])
        new[:, columns] += _old_share(old, pool, importance) * towards_old
    new = new.astype(np.float32)
    return PoolHead(Head(centre, scale, new[:-1], new[-1]), classes)


def _old_share(old: SourceModel, pool: Pool, importance: Vector) -> float:
    """Return the old classifier's share of the blend, by the rows that only it has seen.

    It may know far more rows than its file holds, as a user's own classifier does.
    """
    unseen = np.inf if old.taken_over else old.rows - np.sum(pool.cameras == SOURCE)
    weight = OLD_WEIGHT + min(unseen, OLD_CLASS_WEIGHT * len(old.classes))
    return float(weight / (weight + importance[pool.cameras != SOURCE].sum()))


def _class_means(rows: Matrix, labels: Indices, importance: Vector) -> Matrix:
    members = (labels == label for label in range(labels.max() + 1))
    return np.array([np.average(rows[each], 0, importance[each]) for each in members], np.float32)


def _prototypes(residuals: Matrix, means: Matrix, importance: Vector) -> Matrix:
    """Whitened class means. Whitening mutes the differences between cameras within a class."""
    residuals *= np.sqrt(importance / importance.sum()).astype(np.float32)[:, None]
    count, width = residuals.shape
    ridge = RIDGE + RIDGE_GROWTH * width / count
    ridge = ridge * float(np.vdot(residuals, residuals)) / width + 1e-6
    if width <= count:
        scatter = residuals.T @ residuals + ridge * np.eye(width, dtype=np.float32)
        directions = np.linalg.solve(scatter, means.T)
    else:  # the same directions, by Woodbury's identity
        gram = residuals @ residuals.T + ridge * np.eye(count, dtype=np.float32)
        directions = means.T - residuals.T @ np.linalg.solve(gram, residuals @ means.T)
    even: Matrix = directions / np.sqrt(np.maximum((means * directions.T).sum(1), 1e-12))
    return even


def model_around(fitted: PoolHead, old: SourceModel, pool: Pool, names: list[Label]) -> SourceModel:
    """Build a source model with this head. `names` has the class of each of the pool's labels."""
    head, labels = fitted.head, np.searchsorted(fitted.labels, pool.labels)
    rows = (pool.rows - head.centre) / head.scale
    first, kept = pool.cameras == SOURCE, even_sample(labels, SAMPLE_ROWS)
    axes, variances = principal_axes(rows, AXES)
    logits = head.logits(pool.rows[first])
    right, sizes = logits.argmax(1) == labels[first], np.bincount(labels[first])
    return replace(
        old,
        classes=np.array([names[label] for label in fitted.labels]),
        accuracy=float(np.average(right, weights=1 / sizes[labels[first]])),
        **head._asdict(),
        class_means=_class_means(rows, labels, capped(pool)),
        axes=axes,
        variances=variances,
        sample=rows[kept],
        sample_labels=labels[kept],
        held_out_bar=_carried_bar(old, pool.rows[first], logits),
        first_sample=rows[first].astype(np.float16),
        first_labels=labels[first],
    )


def _carried_bar(old: SourceModel, rows: Matrix, logits: Matrix) -> Bar:
    """Move the old threshold as far as the same quantiles of the source's logits have moved."""
    before, after = Bar.of(head_of(old).logits(rows)), Bar.of(logits)
    return Bar(
        old.bar.unknown * after.unknown / max(before.unknown, 1e-9),
        old.bar.typical * after.typical / max(before.typical, 1e-9),
    )
