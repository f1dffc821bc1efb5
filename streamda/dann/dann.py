"""DANN with rounds of pseudo-labels, for a source and any number of cameras."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.optim.lr_scheduler import LinearLR

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix
from streamda.dann.adversary import DomainHead, boundary_loss, reverse_gradient
from streamda.dann.graph import INPUT
from streamda.dann.job import Job, TuningSettings
from streamda.dann.network import Network, likeness
from streamda.dann.pseudo_labels import PseudoLabels
from streamda.dann.runtime import open_session
from streamda.dann.start import start_of
from streamda.dann.view import view_of
from streamda.model.scores import spread

PROTOTYPES = 160  # source rows, and as many of the cameras'
ADVERSARY_ROWS = 512  # of each domain, at most
PSEUDO_WEIGHT = 0.3  # of the cameras' rows in the label loss, beside the source's 1
TOLD_WEIGHT = 10.0  # a camera's labelled row counts as this many of its others
RIDGE = 2e-4  # on the network's roughness, as the prototypes' kernel measures it
SMOOTHNESS = 4.0  # brings the gaps between neighbours to the scale of the label loss
REVERSAL = 30.0  # brings the domain loss to the scale of the label loss
BOUNDARY_WEIGHT, BOUNDARY_SHARPNESS = 0.007, 4.0  # in the open setting
LEARNING_RATE, HEAD_LEARNING_RATE = 0.002, 0.04
TOLERANCE = 1e-2  # between the trained scores and onnxruntime's


class Examples(NamedTuple):
    points: Matrix  # of unit length
    labels: Indices  # the number of an output, or −1
    domains: Indices  # 0 for the source's rows, which all have labels; cameras count up from 1
    logits: Matrix  # a first opinion of each row; those of source rows are not read


def tune(job: Job) -> bytes:
    """One stream's network as ONNX, with logits on the scale of its aligned model's."""
    given = job.input
    raw, sources = given.target_rows * given.scale + given.centre, len(given.source_rows)
    aligned = given.aligned.logits(raw)
    start = start_of(given, aligned)
    view, points = view_of(given, start.offset)
    examples = Examples(
        points,
        labels=np.r_[given.source_labels, given.target_labels],
        domains=np.repeat([0, 1], [sources, len(raw)]),
        logits=np.pad(start.logits, ((sources, 0), (0, 0))),
    )
    network = train(examples, given.setting, job.settings, job.seed)
    scores = network.scores(points[sources:])
    scale = spread(aligned) / spread(scores)
    model = network._replace(weights=scale * network.weights).to_onnx(view)
    (exported,) = open_session(model).run(None, {INPUT: raw})
    if not (gap := np.abs(exported / scale - scores).max()) <= TOLERANCE:
        raise ValueError(f"the exported network differs from the trained one by {gap:.2g}")
    return model


def train(examples: Examples, setting: Setting, settings: TuningSettings, seed: int) -> Network:
    """On the GPU if torch can use it: one that it sees may be too old, full or fenced off."""
    if torch.cuda.is_available():
        try:
            return _Training(examples, setting, settings, seed, "cuda").run()
        except Exception as error:
            warnings.warn(f"training on the CPU, since the GPU failed: {error}", stacklevel=1)
    return _Training(examples, setting, settings, seed, "cpu").run()


class _Training:
    """The label loss is squared, and the features are whitened by its curvature.

    So its minimum is one product, and it rises by the squared distance from there. The gradient
    steps are left with that distance and the adversary, and a few dozen of them settle.
    """

    def __init__(
        self, examples: Examples, setting: Setting, settings: TuningSettings, seed: int, device: str
    ) -> None:
        points, self._labels, domains, logits = examples
        self._settings, self._is_open, self._device = settings, setting == "open", device
        self._outputs = np.eye(logits.shape[1], dtype=np.float32)
        self._cameras = [
            (rows, PseudoLabels(points[rows], logits[rows], self._labels[rows], setting))
            for rows in (np.flatnonzero(domains == each) for each in np.unique(domains)[1:])
        ]
        rng, is_source = np.random.default_rng(seed), domains == 0
        self._prototypes = np.concatenate(
            [rng.permutation(points[side])[:PROTOTYPES] for side in (is_source, ~is_source)]
        )
        say = np.where(self._labels < 0, 1, TOLD_WEIGHT) * PSEUDO_WEIGHT / len(self._cameras)
        self._importance = (np.where(is_source, 1, say) / np.bincount(domains)[domains])[:, None]

        answers = likeness(points, self._prototypes).astype(float)
        self._whitening = np.linalg.inv(np.linalg.cholesky(self._curvature(answers))).T
        self._features = self._tensor(answers @ self._whitening)
        members = (rng.permutation(np.flatnonzero(domains == each)) for each in np.unique(domains))
        self._shown = np.concatenate([rows[:ADVERSARY_ROWS] for rows in members])
        self._domains = torch.tensor(domains[self._shown], device=device)
        self._head = DomainHead(self._domains, len(self._outputs))
        self._distance = self._tensor(np.zeros((len(self._prototypes), len(self._outputs))))

    def _curvature(self, answers: Matrix) -> Matrix:
        """Of the label loss, with the ridge and the gaps between neighbours' scores."""
        prototypes = self._prototypes.astype(float)
        curvature = RIDGE * (likeness(prototypes, prototypes) + 1e-3 * np.eye(len(prototypes)))
        weighted = np.sqrt(self._importance) * answers
        curvature += weighted.T @ weighted
        weight = SMOOTHNESS * self._settings.neighbours / len(self._cameras)
        for rows, pseudo_labels in self._cameras:
            gaps = answers[rows] - pseudo_labels.neighbours.smooth(answers[rows])
            curvature += gaps.T @ gaps * weight / len(rows)
        return curvature

    def run(self) -> Network:
        settings, features, shown = self._settings, self._features, self._features[self._shown]
        distance = self._distance.requires_grad_()
        # No momentum, which would make the two players circle each other.
        optimiser = torch.optim.Adam([distance], LEARNING_RATE, betas=(0.0, 0.9))
        optimiser.add_param_group({"params": self._head.weights, "lr": HEAD_LEARNING_RATE})
        schedule = LinearLR(optimiser, 1, 0.1, settings.rounds * settings.steps)
        scores = None
        for _ in range(settings.rounds):
            beliefs = self._beliefs(scores)
            self._head.condition_on(self._tensor(beliefs[self._shown]))
            minimum = features.T @ self._tensor(self._importance * beliefs)
            for _ in range(settings.steps):
                optimiser.zero_grad()
                adversarial = self._adversarial_loss(shown @ (minimum + distance))
                torch.autograd.backward(distance.square().sum() + adversarial)
                optimiser.step()
                schedule.step()
            weights = (minimum + distance).detach()
            scores = (features @ weights).cpu().numpy()
            if not np.isfinite(scores).all():
                raise ValueError("training diverged: the network's outputs are not finite")
        return Network(self._prototypes, (self._whitening @ weights.cpu().numpy()).astype("f4"))

    def _adversarial_loss(self, scores: Tensor) -> Tensor:
        """What the domain head lowers and the network, through the reversed gradient, raises."""
        scores = reverse_gradient(scores, REVERSAL * self._settings.adversarial)
        loss = self._head.loss(scores)
        if self._is_open:
            logits = BOUNDARY_SHARPNESS * scores[self._domains > 0]
            loss += BOUNDARY_WEIGHT * boundary_loss(logits)
        return loss

    def _beliefs(self, scores: Matrix | None) -> Matrix:
        """Each row's class probabilities for the next round. Above the threshold, it is certain."""
        beliefs: Matrix = self._outputs[self._labels]
        for rows, pseudo_labels in self._cameras:
            beliefs[rows] = pseudo_labels.beliefs(None if scores is None else scores[rows])
        sure = beliefs.max(1) > self._settings.threshold
        beliefs[sure] = self._outputs[beliefs[sure].argmax(1)]
        return beliefs

    def _tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)
