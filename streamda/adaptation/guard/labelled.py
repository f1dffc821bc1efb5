"""How far labels may change a model, judged on labels that were held out.

Labels say little of the classes and looks that they do not cover. So a candidate also pays for
each source row that it newly gets wrong, and the share of answers that it may change grows only
with labels that could have shown harm. Corrections of errors alone cannot show any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.adaptation.blend import Affine, mixture
from streamda.adaptation.guard.sign_test import is_better, outcomes_of
from streamda.adaptation.guard.verdict import VerdictParameters, at_stake
from streamda.adaptation.memory.blocks import Batch
from streamda.arrays import Indices, Matrix
from streamda.model.predictor import softmax
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment
from streamda.monitoring.feed.repeats import squared_distances

Correct = Callable[[Affine, float], tuple[Affine, Matrix]]


@dataclass(frozen=True)
class LabelledParameters:
    """Merits and prices are in nats of held-out likelihood."""

    variances: tuple[float, ...] = (0, 2, 10, 50)  # of the corrections that are tried
    mistaken: tuple[float, ...] = (0.05, 0.2, 0.4, 0.7)  # shares of labels that may be random
    overrule: float = 1.0  # the price of another influence than the verdict without labels gave
    source_rows: int = 384
    harm: float = 50.0  # the price of getting all of them wrong,
    most_harm: float = 20.0  # and its limit, since a camera may really differ that much
    moved: float = 0.5  # of that price is waived where the verdict trusts the alignment in full
    each_label: float = 0.004  # the allowance that any label earns,
    free: float = 0.02  # up to this
    each_witness: float = 0.04  # and that of one that could have shown harm,
    unproven: int = 2  # but for the first few
    deviations: float = 1.0  # by which held-out labels may speak against a candidate
    copy: float = 0.8  # of the squared distance between source neighbours; nearer is one picture
    steps: int = 8  # by which it is taken back until it passes


class Mended(NamedTuple):
    model: Affine
    influence: float  # the alignment's share in it
    changed: float  # the share of the window's answers that the labels change
    reason: str


def source_in_view(
    source: SourceModel,
    alignment: Alignment | None,
    influence: float,
    parameters: LabelledParameters,
) -> Batch:
    """Source rows as this camera would see them, as far as the alignment is trusted."""
    sample = Batch(source.sample, source.sample_labels)[: parameters.source_rows]
    return Batch(sample.rows + influence * alignment.offset, sample.labels) if alignment else sample


def mend(
    blends: dict[float, Affine],
    correct: Correct,
    window: Batch,
    source_rows: Batch,
    asked: float,
    parameters: LabelledParameters,
) -> Mended:
    """Average corrections of the blends by their merit, and serve as much of that as is safe.

    `blends` go by influence, and the first is the verdict's. `asked` is the share of the labels
    that answer a review, and so were not picked for being errors.
    """
    (trusted, rival), taught = next(iter(blends.items())), window.labelled
    tried = [(each, variance) for each in blends for variance in parameters.variances]
    models, held_out = zip(*(correct(blends[each], size) for each, size in tried), strict=True)
    influences = np.array([each for each, _ in tried])
    scores = np.array([_accuracy(each, source_rows) for each in (rival, *models)])
    harm = np.clip(parameters.harm * (scores[0] - scores[1:]), 0, parameters.most_harm)
    price = (1 - parameters.moved * trusted) * harm
    price += parameters.overrule * (influences != trusted)
    shares = softmax([_likelihood(each, taught.labels, parameters) for each in held_out] - price)

    present, unmended = rival.logits(window.rows), rival.logits(taught.rows)
    answers, before = present.argmax(1), unmended.argmax(1)
    allowance = _allowance(present, window.labels, asked, parameters)
    copied = _labels_of_copies(window, source_rows, parameters)
    best, logits = mixture(models, shares), np.tensordot(shares, np.array(held_out), 1)
    for step in np.linspace(1, 0, parameters.steps + 1).tolist():
        model = mixture([rival, best], np.array([1 - step, step]))
        new = model.logits(window.rows).argmax(1)
        overruled = new != answers
        unproven = overruled & (new != copied)
        after = (unmended + step * (logits - unmended)).argmax(1)
        worse = is_better(outcomes_of(taught.labels, after, before), parameters.deviations) is False
        if not worse and at_stake(unproven, answers, VerdictParameters()) <= allowance:
            break
    changed = float(overruled.mean())
    right, right_before = (np.sum(each == taught.labels) for each in (after, before))
    reason = (
        f"{len(taught)} labelled rows change {changed:.0%} of answers: held out in turn, "
        f"{right} came out right, against {right_before}"
    )
    return Mended(model, trusted + step * (float(shares @ influences) - trusted), changed, reason)


def _allowance(
    logits: Matrix, labels: Indices, asked: float, parameters: LabelledParameters
) -> float:
    """Witnesses are labels that confirm an answer, or that were not given for a doubtful one."""
    confidence, count = softmax(logits).max(1), int(np.sum(labels >= 0))
    telling = (logits.argmax(1) == labels) | (confidence >= np.median(confidence))
    witnesses = max(int(np.sum(telling[labels >= 0])), asked * count) - parameters.unproven
    free = min(parameters.each_label * count, parameters.free)
    return free + parameters.each_witness * max(witnesses, 0)


def _labels_of_copies(window: Batch, source_rows: Batch, parameters: LabelledParameters) -> Indices:
    """For each row, the label of a row that shows the same picture, or −1.

    An answer that changes to that label is not at stake, however many copies there are.
    """
    taught, rows = window.labelled, source_rows.rows
    among_source = squared_distances(rows, rows) + np.diag(np.full(len(rows), np.inf))
    noise = parameters.copy * np.median(among_source.min(1))
    apart = squared_distances(window.rows, taught.rows)
    return np.where(apart.min(1) < noise, taught.labels[apart.argmin(1)], -1)


def _accuracy(model: Affine, rows: Batch) -> float:
    return float(np.mean(model.logits(rows.rows).argmax(1) == rows.labels))


def _likelihood(logits: Matrix, labels: Indices, parameters: LabelledParameters) -> float:
    """At the share of mistakes that suits it best, or wrong labels would reward mere doubt."""
    own, mistaken = softmax(logits)[np.arange(len(labels)), labels], np.c_[[*parameters.mistaken]]
    return float(np.log((1 - mistaken) * own + mistaken / logits.shape[1]).sum(1).max())
