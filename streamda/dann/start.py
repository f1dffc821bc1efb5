"""Where a stream's tuning starts: the camera's offset, and a first opinion of each row.

A network mostly learns what its first pseudo-labels say. A plane errs on whole regions, which no
neighbour can mend. The nearest source row errs here and there, so it gets an equal vote.
"""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Matrix, Vector
from streamda.dann.pseudo_labels import SHARPNESS, expected_mix, presence
from streamda.model.predictor import softmax
from streamda.model.scores import class_means, spread, unit


class Start(NamedTuple):
    offset: Vector
    logits: Matrix


def start_of(given: TuningInput, aligned: Matrix) -> Start:
    """Given the aligned model's logits of the stream's rows."""
    rows, means = given.target_rows, class_means(given.source_rows, given.source_labels)
    logits, answers = aligned / spread(aligned[:, : len(means)]), aligned.argmax(1)
    beliefs = softmax(SHARPNESS * logits)[:, : len(means)] + 1e-6  # unknown rows hardly count
    found = beliefs.sum(0) / beliefs.sum()
    mix = expected_mix(found, given.setting)
    offset = np.average(rows, axis=0, weights=beliefs.sum(1)) - mix @ means

    similarity = (rows - offset) @ unit(given.source_rows).T
    if given.setting == "partial":
        similarity[:, presence(found)[given.source_labels] < 0.5] = -np.inf
    nearest = given.source_labels[similarity.argmax(1)]
    # No source row can vote for "unknown", so that answer stands.
    logits[np.arange(len(rows)), np.where(answers < len(means), nearest, answers)] += 1
    return Start(offset, logits)
