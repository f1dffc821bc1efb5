"""Tries adaptation on source rows that the classifier has not seen, where labels can score it."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.reference import Reference
from streamda.model.scores import class_means, top_logits
from streamda.model.transfer.fit import FitParameters, fit_alignment
from streamda.subspace.incremental import IncrementalPCA

STREAMS, STREAM_ROWS, RANK = 6, 512, 64  # at most
FEWEST_ROWS = 32  # of a stream
SOURCE_ROWS = 2048
FALSE_UNKNOWN = 0.05  # the share of the source's own rows that the open setting calls unknown


class Rehearsal(Struct, frozen=True):
    """How adaptation did on held-out source rows, with no guard and with their labels hidden."""

    gain: float  # in accuracy, with all classes counted alike
    error: float  # its standard error
    cameras: bool  # whether whole cameras were held out, or stretches of time


class Bar(Struct, frozen=True):
    """What the best logit is like on rows of known classes."""

    unknown: float  # a row below this is unknown
    typical: float  # the upper quartile, which a stream's unknown rows hardly move

    @classmethod
    def of(cls, logits: Matrix) -> "Bar":
        return cls(*np.quantile(top_logits(logits), [FALSE_UNKNOWN, 0.75]).tolist())


def rehearse(
    rows: Matrix,
    labels: Indices,
    folds: Indices,
    groups: Indices,
    classifiers: Mapping[int, tuple[Matrix, Vector]],
    axes: Matrix,
) -> Rehearsal | None:
    """Rows are standardised and shuffled. Each fold's classifier is fitted without that fold.

    Returns None if too few rows are held out to tell anything.
    """
    streams, sizes = np.unique(np.c_[folds, groups][folds >= 0], axis=0, return_counts=True)
    scored, outcomes = [], []
    for fold, group in streams[np.argsort(-sizes)[: min(STREAMS, np.sum(sizes >= FEWEST_ROWS))]]:
        known = np.flatnonzero(folds != fold)
        means, sample = class_means(rows[known], labels[known]), known[:SOURCE_ROWS]
        reference = Reference(*classifiers[fold], means, axes, rows[sample], labels[sample])
        held = np.flatnonzero((folds == fold) & (groups == group))[:STREAM_ROWS]
        stream, hidden, pca = rows[held], np.full(len(held), -1), IncrementalPCA(RANK)
        pca.update(stream)
        found = fit_alignment(reference, stream, hidden, pca.basis, FitParameters())
        after, before = (each.logits(stream).argmax(1) for each in (found, reference))
        scored.append(labels[held])
        outcomes.append((after == labels[held]).astype(int) - (before == labels[held]))
    if not scored:
        return None
    classes = np.concatenate(scored)
    counts = np.bincount(classes)
    weighted = np.concatenate(outcomes) / counts[classes] / np.count_nonzero(counts)
    return Rehearsal(float(weighted.sum()), float(np.linalg.norm(weighted)), bool(np.ptp(groups)))
