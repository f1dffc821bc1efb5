"""The rows that a refit learns from, and the weight of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.source import SourceModel
from streamda.records.classes import ClassList

SOURCE = 0  # in place of a camera's number
FLEET_ROWS, FEWEST_ROWS = 32_768, 8  # asked of all cameras, and of one
FARTHEST = 5.0  # times the source's radius; one row beyond could set a feature's scale
LABEL_WEIGHT = 8.0  # a label counts as this many answers, or rows of the source
FLEET_WEIGHT = 8192.0  # of all cameras at most, so that the source still counts
FEWEST_OF_CLASS = 3  # rows, from which a class that the source lacks is learned


class Pool(NamedTuple):
    rows: Matrix  # raw
    labels: Indices  # places in the `names` of a ClassList
    told: Mask  # whether a label is true, and not an answer
    weights: Vector
    cameras: Indices

    def only(self, chosen: Mask | Indices) -> "Pool":
        columns: list[Any] = [column[chosen] for column in self]
        return Pool(*columns)

    @property
    def beyond_source(self) -> Mask:
        """Whether each row is of a class that only cameras have shown."""
        return ~np.isin(self.labels, self.labels[self.cameras == SOURCE])


def quota(cameras: int) -> int:
    """Return how many rows, and how many labels, to ask of each camera in a fleet of this size."""
    return min(max(FLEET_ROWS // max(cameras, 1), FEWEST_ROWS), MOST_EXAMPLES)


def pooled(model: SourceModel, cameras: Sequence[Examples], classes: ClassList) -> Pool:
    """Pool the rows of the first model's source with the cameras' rows.

    No earlier refit's rows are among them, or its mistakes would return as labels.
    """
    sample, labels = model.first_sample, model.first_labels
    if sample is None or labels is None:
        sample, labels = model.sample, model.sample_labels
    labels, ones = np.array(classes.numbers(classes.outputs))[labels], np.ones(len(labels))
    parts = [Pool(model.restore_units(sample), labels, ones > 0, ones, np.full(len(ones), SOURCE))]
    for number, examples in enumerate(cameras, SOURCE + 1):
        parts.append(_weighed(model, examples, classes, number, quota(len(cameras))))
    pool = Pool(*map(np.concatenate, zip(*parts, strict=True)))
    has_enough = np.bincount(pool.labels)[pool.labels] >= FEWEST_OF_CLASS
    pool = pool.only(has_enough | ~pool.beyond_source)
    fleet, most = pool.cameras != SOURCE, FLEET_WEIGHT
    pool.weights[fleet] *= most / max(pool.weights[fleet].sum(), most)
    return pool


def capped(pool: Pool) -> Vector:
    """Lower the weights, so that no camera outweighs all other rows in a class of the source."""
    totals = np.zeros((pool.cameras.max() + 1, pool.labels.max() + 1))
    np.add.at(totals, (pool.cameras, pool.labels), pool.weights)
    factors = np.minimum((totals.sum(0) - totals) / (totals + 1e-9), 1)
    factors[SOURCE] = factors[:, totals[SOURCE] == 0] = 1
    weights: Vector = pool.weights * factors[pool.cameras, pool.labels]
    return weights


def _weighed(
    model: SourceModel, examples: Examples, classes: ClassList, camera: int, asked: int
) -> Pool:
    """Weigh one camera's usable rows. Its labels together weigh no more than its answers can."""
    labels = np.array(classes.numbers(examples.labels), np.int64)
    told = np.arange(len(labels)) < examples.told
    of_label = min(LABEL_WEIGHT, MOST_EXAMPLES / max(examples.told, 1))
    weights = np.where(told, of_label, MOST_EXAMPLES / asked)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(model.standardise(examples.rows), axis=1)
    usable = (labels >= 0) & (lengths < FARTHEST * model.reference.radius)
    return Pool(examples.rows, labels, told, weights, np.full(len(labels), camera)).only(usable)
