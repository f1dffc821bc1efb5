"""The training loop of DANN (Ganin et al. 2016) and of its open-set form (Fu et al. 2019).

It adds rounds of pseudo-labels, and serves both pictures and vectors.
"""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices

DOMAIN_WIDTH = 256  # of the domain head's hidden layer
WARM_UP = 0.1  # the share of the steps over which the learning rate rises
LABELLED_SHARE = 0.25  # of a step's target rows, at least, if any target row has a true label
BOUNDARY = 0.5  # the probability of unknown that the open setting's adversary aims at
BOUNDARY_WEIGHT = 0.3  # of the open setting's loss, beside the label loss


class Examples(NamedTuple):
    inputs: NDArray[Any]  # whatever the feature network takes, one for each row
    labels: Indices  # the number of one of the classifier's outputs, or −1 for no label
    domains: Indices  # 0 for the source, whose rows all have labels; cameras count up from 1


@dataclass(frozen=True)
class LoopSettings:
    """How a network is trained.

    setting: in the open setting, the classifier's last output stands for "unknown".
    rounds, steps: training has `rounds` rounds of `steps` gradient steps.
    batch: the number of source rows in a step. As many target rows join them.
    threshold: a target row whose top probability exceeds this has that class as its label in the
        next round. At 1 there are no pseudo-labels.
    adversarial: the weight of the domain loss's reversed gradient; 0 turns the adversary off.
    learning_rate, head_learning_rate: Adam's peak rates for the feature network, and for the
        classifier and the domain head.
    """

    setting: Setting = "closed"
    rounds: int = 5
    steps: int = 50
    batch: int = 32
    threshold: float = 0.98
    adversarial: float = 0.5
    learning_rate: float = 1.5e-4
    head_learning_rate: float = 2e-3
    seed: int = 0


