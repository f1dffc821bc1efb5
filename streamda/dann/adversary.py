"""The adversarial parts of DANN (Ganin et al. 2016) and of its open-set form (Fu et al. 2019)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

FEW_ROWS = 2.0  # a camera with so many rows of a class has half a say on that class
RIDGE = 0.1  # on the domain head, so that it has a best answer and settles on it
BOUNDARY = 0.5


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values, through which a gradient passes multiplied by −weight."""
    fixed = values.detach()
    return fixed + weight * (fixed - values)


class DomainHead(nn.Module):
    """For each class, a linear classifier that tells from a row's scores which domain it is from.

    Within a class all domains count alike. So a camera cannot be told by its class mix, and a
    network that fools the head need not remove that mix, as it must with one head for all classes.
    """

    def __init__(self, domains: Tensor, outputs: int) -> None:
        super().__init__()
        self._domains = functional.one_hot(domains).float()
        shape = outputs, self._domains.shape[1], outputs  # scores, domains, classes
        self.weights = nn.Parameter(torch.zeros(shape, device=domains.device))

    def condition_on(self, beliefs: Tensor) -> None:
        """Take each row to be of each class with these probabilities."""
        mass = self._domains.T @ beliefs
        self._say = beliefs / (self._domains @ mass + FEW_ROWS)
        self._priors = (mass / (mass + FEW_ROWS) + 1e-6).log()
        self._shares = mass[1:].sum(0) / mass[1:].sum() + 1e-3

    def loss(self, scores: Tensor) -> Tensor:
        """KL(true domain ‖ the head's output), over the classes as the cameras see them."""
        # Scaled, so that a rare class's head learns as fast as a common one's.
        weights = self.weights / self._shares.sqrt()
        means = scores.T @ self._say / (self._say.sum(0) + 1e-6)
        bias = self._priors - (means[:, None] * weights).sum(0)
        logits = torch.tensordot(scores, weights, 1) + bias
        divergences = -(logits.log_softmax(1) * self._domains[:, :, None]).sum(1)
        loss: Tensor = (divergences * self._say).sum(0) @ self._shares
        return loss + RIDGE * self.weights.square().sum()


def boundary_loss(logits: Tensor) -> Tensor:
    """The mean symmetric KL divergence between p(unknown), the last output, and the boundary.

    For two coins, KL(p ‖ t) + KL(t ‖ p) = (p − t)(logit p − logit t).
    """
    odds = logits[:, -1] - logits[:, :-1].logsumexp(1)
    return ((torch.sigmoid(odds) - BOUNDARY) * (odds - math.log(BOUNDARY / (1 - BOUNDARY)))).mean()
