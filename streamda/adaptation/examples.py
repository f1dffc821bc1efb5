"""What a stream can teach the next source model."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix
from streamda.inputs import Label
from streamda.model.predictor import Predictor
from streamda.model.scores import top_logits
from streamda.model.source import SourceModel
from streamda.records.entries import KeptRow

MOST_EXAMPLES = 256  # of a stream's rows without a label, and as many with one


class Examples(NamedTuple):
    """Raw rows. The first `told` have labels, and the rest the answers of the adapted model."""

    rows: Matrix
    labels: list[Label]
    told: int
    health: float | None
    trouble: str | None = None  # why nothing should be learned from this stream

    @classmethod
    def of(
        cls,
        model: SourceModel,
        served: Predictor,
        kept: Iterable[KeptRow],
        sample: Matrix,
        n: int,
        health: float | None,
    ) -> "Examples":
        """A random n of the kept labels, and the sampled rows that are not answered as unknown."""
        classes = model.classes.tolist()
        known = set(classes)
        usable = (each for each in kept if each.label in known)
        told = sorted(usable, key=attrgetter("digest"))[:n]
        answers = served.logits(sample).argmax(1) if len(sample) else np.zeros(0, np.int64)
        answered = answers < len(classes)
        if len(served.bias) > len(classes):  # a new class must not be taught as a known one
            answered &= top_logits(model.predictor.logits(sample)) >= model.bar.unknown
        rows = np.vstack([*(each.values for each in told), sample[answered]], dtype=np.float32)
        labels = [each.label for each in told] + model.classes[answers[answered]].tolist()
        return cls(rows, labels, len(told), health)

    @classmethod
    def refused(cls, trouble: str) -> "Examples":
        return cls(np.zeros((0, 0), np.float32), [], 0, None, trouble)