def train(
    features: nn.Module,
    classifier: nn.Module,
    examples: Examples,
    settings: LoopSettings,
    report: Callable[[int], object] = lambda steps: None,
) -> nn.Sequential:
    """Return trained copies of the feature network and the classifier, on the CPU.

    A feature network that augments its inputs should do so in training mode only. `report` is
    called with 1 after each step. On one CPU, the same arguments give the same result.
    Raises ValueError if training diverges.
    """
    network = nn.Sequential(features, classifier)
    if torch.cuda.is_available():
        try:
            return _train_on("cuda", network, examples, settings, report)
        except RuntimeError as error:  # a GPU that torch sees may be too old, or full
            warnings.warn(f"training on the CPU, since the GPU failed: {error}", stacklevel=1)
    return _train_on("cpu", network, examples, settings, report)


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values, through which a gradient passes multiplied by −weight."""
    fixed = values.detach()
    return fixed + weight * (fixed - values)


def boundary_loss(logits: Tensor) -> Tensor:
    """The mean symmetric KL divergence between p(unknown), the last output, and the boundary.

    For two coins, KL(p ‖ t) + KL(t ‖ p) = (p − t)(logit p − logit t).
    """
    odds = logits[:, -1] - logits[:, :-1].logsumexp(1)
    return ((torch.sigmoid(odds) - BOUNDARY) * (odds - math.log(BOUNDARY / (1 - BOUNDARY)))).mean()


def _train_on(
    device: str,
    network: nn.Sequential,
    examples: Examples,
    settings: LoopSettings,
    report: Callable[[int], object],
) -> nn.Sequential:
    network = deepcopy(network).to(device)
    with torch.random.fork_rng([0] if device == "cuda" else []):
        torch.manual_seed(settings.seed)
        _Training(network, examples, settings, device).run(report)
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise ValueError("training diverged: the network's weights are no longer finite")
    return network.cpu().eval()


class _Training:
    def __init__(
        self, network: nn.Sequential, examples: Examples, settings: LoopSettings, device: str
    ) -> None:
        self._network, self._examples = network, examples
        self._settings, self._device = settings, device
        self._labels = examples.labels.copy()  # with the round's pseudo-labels
        self._is_target = examples.domains > 0
        self._source_labels = self._tensor(np.unique([-1, *examples.labels[~self._is_target]]))
        with torch.no_grad():
            vector = network.eval()[0](self._tensor(examples.inputs[:1]))
            self._class_weights = torch.ones_like(network[1](vector)[0])
        self._domain_head = nn.Sequential(
            nn.LayerNorm(vector.shape[1], elementwise_affine=False),
            nn.Linear(vector.shape[1], DOMAIN_WIDTH),
            nn.ReLU(),
            nn.Linear(DOMAIN_WIDTH, 1),
        ).to(device)

    def run(self, report: Callable[[int], object]) -> None:
        settings, (features, classifier) = self._settings, self._network
        total = settings.rounds * settings.steps
        heads = [*classifier.parameters(), *self._domain_head.parameters()]
        optimiser = torch.optim.Adam(
            [
                {"params": features.parameters(), "lr": settings.learning_rate},
                {"params": heads, "lr": settings.head_learning_rate},
            ],
            fused=True,
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (WARM_UP * total), 1 - step / total)
        )
        batches = self._batches(total)
        for step, rows in enumerate(batches):
            if step and step % settings.steps == 0 and len(rows) > settings.batch:
                self._start_round(batches[step : step + settings.steps, settings.batch :])
            self._network.train()
            optimiser.zero_grad()
            torch.autograd.backward(self._loss(rows, step / total))
            optimiser.step()
            schedule.step()
            report(1)

    def _batches(self, total: int) -> Indices:
        """Each step's source rows, and after them its target rows."""
        _, labels, domains = self._examples
        settings, rng = self._settings, np.random.default_rng(self._settings.seed)

        def draw(among: NDArray[np.bool_], kinds: Indices, count: int) -> Indices:
            """Rows of a large class or camera are drawn less often, so that small ones count."""
            rows = np.flatnonzero(among)
            chances = np.bincount(kinds[rows])[kinds[rows]] ** -0.5
            return rng.choice(rows, (total, count), p=chances / chances.sum())

        parts = [draw(~self._is_target, labels, settings.batch)]
        labelled, wanted = self._is_target & (labels >= 0), settings.batch
        if labelled.any():
            parts.append(draw(labelled, domains, math.ceil(LABELLED_SHARE * wanted)))
            wanted -= parts[-1].shape[1]
        adapts = settings.adversarial or settings.threshold < 1 or settings.setting == "open"
        if self._is_target.any() and adapts:
            parts.append(draw(self._is_target, domains, wanted))
        return np.hstack(parts)

    def _start_round(self, target_rows: Indices) -> None:
        """Give pseudo-labels to the round's target rows. Other rows cost nothing."""
        rows, settings = np.unique(target_rows), self._settings
        blocks = np.array_split(rows, math.ceil(len(rows) / (2 * settings.batch)))
        self._network.eval()
        with torch.no_grad():
            inputs = (self._tensor(self._examples.inputs[block]) for block in blocks)
            probabilities = torch.cat(list(map(self._network, inputs))).softmax(1)
        confidence, classes = (each.cpu().numpy() for each in probabilities.max(1))
        guessed = np.where(confidence > settings.threshold, classes, -1)
        given = self._examples.labels[rows]
        self._labels[rows] = np.where(given >= 0, given, guessed)
        if settings.setting == "partial":
            self._class_weights = probabilities.mean(0) / probabilities.mean(0).max()

    def _loss(self, rows: Indices, progress: float) -> Tensor:
        settings, (features, classifier) = self._settings, self._network
        labels, sources = self._tensor(self._labels[rows]), settings.batch
        vectors = features(self._tensor(self._examples.inputs[rows]))
        logits = classifier(vectors)
        weights = self._class_weights if settings.setting == "partial" else None
        loss = functional.cross_entropy(logits, labels, weights, ignore_index=-1, reduction="sum")
        loss = loss / sources
        if len(rows) == sources:
            return loss
        ramp = math.tanh(5 * progress)  # Ganin et al.: the adversary starts slowly

        # Rows of a class that the other domain lacks are not to be aligned with it.
        source_weights = self._class_weights[labels[:sources]]
        target_weights = torch.isin(labels[sources:], self._source_labels).float()
        if settings.setting == "open":
            target_weights = 1 - logits[sources:].detach().softmax(1)[:, -1]
            opposed = classifier(reverse_gradient(vectors[sources:], ramp))
            loss = loss + BOUNDARY_WEIGHT * boundary_loss(opposed)
        if settings.adversarial:
            odds = self._domain_head(reverse_gradient(vectors, ramp * settings.adversarial))[:, 0]
            # KL(true domain ‖ the head's output), in which the two domains count alike.
            for counts, wrong in (
                (source_weights, odds[:sources]),
                (target_weights, -odds[sources:]),
            ):
                loss = loss + functional.softplus(wrong) @ counts / (2 * counts.sum() + 1e-6)
        return loss

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(values, device=self._device)
