"""A job's rows as a network sees them: few dimensions, and the camera's own bias taken out."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.scores import class_means, span, unit

AXES = 48  # of the source, and as many of the stream


class View(NamedTuple):
    """A raw row's point is unit((row − centre) @ projection + origin)."""

    centre: Vector
    projection: Matrix
    origin: Vector


def view_of(given: TuningInput, offset: Vector) -> tuple[View, Matrix]:
    """The view of a stream's raw rows, and the points of the source's rows and then its own."""
    leading = np.c_[given.source_axes[:, :AXES], given.target_axes[:, :AXES]]
    axes = damped_axes(leading, given.source_rows, given.source_labels)
    view = View(given.centre, axes / given.scale[:, None], -offset @ axes)
    corrected = given.target_rows - offset
    return view, unit(np.r_[given.source_rows @ axes, corrected @ axes])


def damped_axes(leading: Matrix, rows: Matrix, labels: Indices) -> Matrix:
    """These axes and the class directions, with those that vary most within a class turned down.

    Full whitening would blow up the faint ones, in which a camera differs most from the source.
    """
    means = class_means(rows, labels)
    basis = span(np.c_[leading, unit(means).T])
    residuals = rows @ basis - (means @ basis)[labels]
    variances, rotation = np.linalg.eigh(residuals.T @ residuals)
    axes: Matrix = basis @ rotation / np.sqrt(variances / (variances.mean() + 1e-9) + 2)
    return axes
