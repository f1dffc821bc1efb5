"""streamda with one part taken out. The product has no switches for this, so each is a patch."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

import numpy as np

from streamda.adaptation import alignment, guard, neighbours, offset, scene


def _not_carried(source, axes, basis, pull):
    """The source's class means as they are, and a round covariance of the right size."""
    means, covariance = _carry(source, axes, basis, 0.0)
    return means, np.eye(len(covariance), dtype=np.float32) * covariance.diagonal().mean()


def _in_source_basis(source, rows, labels, axes, smoother):
    return alignment.align(source, rows, labels, source.axes[:, : axes.shape[1]], smoother)


def _without_either(*arguments):
    with without_alignment_matrix():
        return _in_source_basis(*arguments)


def _no_offset(logits, class_logits):
    return offset.first_guess(logits, class_logits)._replace(scores=logits, hold=1e9)


_carry = alignment.carry


def without_alignment_matrix() -> AbstractContextManager:
    return patch.object(alignment, "carry", _not_carried)


def without_basis_and_matrix() -> AbstractContextManager:
    return patch.object(scene, "align", _without_either)


ABLATIONS: dict[str, Callable[[], AbstractContextManager]] = {
    "alignment matrix": without_alignment_matrix,
    "streamed basis": lambda: patch.object(scene, "align", _in_source_basis),
    "both": without_basis_and_matrix,
    "aligned classifier": lambda: patch.object(alignment, "HEAD_SHARE", 0.0),
    "offset": lambda: patch.object(alignment, "first_guess", _no_offset),
    "turning down loud features": lambda: patch.object(alignment, "LOUD", 1e6),
    "smoothing over neighbours": lambda: patch.object(neighbours, "GRAPH_SHARE", 0.0),
    "smoothing in time": lambda: patch.object(neighbours, "TIME_SHARE", 0.0),
    "lean toward the class mix": lambda: patch.object(scene, "mix_bias", np.zeros_like),
    "guard": lambda: patch.object(guard.Guard, "judge", lambda *_: guard.Verdict(1.0, "")),
}
