"""The training loop of DANN (Ganin et al. 2016) and of its open-set form (Fu et al. 2019).

It adds rounds of pseudo-labels, and serves both pictures and vectors.
"""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamda.arrays import Indices, Mask
from streamda.dann.job import Examples, TuningSettings

DOMAIN_WIDTH = 256  # of the domain head's hidden layer
WARM_UP = 0.1  # the share of the steps over which the learning rate rises
LABELLED_SHARE = 0.25  # of a step's target rows, at least, if any target row has a true label
BOUNDARY_WEIGHT = 0.3  # of the open setting's loss, beside the label loss


def train(
    network: nn.Sequential,
    examples: Examples,
    settings: TuningSettings,
    seed: int,
    report: Callable[[int], object] = lambda steps: None,
) -> nn.Sequential:
    """Return a trained copy, on the CPU, of a feature network that is followed by a classifier.

    The feature network should augment its inputs in training mode only. `report` is called with 1
    after each step. On one CPU, the same arguments give the same result.
    """
    if torch.cuda.is_available():
        try:
            return _Training(network, examples, settings, seed, "cuda").run(report)
        except RuntimeError as error:  # A GPU that torch sees may be too old, or full.
            warnings.warn(f"training on the CPU, since the GPU failed: {error}", stacklevel=1)
    return _Training(network, examples, settings, seed, "cpu").run(report)


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """Return the same values, through which a gradient passes multiplied by −weight."""
    fixed = values.detach()
    return fixed + weight * (fixed - values)


def boundary_loss(logits: Tensor) -> Tensor:
    """The mean symmetric KL divergence between p(unknown), the last output, and a boundary of ½.

    For two coins, KL(p ‖ t) + KL(t ‖ p) = (p − t)(logit p − logit t).
    """
    odds = logits[:, -1] - logits[:, :-1].logsumexp(1)
    return ((torch.sigmoid(odds) - 0.5) * odds).mean()


def _batches(examples: Examples, settings: TuningSettings, seed: int) -> Indices:
    """Draw each step's row numbers: first its source rows, and then its target rows."""
    rng, is_target = np.random.default_rng(seed), examples.domains > 0
    total = settings.rounds * settings.steps

    def draw(among: Mask, kinds: Indices, count: int) -> Indices:
        """Draw the rows of a large class or camera less often, so that small ones count."""
        rows = np.flatnonzero(among)
        chances = np.bincount(kinds[rows])[kinds[rows]] ** -0.5
        return rng.choice(rows, (total, count), p=chances / chances.sum())

    parts = [draw(~is_target, examples.labels, settings.batch)]
    labelled, wanted = is_target & (examples.labels >= 0), settings.batch
    if labelled.any():
        parts.append(draw(labelled, examples.domains, math.ceil(LABELLED_SHARE * wanted)))
        wanted -= parts[-1].shape[1]
    adapts = settings.adversarial or settings.threshold < 1 or examples.setting == "open"
    if is_target.any() and adapts:
        parts.append(draw(is_target, examples.domains, wanted))
    return np.hstack(parts)


class _Training:
    def __init__(
        self,
        network: nn.Sequential,
        examples: Examples,
        settings: TuningSettings,
        seed: int,
        device: str,
    ) -> None:
        torch.manual_seed(seed)
        self._network, self._examples = deepcopy(network).to(device), examples
        self._settings, self._batches = settings, _batches(examples, settings, seed)
        self._tensor = partial(torch.tensor, device=device)
        self._labels = examples.labels.copy()  # with the round's pseudo-labels
        self._source_labels = self._tensor(np.unique([-1, *examples.labels[examples.domains == 0]]))
        outputs, width = network.get_parameter("1.weight").shape
        self._class_weights = torch.ones(outputs, device=device)
        self._domain_head = nn.Sequential(
            nn.LayerNorm(width, elementwise_affine=False),
            nn.Linear(width, DOMAIN_WIDTH),
            nn.ReLU(),
            nn.Linear(DOMAIN_WIDTH, 1),
        ).to(device)

    def run(self, report: Callable[[int], object]) -> nn.Sequential:
        settings, (features, classifier), total = self._settings, self._network, len(self._batches)
        heads = [*classifier.parameters(), *self._domain_head.parameters()]
        optimiser = torch.optim.Adam(heads, settings.head_learning_rate, fused=True)
        optimiser.add_param_group({"params": features.parameters(), "lr": settings.learning_rate})
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (WARM_UP * total), 1 - step / total)
        )
        for step, rows in enumerate(self._batches):
            if step and step % settings.steps == 0 and len(rows) > settings.batch:
                next_targets = self._batches[step : step + settings.steps, settings.batch :]
                self._guess(np.unique(next_targets))
            self._network.train()
            optimiser.zero_grad()
            torch.autograd.backward(self._loss(rows, step / total))
            optimiser.step()
            schedule.step()
            report(1)
        if not all(weights.isfinite().all() for weights in self._network.parameters()):
            raise ValueError("training diverged: the network's weights are no longer finite")
        return self._network.cpu().eval()

    @torch.no_grad()
    def _guess(self, rows: Indices) -> None:
        """Give pseudo-labels to the target rows that the next round draws."""
        blocks = np.array_split(rows, math.ceil(len(rows) / (2 * self._settings.batch)))
        inputs = (self._tensor(self._examples.inputs[block]) for block in blocks)
        probabilities = torch.cat(list(map(self._network.eval(), inputs))).softmax(1)
        confidence, classes = (each.cpu().numpy() for each in probabilities.max(1))
        guessed = np.where(confidence > self._settings.threshold, classes, -1)
        given = self._examples.labels[rows]
        self._labels[rows] = np.where(given >= 0, given, guessed)
        if self._examples.setting == "partial":
            self._class_weights = probabilities.mean(0) / probabilities.mean(0).max()

    def _loss(self, rows: Indices, progress: float) -> Tensor:
        (features, classifier), adversarial = self._network, self._settings.adversarial
        labels, sources = self._tensor(self._labels[rows]), self._settings.batch
        vectors = features(self._tensor(self._examples.inputs[rows]))
        logits, weights = classifier(vectors), self._class_weights
        loss = functional.cross_entropy(logits, labels, weights, ignore_index=-1, reduction="sum")
        loss = loss / sources
        if len(rows) == sources:
            return loss
        ramp = math.tanh(5 * progress)  # Ganin et al.: the adversary starts slowly

        # Rows of a class that the other domain lacks are not to be aligned with it.
        of_source = weights[labels[:sources]]
        of_target = torch.isin(labels[sources:], self._source_labels).float()
        if self._examples.setting == "open":
            of_target = 1 - logits[sources:].detach().softmax(1)[:, -1]
            opposed = classifier(reverse_gradient(vectors[sources:], ramp))
            loss = loss + BOUNDARY_WEIGHT * boundary_loss(opposed)
        if adversarial:
            odds = self._domain_head(reverse_gradient(vectors, ramp * adversarial))[:, 0]
            # KL(true domain ‖ the head's output), in which the two domains count alike.
            for counts, wrong in (of_source, odds[:sources]), (of_target, -odds[sources:]):
                loss = loss + functional.softplus(wrong) @ counts / (2 * counts.sum() + 1e-6)
        return loss
