"""The sample of a stream from which a refit learns the next source model."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.labels.view import newest_first
from streamda.arrays import Matrix
from streamda.inputs import Label
from streamda.model.predictor import Predictor
from streamda.model.scores import top_logits

MOST_EXAMPLES = 256  # the most labelled rows, and unlabelled ones, that a refit takes of a stream


class Examples(NamedTuple):
    """Raw rows. The first `told` have labels, and the rest the answers of the adapted model."""

    rows: Matrix
    labels: list[Label]
    told: int
    health: float | None
    trouble: str | None = None  # why nothing should be learned from this stream

    @classmethod
    def of(
        cls, store: LabelStore, served: Predictor, sample: Matrix, n: int, health: float | None
    ) -> "Examples":
        """Return n random labelled rows, and the sampled rows that are not answered as unknown.

        The labelled rows are drawn from each class in turn, so that a new class is not missed.
        """
        model = store.source
        classes = store.classes.of_output[: len(model.classes)]
        unknown = store.classes.of_output[len(classes) :]
        usable = (each for each in store.view.standing if each.label not in unknown)
        at_random = sorted(usable, key=attrgetter("digest"))
        told = sorted(newest_first(at_random)[:n], key=attrgetter("digest"))
        answers = served.logits(sample).argmax(1) if len(sample) else np.zeros(0, np.int64)
        answered = answers < len(classes)
        if len(served.bias) > len(classes):  # A new class must not be taught as a known one.
            answered &= top_logits(model.predictor.logits(sample)) >= model.bar.unknown
        rows = np.vstack([*(each.values for each in told), sample[answered]], dtype=np.float32)
        labels = [x.label for x in told if x.label is not None]
        labels += [classes[output] for output in answers[answered]]
        return cls(rows, labels, len(told), health)

    @classmethod
    def refused(cls, trouble: str) -> "Examples":
        return cls(np.zeros((0, 0), np.float32), [], 0, None, trouble)
