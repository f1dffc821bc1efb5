"""DANN with rounds of pseudo-labels, as a correction to the stream's aligned model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamda.adaptation.predictor import softmax
from streamda.adaptation.scores import spread
from streamda.arrays import Indices, Matrix, Vector
from streamda.tuning.adversary import boundary_loss, domain_loss, reverse_gradient
from streamda.tuning.consensus import Consensus, class_weights
from streamda.tuning.job import Job
from streamda.tuning.network import Network, array
from streamda.tuning.runtime import open_session
from streamda.tuning.view import SHARPNESS, view_of

SOURCE_BATCH, TARGET_BATCH = 64, 192
LEARNING_RATE = 0.01
NOISE = 0.3  # the length of the noise on a point, so that a label holds around its row too
LABEL_WEIGHT = 0.3
BOUNDARY_WEIGHT = 0.1
TOLERANCE = 1e-4  # between torch's probabilities and onnxruntime's


def tune(job: Job) -> bytes:
    training = Training(job)
    for _ in range(job.settings.rounds):
        training.run_round()
    return training.export()


class Training:
    """One tuning, a round at a time, on CUDA if there is one.

    `labels` holds what the next round takes each target row for: its labelled feedback, its
    pseudo-label, or −1. All chance comes from one numpy generator, seeded by the job.
    """

    def __init__(self, job: Job) -> None:
        self._given, self._settings = given, _ = job.input, job.settings
        self._rng = np.random.default_rng(job.seed)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._view = view = view_of(given)
        self._consensus = Consensus(given, view.target)
        # Drawn at the stream's class mix, or the adversary would remove the mix, not the camera.
        chances = (class_weights(given) / np.bincount(given.source_labels))[given.source_labels]
        self._source_chances: Vector = chances / chances.sum()
        self._network = Network(view.target.points, len(given.aligned.bias), self._rng)
        self._network.to(self._device)
        self._optimiser = torch.optim.Adam(self._network.parameters(), LEARNING_RATE)
        self._beliefs = self._consensus.beliefs(view.target.start)
        self.labels: Indices = given.target_labels

    def run_round(self) -> None:
        for _ in range(self._settings.steps):
            self._optimiser.zero_grad()
            torch.autograd.backward(self._batch_loss())
            self._optimiser.step()
        logits, told = self._logits(), self._given.target_labels
        if not np.isfinite(logits).all():
            raise ValueError("training diverged: the network's outputs are not finite")
        self._beliefs = self._consensus.beliefs(logits)
        sure = softmax(logits).max(1) > self._settings.threshold
        self.labels = np.where((told < 0) & sure, logits.argmax(1), told)

    def export(self) -> bytes:
        """The network as ONNX, from raw rows to logits, once it is seen to agree with torch.

        Training on its own guesses makes a network sure of itself, so its logits are scaled back
        to the spread of the aligned model's.
        """
        given, logits = self._given, self._logits()
        factor = SHARPNESS / self._view.sharpening / spread(logits[:, : len(given.mix)])
        model = self._network.to_onnx(self._view, given.aligned, factor)
        raw = given.target_rows * given.scale + given.centre
        (exported,) = open_session(model).run(None, {"features": raw})
        gap = np.abs(softmax(exported) - softmax(factor * logits)).max()
        if not gap <= TOLERANCE:
            raise ValueError(f"the exported network differs from the trained one by {gap:.2g}")
        return model

    def _batch_loss(self) -> Tensor:
        network, source, target = self._network, self._view.source, self._view.target
        weight = self._settings.adversarial
        drawn = self._rng.choice(len(source.points), SOURCE_BATCH, p=self._source_chances)
        seen = self._rng.permutation(len(target.points))[:TARGET_BATCH]
        points = np.concatenate([source.points[drawn], target.points[seen]])
        noise = self._rng.standard_normal(points.shape, np.float32) / points.shape[1] ** 0.5
        start = self._tensor(np.concatenate([source.start[drawn], target.start[seen]]))
        labels = self._tensor(np.concatenate([self._given.source_labels[drawn], self.labels[seen]]))
        is_target = torch.arange(len(points), device=self._device) >= SOURCE_BATCH

        features = network.features(self._tensor(points + NOISE * noise))
        logits = start + network.classifier(features)
        errors = functional.cross_entropy(logits, labels.long(), ignore_index=-1, reduction="none")
        loss = LABEL_WEIGHT * (errors[:SOURCE_BATCH].mean() + errors[SOURCE_BATCH:].mean())
        loss += self._settings.neighbours * functional.cross_entropy(
            logits[SOURCE_BATCH:], self._tensor(self._beliefs[seen])
        )
        if not weight:
            return loss
        # An unknown row has no counterpart in the source, and must not be made to look like one.
        known = logits.detach().softmax(1)[:, : len(self._given.mix)].sum(1)
        domains = network.domain_head(reverse_gradient(features, weight))
        loss += domain_loss(domains, is_target, known)
        if self._given.setting == "open":
            contested = start + network.classifier(reverse_gradient(features, 1))
            loss += BOUNDARY_WEIGHT * weight * boundary_loss(contested[SOURCE_BATCH:])
        return loss

    def _logits(self) -> Matrix:
        with torch.no_grad():
            return array(self._network(*map(self._tensor, self._view.target)))

    def _tensor(self, values: Matrix | Indices) -> Tensor:
        return torch.tensor(values, device=self._device)
