"""Trains the network on episodes, with a price on every episode that it harms."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamda.adaptation.methods.network import Inputs, Network, Outputs
from training.episodes import ANY, BALANCED, NEXT, Episode

BATCH = 12  # episodes of one shape
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05
FIGURE_NOISE = 0.2  # on the figures of a window, so that they cannot identify a suite
SOFTNESS = 0.08  # of a margin, in units of the logits' spread, within which an answer counts partly
GRAVE_HARM = 25.0  # times the square of a loss beyond 2 points is added to that loss

Weights = dict[str, Tensor]


def layers(weights: Weights) -> Callable[[str, Tensor, int], Tensor]:
    """Linear layers that are made on first use. Those that give an output start near zero."""

    def layer(name: str, values: Tensor, width: int) -> Tensor:
        if name not in weights:
            size = (0.05 if name.endswith(".out") else 0.7) / values.shape[-1] ** 0.5
            weights[name] = (size * torch.randn(width, values.shape[-1])).requires_grad_()
            weights[f"{name}.bias"] = torch.zeros(width, requires_grad=True)
        return functional.linear(values, weights[name], weights[f"{name}.bias"])

    return layer


def stacked(arrays: list) -> Tensor:
    """One tensor of arrays that differ at most in their number of axes, padded with zeros."""
    shape = np.max([each.shape for each in arrays], axis=0)
    batch = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for place, array in zip(batch, arrays, strict=True):
        if isinstance(array, np.ndarray):
            place[tuple(map(slice, array.shape))] = array
        else:
            place[array.coords] = array.data
    return torch.from_numpy(batch)


def collate(episodes: list[Episode]) -> Episode:
    inputs, *others = zip(*episodes, strict=True)
    return Episode(Inputs(*map(stacked, zip(*inputs, strict=True))), *map(stacked, others))


def query_logits(outputs: Outputs, batch: Episode) -> Tensor:
    own = outputs.weights @ batch.query_points.mT + outputs.bias
    return outputs.source_gain * batch.query_logits + own


def _spread(logits: Tensor) -> Tensor:
    return (logits.var(1).mean(1, keepdim=True) * logits.shape[1] + 1e-8).sqrt()


def _soft_right(logits: Tensor, truth: Tensor) -> Tensor:
    """A differentiable stand-in for whether each row's answer is right."""
    own = logits.gather(1, truth[:, None])[:, 0]
    rival = logits.scatter(1, truth[:, None], -1e9).amax(1)
    return torch.sigmoid((own - rival) / _spread(logits) / SOFTNESS)


def _means(values: Tensor, counted: Tensor) -> Tensor:
    """For each episode, the mean over the counted rows in each of the three kinds of query."""
    sums, counts = (each.split([NEXT, BALANCED, ANY], 1) for each in (values * counted, counted))
    pairs = zip(sums, counts, strict=True)
    return torch.stack([part.sum(1) / (count.sum(1) + 1e-3) for part, count in pairs], 1)


def loss_of(outputs: Outputs, batch: Episode, harm_price: float) -> tuple[Tensor, Tensor]:
    """The batch's loss, and each episode's gain in accuracy on the rows that come next."""
    logits = query_logits(outputs, batch)
    classes, kinds = logits.shape[1], torch.tensor([0.52, 0.36, 0.12])
    known, truth = (batch.query_truth < classes).float(), batch.query_truth.clamp(max=classes - 1)
    right = _soft_right(logits, truth)
    gains = _means(right - _soft_right(batch.query_logits, truth), known)
    harm = harm_price * ((-gains).relu() + GRAVE_HARM * (-gains - 0.02).relu() ** 2)
    surprise = _means(functional.cross_entropy(logits, truth, reduction="none"), known)
    loss = (0.25 * surprise - gains) @ kinds + harm @ torch.tensor([0.6, 0.4, 0.03])

    for weight, each in zip((0.03, 0.05, 0.12), outputs.row_logits, strict=True):
        window = functional.cross_entropy(each, batch.truth, ignore_index=classes, reduction="none")
        loss = loss + weight * window.mean(1)
    hits = [(each.argmax(1) == truth).float() for each in (batch.query_logits, logits)]
    accuracies = torch.stack([_means(each, known)[:, 0] for each in hits], 1)
    loss = loss + (outputs.accuracies[:, 0] - accuracies).abs() @ torch.tensor([0.2, 0.5])
    is_open = batch.inputs.figures[:, 0, 11] > 0.5
    loss = loss + is_open * _open_loss(outputs, batch, logits, right.detach(), known)
    return loss.mean(), accuracies[:, 1] - accuracies[:, 0]


def _open_loss(
    outputs: Outputs, batch: Episode, logits: Tensor, right: Tensor, known: Tensor
) -> Tensor:
    """Rewards "unknown" on new classes, and charges for each right answer that it displaces."""
    bar = outputs.unknown_weights @ batch.query_points.mT + outputs.unknown_bias
    lead = (bar[:, 0] - logits.amax(1)) / _spread(logits) / SOFTNESS
    displaced = _means(torch.sigmoid(lead) * right, known)[:, 0]
    caught = _means(torch.sigmoid(lead), 1 - known)[:, 0]
    none_new = known.amin(1)
    loss = displaced - 0.8 * caught + none_new * 10 * (displaced - 0.05).relu() ** 2
    entropy = functional.binary_cross_entropy_with_logits(lead / 2, 1 - known, reduction="none")
    in_window = (batch.truth < logits.shape[1]).float()
    chances = outputs.known[:, 0].clamp(1e-4, 1 - 1e-4)
    rows = functional.binary_cross_entropy(chances, in_window, reduction="none")
    return loss + 0.1 * entropy.mean(1) + 0.3 * rows.mean(1)


def train(
    episodes: list[Episode],
    steps: int,
    harm_price: float,
    seed: int,
    weights: Weights,
) -> Weights:
    """Weights after so many steps from the given ones. Any that are missing start at random."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    rng, shapes = np.random.default_rng(seed), defaultdict(list)
    for episode in episodes:
        shapes[episode.inputs.logits.shape].append(episode)
    weights = {name: each.clone().requires_grad_() for name, each in weights.items()}
    layer = layers(weights)
    Network(torch, layer, collate(episodes[:1]).inputs).forward()
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.06, final_div_factor=10
    )
    gains = []
    for step in range(1, steps + 1):
        alike = shapes[episodes[rng.integers(len(episodes))].inputs.logits.shape]
        # The largest windows would take most of the time, so fewer of them make a batch.
        count = min(BATCH, max(40_000 // alike[0].inputs.logits.size, 3))
        batch = collate([alike[place] for place in rng.permutation(len(alike))[:count]])
        noisy = batch.inputs.figures + FIGURE_NOISE * torch.randn_like(batch.inputs.figures)
        outputs = Network(torch, layer, batch.inputs._replace(figures=noisy)).forward()
        loss, gain = loss_of(outputs, batch, harm_price)
        optimiser.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(weights.values(), 0.5, foreach=True).isfinite():
            optimiser.step()
        schedule.step()
        gains += gain.tolist()
        if step % max(steps // 10, 1) == 0:
            mean, harmed = 100 * np.mean(gains), np.mean(np.less(gains, -0.05))
            print(f"step {step}: gains {mean:.1f} points, {harmed:.1%} lose over 5", flush=True)
            gains = []
    return {name: each.detach() for name, each in weights.items()}
