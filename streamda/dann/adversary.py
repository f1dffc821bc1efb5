"""The adversarial parts of DANN (Ganin et al. 2016) and of its open-set form (Fu et al. 2019)."""

import math

import torch
from torch import Tensor

BOUNDARY = 0.5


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
