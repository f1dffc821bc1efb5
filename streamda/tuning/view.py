"""A job's rows as a network sees them: few dimensions, and the camera's own bias taken out."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Matrix, Vector
from streamda.model.scores import class_means, span, spread, unit

AXES = 32
SHARPNESS = 8.0  # the spread of the logits in training, whatever the source model's confidence


class Rows(NamedTuple):
    points: Matrix  # of unit length
    start: Matrix  # the aligned model's logits, sharpened


class View(NamedTuple):
    """A raw row's point is unit((row − centre) @ projection + origin)."""

    centre: Vector
    projection: Matrix
    origin: Vector
    sharpening: float
    source: Rows
    target: Rows


def view_of(given: TuningInput) -> View:
    corrected = given.target_rows - given.offset
    axes = _whitened_axes(corrected, class_means(given.source_rows, given.source_labels))

    def aligned(rows: Matrix) -> Matrix:
        return given.aligned.logits(rows * given.scale + given.centre)

    target_start = aligned(given.target_rows)
    source_start = aligned(given.source_rows + given.offset)  # as this camera's
    sharpening = SHARPNESS / spread(target_start[:, : len(given.mix)])
    return View(
        centre=given.centre,
        projection=axes / given.scale[:, None],
        origin=-given.offset @ axes,
        sharpening=sharpening,
        source=Rows(unit(given.source_rows @ axes), sharpening * source_start),
        target=Rows(unit(corrected @ axes), sharpening * target_start),
    )


def _whitened_axes(rows: Matrix, means: Matrix) -> Matrix:
    """The stream's leading axes, and the class directions so that unseen classes stay apart.

    They are whitened halfway: unwhitened, lighting would decide who a row's neighbours are, and
    fully whitened, noise would.
    """
    centred = rows - rows.mean(0)
    leading = np.linalg.eigh(centred @ centred.T)[1][:, -AXES:].T @ centred  # no D × D matrix
    basis = span(unit(np.concatenate([leading, means])).T)
    points = centred @ basis
    variances, rotation = np.linalg.eigh(points.T @ points)
    damped = variances / variances.mean() + 0.2
    axes: Matrix = basis @ rotation / damped**0.25
    return axes
