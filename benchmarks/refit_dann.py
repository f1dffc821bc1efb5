"""The rival of the pooled linear fit: DANN with a domain for each camera, on the same pool."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from streamda.arrays import Matrix
from streamda.model.head import Head
from streamda.refitting.pool import Pool, capped

HIDDEN, STEPS, BATCH = 128, 400, 256


def network(pool: Pool, units: Head, adversary: float, *, linear: bool) -> nn.Module:
    """Ganin et al. (2016), with their ramp. It takes rows as `standardised` gives them."""
    torch.manual_seed(0)
    rows, say = standardised(pool.rows, units), capped(pool)
    labels, cameras = torch.as_tensor(pool.labels), torch.as_tensor(pool.cameras)
    chances = torch.as_tensor(say / np.bincount(pool.labels, say)[pool.labels])
    features = nn.Sequential(
        nn.Linear(rows.shape[1], HIDDEN), nn.Identity() if linear else nn.ReLU()
    )
    classes = nn.Linear(HIDDEN, pool.labels.max() + 1)
    domains = nn.Sequential(nn.Linear(HIDDEN, 64), nn.ReLU(), nn.Linear(64, pool.cameras.max() + 1))
    parts = nn.ModuleList([features, classes, domains])
    optimiser = torch.optim.Adam(parts.parameters(), 3e-3, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for step in range(STEPS):
        batch = torch.multinomial(chances, BATCH, replacement=True)
        hidden = features(rows[batch])
        weight = adversary * np.tanh(5 * step / STEPS)
        reversed_ = hidden.detach() + weight * (hidden.detach() - hidden)
        loss = cross_entropy(classes(hidden), labels[batch])
        optimiser.zero_grad()
        (loss + cross_entropy(domains(reversed_), cameras[batch])).backward()
        optimiser.step()
        schedule.step()
    return nn.Sequential(features, classes).requires_grad_(False)


def standardised(rows: Matrix, units: Head) -> torch.Tensor:
    """With a variance of about 1 for each feature."""
    return torch.as_tensor((rows - units.centre) / units.scale * rows.shape[1] ** 0.5)


def as_head(linear: nn.Module, units: Head) -> Head:
    """A linear network, in the only form that a source model can take."""
    width = len(units.centre)
    bias = linear(torch.zeros(width))
    weights = linear(torch.eye(width) * width**0.5) - bias
    return units._replace(weights=weights.numpy(), bias=bias.numpy())
