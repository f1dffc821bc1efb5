"""The adversarial parts of DANN (Ganin et al. 2016) and of its open-set form (Fu et al. 2019)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

BOUNDARY = 0.5


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values, through which a gradient passes multiplied by −weight."""
    fixed = values.detach()
    return fixed + weight * (fixed - values)


def domain_loss(logits: Tensor, is_target: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of KL(true domain ‖ the head's output), each domain counting half."""
    truth = functional.one_hot(is_target.long(), 2).float()
    divergences = functional.kl_div(logits.log_softmax(1), truth, reduction="none").sum(1)
    return ((weights * divergences) @ truth / (weights @ truth + 1e-6)).mean()


def boundary_loss(logits: Tensor) -> Tensor:
    """The mean symmetric KL divergence between p(unknown), the last output, and the boundary.

    For two coins, KL(p ‖ t) + KL(t ‖ p) = (p − t)(logit p − logit t).
    """
    odds = logits[:, -1] - logits[:, :-1].logsumexp(1)
    return ((torch.sigmoid(odds) - BOUNDARY) * (odds - math.log(BOUNDARY / (1 - BOUNDARY)))).mean()
