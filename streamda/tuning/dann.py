"""DANN with rounds of pseudo-labels, as a correction to the stream's aligned model."""

import warnings

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from streamda.arrays import Indices, Matrix
from streamda.model.predictor import softmax
from streamda.tuning.adversary import boundary_loss, domain_loss, reverse_gradient
from streamda.tuning.consensus import consensus
from streamda.tuning.graph import INPUT
from streamda.tuning.job import Job
from streamda.tuning.network import Network, array
from streamda.tuning.runtime import open_session
from streamda.tuning.view import SHARPNESS, view_of

SOURCE_BATCH, TARGET_BATCH = 64, 192
LEARNING_RATE = 0.01
PULL = 1.0  # how far the neighbours' consensus moves a row's logits, in units of their spread
LABEL_WEIGHT, NEIGHBOUR_WEIGHT, BOUNDARY_WEIGHT = 0.3, 3.0, 0.1
TOLERANCE = 1e-4  # between torch's probabilities and onnxruntime's


def tune(job: Job) -> bytes:
    """On the GPU if torch can use it: one that it sees may be too old, full or fenced off."""
    if torch.cuda.is_available():
        try:
            return _tune_on("cuda", job)
        except Exception as error:
            warnings.warn(f"training on the CPU, since the GPU failed: {error}", stacklevel=1)
    return _tune_on("cpu", job)


def _tune_on(device: str, job: Job) -> bytes:
    training = Training(job, device)
    for _ in range(job.settings.rounds):
        training.run_round()
    return training.export()


class Training:
    """One tuning, a round at a time.

    `labels` holds what the next round takes each target row for: its labelled feedback, its
    pseudo-label, or −1. All chance comes from one numpy generator, seeded by the job.
    """

    def __init__(self, job: Job, device: str = "cpu") -> None:
        given = job.input
        self._given, self._settings, self._classes = given, job.settings, len(given.mix)
        self._rng = np.random.default_rng(job.seed)
        self._device = torch.device(device)
        self._view = view_of(given)
        self._beliefs = consensus(given, self._view)
        # Rare rows count for more, or a common class would overrun a rare one.
        rarity = self._beliefs @ (1 / (self._beliefs.mean(0) + 0.02))
        self._importance = rarity / rarity.mean()
        # The source is drawn at the stream's class mix, or the adversary would remove the mix.
        shares = self._beliefs.mean(0, dtype=float)[: self._classes] + 0.05 / self._classes
        chances = (shares / np.bincount(given.source_labels))[given.source_labels]
        self._source_chances = chances / chances.sum()
        self._network = Network(self._view.target.points, len(given.aligned.bias), self._rng)
        self._network.to(self._device)
        self._optimiser = torch.optim.Adam(self._network.parameters(), LEARNING_RATE)
        self.labels = given.target_labels

    def run_round(self) -> None:
        for _ in range(self._settings.steps):
            self._optimiser.zero_grad()
            torch.autograd.backward(self._batch_loss())
            self._optimiser.step()
        logits, told = self._logits(), self._given.target_labels
        if not np.isfinite(logits).all():
            raise ValueError("training diverged: the network's outputs are not finite")
        sure = softmax(logits).max(1) > self._settings.threshold
        self.labels = np.where((told < 0) & sure, logits.argmax(1), told)

    def export(self) -> bytes:
        """The correction as ONNX, from raw rows, once it is seen to agree with torch.

        It leaves out the aligned model that it started from: a newer one will serve beside it.
        """
        given, view = self._given, self._view
        model = self._network.to_onnx(view)
        raw = given.target_rows * given.scale + given.centre
        (exported,) = open_session(model).run(None, {INPUT: raw})
        trained = (self._logits() - view.target.start) / view.sharpening
        gap = np.abs(softmax(exported) - softmax(trained)).max()
        if not gap <= TOLERANCE:
            raise ValueError(f"the exported network differs from the trained one by {gap:.2g}")
        return model

    def _batch_loss(self) -> Tensor:
        network, source, target = self._network, self._view.source, self._view.target
        drawn = self._rng.choice(len(source.points), SOURCE_BATCH, p=self._source_chances)
        seen = self._rng.permutation(len(target.points))[:TARGET_BATCH]

        def batch(of_source: Matrix | Indices, of_target: Matrix | Indices) -> Tensor:
            return self._tensor(np.concatenate([of_source[drawn], of_target[seen]]))

        features = network.features(batch(source.points, target.points))
        start, correction = batch(source.start, target.start), features @ network.classifier
        labels = batch(self._given.source_labels, self.labels).long()
        errors = functional.cross_entropy(
            start + correction, labels, ignore_index=-1, reduction="none"
        )
        loss = LABEL_WEIGHT * (errors[:SOURCE_BATCH].mean() + errors[SOURCE_BATCH:].mean())
        # Squared, since cross-entropy would bend the boundary around every doubtful row.
        misses = correction[SOURCE_BATCH:] / (PULL * SHARPNESS) - self._tensor(self._beliefs[seen])
        disagreement = misses.square().sum(1) * self._tensor(self._importance[seen])
        loss += self._settings.neighbours * NEIGHBOUR_WEIGHT * disagreement.mean()
        if self._settings.adversarial:
            loss += self._adversarial_loss(features, start)
        return loss

    def _adversarial_loss(self, features: Tensor, start: Tensor) -> Tensor:
        """What the heads lower and the features, through the reversed gradient, raise."""
        network, weight = self._network, self._settings.adversarial
        is_target = torch.arange(len(features), device=self._device) >= SOURCE_BATCH
        logits = start + reverse_gradient(features, 1) @ network.classifier
        # An unknown row has no counterpart in the source, and must not be made to look like one.
        known = logits.detach().softmax(1)[:, : self._classes].sum(1)
        loss = domain_loss(
            network.domain_head(reverse_gradient(features, weight)), is_target, known
        )
        if self._given.setting == "open":
            loss += BOUNDARY_WEIGHT * weight * boundary_loss(logits[SOURCE_BATCH:])
        return loss

    def _logits(self) -> Matrix:
        with torch.no_grad():
            return array(self._network(*map(self._tensor, self._view.target)))

    def _tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(values, device=self._device)
